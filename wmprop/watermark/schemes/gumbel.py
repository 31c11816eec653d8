"""Gumbel-max: the token with the largest log P - log(-log u). Its pivot is its u."""

from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from wmprop.watermark import keyed
from wmprop.watermark.schemes.base import Scheme


@dataclass(frozen=True)
class Gumbel(Scheme):
    def sample(self, ops: ModuleType, logits: Any, key: int, contexts: np.ndarray, noise: np.ndarray) -> Any:
        return ops.gumbel_argmax(logits, keyed.states(key, contexts))

    def pivots(self, key: int, contexts: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        return keyed.uniforms(keyed.states(key, contexts), tokens)
