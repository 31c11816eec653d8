"""SynthID as SGLang 1.0.1 keys it, after DeepMind's synthid-text. It takes transformers' JSON, and gives other bits."""

import hashlib
from dataclasses import dataclass
from functools import lru_cache
from types import ModuleType
from typing import Any

import numpy as np
from numba import njit

from wmprop.checks import InputError, integer
from wmprop.watermark import keyed
from wmprop.watermark.keyings.base import MULTIPLIER, Tournament, chosen, hash_rows
from wmprop.watermark.schemes.base import Scheme, binomial_levels

MAX_KEYS = 64
ROUNDS, SHIFT, BIT = 12, 5, 30
# The sample for the null, and the standard errors by which it errs on the safe side.
NULL_SAMPLES, MARGIN = 2**19, 3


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

    def null(self, key: Any) -> tuple[tuple[float, ...], Scheme]:
        return _count_levels(key), self.equivalent()

    def pivots(self, key: Any, contexts: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        return self.pivots_of(self.bits(key, contexts, tokens[:, None])[:, 0], _count_levels(key), contexts, tokens)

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


@lru_cache(maxsize=16)
def _count_levels(key: tuple[int, ...]) -> tuple[float, ...]:
    """The CDF of the count of ones without a watermark.

    The hash leaves two layers correlated by up to a tenth, in a way that depends on the keys and has no formula. So
    the layers are not weighed one by one, and the CDF is that of a sample, lowered by more than its error: otherwise a
    large enough corpus would show that error as a watermark.
    """
    hashes = np.random.default_rng(0).integers(2**64, size=NULL_SAMPLES, dtype=np.uint64)
    bits = _bits(hashes, np.zeros((NULL_SAMPLES, 1), np.uint64), np.array(key, "<u8"))
    counts = np.bincount(bits.sum(axis=(1, 2), dtype=np.uint8), minlength=len(key) + 1)
    # One binomial draw among the samples gives each count a step of some width.
    sampled = (np.concatenate([[0], counts.cumsum()]) + binomial_levels(len(key), 0.5)) / (NULL_SAMPLES + 1)
    tilt = MARGIN / np.sqrt(NULL_SAMPLES)  # in standard deviations of the count
    chances = np.diff(sampled) * np.exp(tilt * np.arange(len(key) + 1) / np.sqrt(len(key) / 4))
    levels = np.concatenate([[0], chances.cumsum()])
    return tuple((levels / levels[-1]).tolist())


@njit(cache=True, nogil=True)
def _bits(context_hashes: np.ndarray, tokens: np.ndarray, keys: np.ndarray) -> np.ndarray:
    one, bits = np.uint64(1), np.empty((tokens.shape[0], tokens.shape[1], len(keys)), np.uint8)
    mixed = np.empty(len(keys), np.uint64)
    for row, column in np.ndindex(tokens.shape):
        with_token = (context_hashes[row] + tokens[row, column]) * MULTIPLIER + one
        for layer in range(len(keys)):
            mixed[layer] = (with_token + keys[layer]) * MULTIPLIER + one
        for _ in range(ROUNDS):  # outermost, so that the layers' multiplications overlap
            for layer in range(len(keys)):
                mixed[layer] = np.int64((mixed[layer] + one) * MULTIPLIER + one) >> SHIFT  # the shift keeps the sign
        for layer in range(len(keys)):
            bits[row, column, layer] = (mixed[layer] >> np.uint64(BIT)) & one
    return bits
