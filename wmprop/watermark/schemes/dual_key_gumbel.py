"""vLLM's Gumbel-max under two derived keys: each token is drawn under key B with probability alpha, else key A."""

import hashlib
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from wmprop.checks import number
from wmprop.watermark import keyed
from wmprop.watermark.schemes.base import Scheme


def derive_keys(key: int) -> list[int]:
    digests = (hashlib.sha256(label + key.to_bytes(8, "big")).digest() for label in (b"key_a", b"key_b"))
    return [int.from_bytes(digest[:8], "big") for digest in digests]


@dataclass(frozen=True)
class DualKeyGumbel(Scheme):
    alpha: float = 0.1

    def __post_init__(self) -> None:
        number("alpha", self.alpha, 0, 1)

    def sample(self, ops: ModuleType, logits: Any, key: int, contexts: np.ndarray, noise: np.ndarray) -> Any:
        under_a, under_b = (keyed.states(derived, contexts) for derived in derive_keys(key))
        use_b = keyed.uniforms(noise, keyed.SPARE_TOKEN) < self.alpha
        return ops.gumbel_argmax(logits, np.where(use_b[:, None], under_b, under_a))

    def pivots(self, key: int, contexts: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        # The more surprising of the two uniforms, each weighed by its key's chance, mapped through its null CDF.
        chances = np.array([[1 - self.alpha], [self.alpha]])
        gaps = 1.0 - np.array([keyed.uniforms(keyed.states(one, contexts), tokens) for one in derive_keys(key)], float)
        smallest = (gaps / np.maximum(chances, 1e-300)).min(axis=0)
        return np.prod(1 - chances * smallest, axis=0).clip(0, 1)
