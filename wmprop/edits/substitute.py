"""Replaces tokens by random ones."""

from dataclasses import dataclass

import numpy as np

from wmprop.edits.base import FOREIGN, Edit


@dataclass(frozen=True)
class Substitute(Edit):
    def origins(self, length: int, count: int, rng: np.random.Generator) -> np.ndarray:
        origins = np.arange(length)
        origins[rng.choice(length, count, replace=False)] = FOREIGN
        return origins
