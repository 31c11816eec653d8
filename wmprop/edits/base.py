"""What an edit provides. An edit's dataclass fields are its options."""

from typing import ClassVar

import numpy as np

from wmprop import seeds

FOREIGN = -1


class Edit:
    """A subclass defines `rewrite`, which sees text, or `origins`, which moves tokens."""

    needs_filler: ClassVar[bool] = False
    """Whether `apply` must be given real unwatermarked text; otherwise the filler is random tokens."""

    @property
    def of_text(self) -> bool:
        return type(self).rewrite is not Edit.rewrite

    @property
    def of_tokens(self) -> bool:
        return type(self).origins is not Edit.origins

    def rewrite(self, text: str, rate: float, rng: np.random.Generator) -> str:
        """The text after a share `rate` of it is edited."""
        raise NotImplementedError

    def origins(self, length: int, count: int, rng: np.random.Generator) -> np.ndarray:
        """After `count` tokens are edited: each position's index in the original, or FOREIGN."""
        raise NotImplementedError

    def apply(
        self,
        tokens: np.ndarray,
        rate: float,
        rng: np.random.Generator,
        vocabulary: int,
        filler: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The edited tokens and their origins."""
        origins = self.origins(len(tokens), count_of(rate, len(tokens), rng), rng)
        foreign = origins == FOREIGN
        edited = tokens[origins]
        needed = int(foreign.sum())
        edited[foreign] = rng.integers(vocabulary, size=needed) if filler is None else filler[:needed]
        return edited, origins


def count_of(rate: float, total: int, rng: np.random.Generator) -> int:
    """Rounding at random keeps the rate right on average in short documents."""
    return min(total, int(round(rate * total, 6) + rng.random()))


def rng_of(seed: int, document: int) -> np.random.Generator:
    return np.random.default_rng(seeds.derive(seed, "edit", document))
