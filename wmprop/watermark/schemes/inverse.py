"""Inverse transform: order the tokens by u, and take the one where cumulative P passes a keyed level.

A token's u stands in for its scaled rank, which makes scoring O(1) and the null exactly uniform.
"""

from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from wmprop.watermark import keyed
from wmprop.watermark.schemes.base import Scheme


@dataclass(frozen=True)
class Inverse(Scheme):
    def sample(self, ops: ModuleType, logits: Any, key: int, contexts: np.ndarray, noise: np.ndarray) -> Any:
        states = keyed.states(key, contexts)
        return ops.quantile(logits, states, keyed.uniforms(states, keyed.SPARE_TOKEN))

    def pivots(self, key: int, contexts: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        states = keyed.states(key, contexts)
        level = keyed.uniforms(states, keyed.SPARE_TOKEN).astype(np.float64)
        return (1 - np.abs(level - keyed.uniforms(states, tokens))) ** 2
