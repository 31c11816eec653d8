"""SynthID's tournament: each of `depth` layers favours the tokens whose keyed bit for that layer is 1."""

from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from wmprop.checks import integer
from wmprop.watermark import keyed
from wmprop.watermark.schemes.base import Scheme, binomial_levels, spread


@dataclass(frozen=True)
class SynthId(Scheme):
    depth: int = 30

    def __post_init__(self) -> None:
        object.__setattr__(self, "depth", integer("depth", self.depth, 1, 32))

    @property
    def levels(self) -> tuple[float, ...]:
        return tuple(binomial_levels(self.depth, 0.5).tolist())

    def sample(self, ops: ModuleType, logits: Any, key: int, contexts: np.ndarray, noise: np.ndarray) -> Any:
        return ops.tournament(logits, keyed.states(key, contexts), self.depth, noise)

    def pivots(self, key: int, contexts: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        return self.score(key, contexts, tokens)[0]

    def score(self, key: int, contexts: np.ndarray, tokens: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        states = keyed.states(key, contexts)
        bits = keyed.words(states, tokens) & np.uint32(2**self.depth - 1)
        pivots = spread(
            np.bitwise_count(bits), np.array(self.levels), keyed.uniforms(states, keyed.SPARE_TOKEN - tokens)
        )
        return pivots, bits.astype("<u4")[:, None].view(np.uint8)[:, : (self.depth + 7) // 8]
