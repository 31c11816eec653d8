"""The keyed uniforms u(key, context, token), bit for bit those of vLLM. Philox is not a cryptographic PRF.

A key and a context give a *state*: the Philox counter words 1 to 3 and key that all tokens of that position share.
"""

from typing import Any

import numpy as np
from numba import njit

MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
KEY_STEPS = (0x9E3779B9, 0xBB67AE85)
ROUNDS = 10
CONTEXT_DOMAIN, TOKEN_DOMAIN = 0x574D4358, 0x574D544B
STATE_WORDS = 5
# No vocabulary reaches this id, so its uniform is independent of every token's.
SPARE_TOKEN = 0xFFFFFFFF

u32, u64 = np.uint32, np.uint64


@njit(inline="always")
def philox(c0: Any, c1: Any, c2: Any, c3: Any, k0: Any, k1: Any) -> tuple[Any, Any, Any, Any]:
    # Words stay 64 bits wide, with rubbish in their upper halves, so that vector code need not repack them each round.
    c0, c1, c2, c3, k0, k1, low = u64(c0), u64(c1), u64(c2), u64(c3), u64(k0), u64(k1), u64(0xFFFFFFFF)
    for _ in range(ROUNDS):
        left, right = (c0 & low) * u64(MULTIPLIERS[0]), (c2 & low) * u64(MULTIPLIERS[1])
        c0, c1, c2, c3 = (right >> u64(32)) ^ c1 ^ k0, right, (left >> u64(32)) ^ c3 ^ k1, left
        k0, k1 = k0 + u64(KEY_STEPS[0]), k1 + u64(KEY_STEPS[1])
    return u32(c0), u32(c1), u32(c2), u32(c3)


@njit(inline="always")
def to_uniform(word: Any) -> Any:
    return np.float32(((word >> 8) + 1) / (2**24 + 1))


@njit(cache=True, nogil=True)
def _states(k0: int, k1: int, contexts: np.ndarray) -> np.ndarray:
    count, width = contexts.shape
    result = np.empty((count, STATE_WORDS), np.uint32)
    block = np.empty(4, np.uint32)
    for row in range(count):
        s0, s1, s2, s3 = u32(CONTEXT_DOMAIN), u32(width), u32(0), u32(0)
        for offset in range(0, width, 4):
            for slot in range(4):
                block[slot] = contexts[row, offset + slot] if offset + slot < width else 0xFFFFFFFF - slot
            s0, s1, s2, s3 = philox(
                u32(s0 ^ block[0]),
                u32(s1 ^ block[1]),
                u32(s2 ^ block[2]),
                u32(s3 ^ block[3]),
                u32(k0 ^ offset),
                u32(k1),
            )
        result[row, 0], result[row, 1], result[row, 2] = s0, s1, s2
        result[row, 3], result[row, 4] = k0 ^ s3, k1 ^ TOKEN_DOMAIN
    return result


@njit(cache=True, nogil=True)
def _words(states: np.ndarray, tokens: np.ndarray) -> np.ndarray:
    result = np.empty(len(tokens), np.uint32)
    for row, token in enumerate(tokens):
        state = states[row]
        result[row] = philox(u32(token >> 2), state[0], state[1], state[2], state[3], state[4])[token & 3]
    return result


@njit(cache=True, nogil=True)
def vocabulary_words(state: np.ndarray, size: int) -> np.ndarray:
    """The words of tokens 0 to size - 1 under one state."""
    quads = (size + 3) // 4
    result = np.empty(4 * quads, np.uint32)
    s0, s1, s2, k0, k1 = state[0], state[1], state[2], state[3], state[4]
    for quad in range(quads):
        w0, w1, w2, w3 = philox(u32(quad), s0, s1, s2, k0, k1)
        result[4 * quad], result[4 * quad + 1], result[4 * quad + 2], result[4 * quad + 3] = w0, w1, w2, w3
    return result[:size]


def states(key: int, contexts: np.ndarray) -> np.ndarray:
    """One state for each row of `contexts`."""
    return _states(key & 0xFFFFFFFF, key >> 32, np.ascontiguousarray(contexts, np.int64))


def words(states: np.ndarray, tokens: np.ndarray | int) -> np.ndarray:
    """The 32 random bits of one token under each state."""
    return _words(states, np.full(len(states), tokens, np.int64))


def uniforms(states: np.ndarray, tokens: np.ndarray | int) -> np.ndarray:
    return to_uniform.py_func(words(states, tokens))


def private_states(seeds: np.ndarray, position: int | np.ndarray, purpose: int) -> np.ndarray:
    """Randomness that depends on a document's seed and not on the key, whatever batch the document is in."""
    counters = np.empty((len(seeds), 4), np.int64)
    counters[:, 0], counters[:, 1], counters[:, 2], counters[:, 3] = seeds & 0xFFFFFFFF, seeds >> 32, position, purpose
    return states(0x9D2C5680EFC60000, counters)
