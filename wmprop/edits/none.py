"""Leaves the text as it is."""

from dataclasses import dataclass

import numpy as np

from wmprop.edits.base import Edit


@dataclass(frozen=True)
class NoEdit(Edit):
    def origins(self, length: int, count: int, rng: np.random.Generator) -> np.ndarray:
        return np.arange(length)
