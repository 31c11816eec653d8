"""SynthID as SGLang 1.0.1 keys it, after DeepMind's synthid-text. It takes transformers' JSON, and gives other bits."""

import hashlib
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np
from numba import njit

from wmprop.checks import InputError, integer
from wmprop.watermark import keyed
from wmprop.watermark.keyings.base import MULTIPLIER, Tournament, chosen, hash_rows
from wmprop.watermark.schemes.base import Scheme

MAX_KEYS = 64
ROUNDS, SHIFT, BIT = 12, 5, 30


@dataclass(frozen=True)
class SglangSynthId(Tournament, Scheme):
    num_candidates: int = 1024
    """Only this many of the likeliest tokens play."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "depth", integer("depth", self.depth, 1, MAX_KEYS))
        object.__setattr__(self, "num_candidates", integer("num_candidates", self.num_candidates, 2))

    @property
    def name(self) -> str:
        return "SGLang"

    def checked_key(self, key: tuple[int, ...]) -> tuple[int, ...]:
        if len(key) == 1 < self.depth:  # a sweep has one key for all its cells
            stream = hashlib.shake_256(key[0].to_bytes(8, "big")).digest(8 * self.depth)
            return tuple(np.frombuffer(stream, ">u8").tolist())
        if not len(set(key)) == len(key) == self.depth:
            raise InputError(f"SGLang's SynthID takes depth={self.depth} keys, all different")
        return key

    def bits(self, key: tuple[int, ...], contexts: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        """(rows, candidates, layers), for tokens of shape (rows, candidates)."""
        keys = np.array(key, "<u8")
        start = int.from_bytes(hashlib.sha256(keys.tobytes()).digest(), "big") % (2**63 - 1)
        return _bits(hash_rows(start, contexts), tokens.astype(np.uint64), keys)

    def score(self, key: Any, contexts: np.ndarray, tokens: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        return self.from_bits(self.bits(key, contexts, tokens[:, None])[:, 0], self.levels, contexts, tokens)

    def sample(self, ops: ModuleType, logits: Any, key: Any, contexts: np.ndarray, noise: np.ndarray) -> Any:
        on_host = ops.to_host([logits])
        count = min(self.num_candidates, on_host.shape[1])
        candidates = np.sort(np.argpartition(on_host, -count)[:, -count:])
        scores = np.take_along_axis(on_host, candidates, 1).astype(float)
        weights = np.exp(scores - scores.max(axis=1, keepdims=True))
        for bits in np.moveaxis(self.bits(key, contexts, candidates), 2, 0):
            weights *= bits + (weights * (1 - bits)).sum(axis=1, keepdims=True) / weights.sum(axis=1, keepdims=True)
        cumulative = weights.cumsum(axis=1)
        drawn = (cumulative > cumulative[:, -1:] * keyed.uniforms(noise, 0)[:, None]).argmax(axis=1)
        return chosen(logits, candidates[np.arange(len(drawn)), drawn])


@njit(cache=True, nogil=True)
def _bits(context_hashes: np.ndarray, tokens: np.ndarray, keys: np.ndarray) -> np.ndarray:
    one, bits = np.uint64(1), np.empty((tokens.shape[0], tokens.shape[1], len(keys)), np.uint8)
    for row, column in np.ndindex(tokens.shape):
        with_token = (context_hashes[row] + tokens[row, column]) * MULTIPLIER + one
        for layer in range(len(keys)):
            mixed = (with_token + keys[layer]) * MULTIPLIER + one
            for _ in range(ROUNDS):
                mixed = np.uint64(np.int64((mixed + one) * MULTIPLIER + one) >> SHIFT)  # the shift keeps the sign
            bits[row, column, layer] = (mixed >> np.uint64(BIT)) & one
    return bits
