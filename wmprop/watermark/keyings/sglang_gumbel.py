"""Gumbel-max as SGLang 1.0.1 keys it, under one key or two. Its hash is MurmurHash3 x86-32 over 32-bit words."""

from dataclasses import dataclass
from types import ModuleType
from typing import Any, ClassVar

import numpy as np
from numba import njit
from scipy import special

from wmprop.checks import InputError, number
from wmprop.watermark.keyings.base import Keying, chosen
from wmprop.watermark.schemes.base import Scheme
from wmprop.watermark.schemes.dual_key_gumbel import derive_keys
from wmprop.watermark.schemes.gumbel import Gumbel

u32 = np.uint32


@dataclass(frozen=True)
class SglangGumbel(Keying, Scheme):
    mixing_probability: float | None = None
    """With two keys, the share of contexts that use the first."""
    max_probability: float | None = None
    """Where the likeliest token has more, the draw is not keyed."""
    several_keys: ClassVar[bool] = True
    marked_contexts: ClassVar[int | None] = 4096

    def __post_init__(self) -> None:
        if self.mixing_probability is not None:
            number("mixing_probability", self.mixing_probability, 0, 1, exclusive=True)
        if self.max_probability is not None:
            number("max_probability", self.max_probability, 0, 1)

    @property
    def name(self) -> str:
        return "SGLang"

    def checked_key(self, key: tuple[int, ...]) -> tuple[int, ...]:
        if len(key) == 1:  # a sweep has one key for all its cells
            return key if self.mixing_probability is None else (key[0], derive_keys(key[0])[1])
        if len(key) != 2 or self.mixing_probability is None:
            raise InputError("SGLang's Gumbel takes one key, or two with a mixing_probability")
        return key

    def equivalent(self) -> Scheme:
        return Gumbel()

    def _states(self, key: tuple[int, ...], contexts: np.ndarray) -> np.ndarray:
        """(rows,): the hash's state after the key's two halves and the context's hash. The token comes last."""
        context_hashes = _murmur(_absorbed(np.ascontiguousarray(contexts, u32)), contexts.shape[1])
        halves = np.tile(np.array(key, "<u8").view("<u4"), (len(contexts), 1))
        if self.mixing_probability is not None:
            coins = _murmur(_absorbed(np.column_stack([halves, context_hashes])), 5)
            halves = np.where(coins[:, None] < int(self.mixing_probability * 2**32), halves[:, :2], halves[:, 2:])
        return _absorbed(np.column_stack([halves, context_hashes]))

    def pivots(self, key: tuple[int, ...], contexts: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        return _uniforms(self._states(key, contexts), tokens.astype(u32))

    def sample(self, ops: ModuleType, logits: Any, key: Any, contexts: np.ndarray, noise: np.ndarray) -> Any:
        on_host = ops.to_host([logits])
        tokens = _winners(on_host, self._states(key, contexts))
        if self.max_probability is not None:
            gated = special.softmax(on_host, axis=1).max(axis=1) > self.max_probability
            tokens = np.where(gated, ops.to_host([ops.gumbel_argmax(logits, noise)]), tokens)
        return chosen(logits, tokens)


@njit(inline="always")
def _absorb(state: Any, word: Any) -> Any:
    word = u32(word * u32(0xCC9E2D51))
    state = u32(state ^ u32(u32((word << u32(15)) | (word >> u32(17))) * u32(0x1B873593)))
    return u32(u32((state << u32(13)) | (state >> u32(19))) * u32(5) + u32(0xE6546B64))


@njit(inline="always")
def _finish(state: Any, words: int) -> Any:
    state = u32(state ^ u32(4 * words))
    state = u32(u32(state ^ (state >> u32(16))) * u32(0x85EBCA6B))
    state = u32(u32(state ^ (state >> u32(13))) * u32(0xC2B2AE35))
    return u32(state ^ (state >> u32(16)))


@njit(inline="always")
def _uniform(state: Any, token: Any) -> Any:
    return (_finish(_absorb(state, u32(token)), 4) + 0.5) / 2**32


@njit(cache=True, nogil=True)
def _absorbed(rows: np.ndarray) -> np.ndarray:
    states = np.zeros(len(rows), u32)
    for row in range(len(rows)):
        for word in rows[row]:
            states[row] = _absorb(states[row], word)
    return states


@njit(cache=True, nogil=True)
def _murmur(states: np.ndarray, words: int) -> np.ndarray:
    return np.array([_finish(state, words) for state in states], u32)


@njit(cache=True, nogil=True)
def _uniforms(states: np.ndarray, tokens: np.ndarray) -> np.ndarray:
    return np.array([_uniform(states[row], tokens[row]) for row in range(len(tokens))])


@njit(cache=True, nogil=True)
def _winners(logits: np.ndarray, states: np.ndarray) -> np.ndarray:
    """For each row of (rows, vocabulary), the token with the largest logit - log(-log u)."""
    tokens = np.zeros(len(logits), np.int64)
    for row in range(len(logits)):
        best = -np.inf
        for token, logit in enumerate(logits[row]):
            uniform = _uniform(states[row], token)
            # Below u = 0.99 the noise is under 4.61, which spares most tokens their logarithms.
            if uniform > 0.99 or logit + 4.61 > best:
                score = logit - np.log(-np.log(uniform))
                if score > best:
                    tokens[row], best = token, score
    return tokens
