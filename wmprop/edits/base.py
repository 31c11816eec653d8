"""What an edit provides, and the truth that follows from any edit. An edit's dataclass fields are its options."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

FOREIGN = -1


class Edit(ABC):
    needs_filler: ClassVar[bool] = False
    """Whether `apply` must be given real unwatermarked text; otherwise the filler is random tokens."""

    @abstractmethod
    def origins(self, length: int, count: int, rng: np.random.Generator) -> np.ndarray:
        """After `count` tokens are edited: each position's index in the original, or FOREIGN."""

    def apply(
        self,
        tokens: np.ndarray,
        rate: float,
        rng: np.random.Generator,
        vocabulary: int,
        filler: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The edited tokens and their origins."""
        # Rounding at random keeps the rate right on average in short documents.
        count = min(len(tokens), int(round(rate * len(tokens), 6) + rng.random()))
        origins = self.origins(len(tokens), count, rng)
        foreign = origins == FOREIGN
        edited = tokens[origins]
        needed = int(foreign.sum())
        edited[foreign] = rng.integers(vocabulary, size=needed) if filler is None else filler[:needed]
        return edited, origins


def intact(
    original: np.ndarray, watermarked: np.ndarray, edited: np.ndarray, origins: np.ndarray, width: int
) -> np.ndarray:
    """The positions that hold a watermarked token after the context that it was drawn with."""
    result = np.zeros(len(edited), bool)
    # A substitute that happens to equal the token it replaces has changed nothing.
    if len(edited) == len(original):
        origins = np.where(origins == FOREIGN, np.arange(len(edited)), origins)
    positions = np.flatnonzero(origins[width:] >= width) + width
    if len(positions):
        before = sliding_window_view(original, width + 1)[origins[positions] - width]
        after = sliding_window_view(edited, width + 1)[positions - width]
        result[positions] = watermarked[origins[positions]] & (before == after).all(axis=1)
    return result
