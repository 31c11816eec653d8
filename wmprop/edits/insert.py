"""Inserts random tokens."""

from dataclasses import dataclass

import numpy as np

from wmprop.edits.base import FOREIGN, Edit


@dataclass(frozen=True)
class Insert(Edit):
    def origins(self, length: int, count: int, rng: np.random.Generator) -> np.ndarray:
        return np.insert(np.arange(length), rng.integers(length + 1, size=count), FOREIGN)
