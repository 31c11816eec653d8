"""Deletes tokens."""

from dataclasses import dataclass

import numpy as np

from wmprop.edits.base import Edit


@dataclass(frozen=True)
class Delete(Edit):
    def origins(self, length: int, count: int, rng: np.random.Generator) -> np.ndarray:
        return np.delete(np.arange(length), rng.choice(length, count, replace=False))
