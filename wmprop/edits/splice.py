"""Pastes spans of unwatermarked text over the document."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from wmprop.checks import number
from wmprop.edits.base import FOREIGN, Edit


@dataclass(frozen=True)
class Splice(Edit):
    span: float = 100
    """The mean length of a pasted span."""
    needs_filler: ClassVar[bool] = True

    def __post_init__(self) -> None:
        number("span", self.span, 1)

    def origins(self, length: int, count: int, rng: np.random.Generator) -> np.ndarray:
        if count in (0, length):
            return np.full(length, FOREIGN) if count else np.arange(length)
        spans = int(np.clip(count / self.span + rng.random(), 1, min(count, length - count)))
        # Kept and pasted spans alternate round a circle, which is then cut at a random place.
        sizes = np.column_stack([_partition(total, spans, rng) for total in (length - count, count)]).ravel()
        pasted = np.roll(np.repeat(np.arange(2 * spans) % 2 == 1, sizes), rng.integers(length))
        return np.where(pasted, FOREIGN, np.arange(length))


def _partition(total: int, parts: int, rng: np.random.Generator) -> np.ndarray:
    cuts = np.sort(rng.choice(total - 1, parts - 1, replace=False)) + 1
    return np.diff(cuts, prepend=0, append=total)
