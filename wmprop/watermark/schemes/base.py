"""What a scheme provides. Its dataclass fields are its options."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from types import ModuleType
from typing import Any, ClassVar

import numpy as np
from scipy import special

# Layers that are looked up in a table count as independent only if it has this many entries.
LEAST_LAYERED_TABLE = 2**16


@dataclass(frozen=True)
class Scorer(ABC):
    several_keys: ClassVar[bool] = False

    @property
    def levels(self) -> tuple[float, ...] | None:
        """Of a discrete statistic: its null CDF at each step, from 0 to 1."""
        return None

    def phrases(self, key: Any, contexts: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        """Rows that are equal where a position is no new evidence. By default a repeated context is none."""
        return contexts

    @abstractmethod
    def pivots(self, key: Any, contexts: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        """Uniform on (0, 1) for a token chosen without the key, and higher for a watermarked one."""

    def score(self, key: Any, contexts: np.ndarray, tokens: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The pivots and, of a tournament, `Pivots.layers`."""
        return self.pivots(key, contexts, tokens), None

    @abstractmethod
    def equivalent(self) -> "Scheme":
        """A scheme that we can sample, and whose pivots are distributed as these are."""


@dataclass(frozen=True)
class Scheme(Scorer):
    @abstractmethod
    def sample(self, ops: ModuleType, logits: Any, key: int, contexts: np.ndarray, noise: np.ndarray) -> Any:
        """A watermarked token for each row of `logits`, which may be overwritten.

        `ops` is the module of kernels for the logits' device, and `noise` holds states without the key.
        """

    def equivalent(self) -> "Scheme":
        return self


def binomial_levels(trials: int, chance: float) -> np.ndarray:
    return np.concatenate([[0.0], special.bdtr(np.arange(trials + 1), trials, chance)])


def pack_layers(bits: np.ndarray) -> np.ndarray:
    """From (positions, layers) of 0 or 1 to the form of `Pivots.layers`."""
    return np.packbits(bits, axis=1, bitorder="little")


def spread(counts: np.ndarray, levels: np.ndarray, jitter: np.ndarray) -> np.ndarray:
    """The randomised probability transform: a uniform pivot from a discrete statistic."""
    return levels[counts] + jitter * (levels[counts + 1] - levels[counts])
