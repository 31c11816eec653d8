"""Sampling on the CPU. Logits are NumPy rows, and states come from `wmprop.watermark.keyed`."""

import ctypes
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numba import njit, prange

from wmprop.generation.kernels.cpu_tournament import play
from wmprop.generation.kernels.floats import FAST, largest, softmax_weights, widen
from wmprop.generation.kernels.selection import STRIDE, select
from wmprop.watermark.keyed import to_uniform, vocabulary_words

f32 = np.float32
# Logits handled at a time: few enough to stay in the processor's cache from one kernel to the next.
CHUNK_LOGITS = 2**20
LN2 = float(np.log(2))

# Numba must use torch's OpenMP, also if torch is imported later: two thread pools slow each other fourfold.
if (_torch := find_spec("torch")) and _torch.origin:
    for _library in Path(_torch.origin).parent.glob("lib/libgomp*.so*"):
        ctypes.CDLL(str(_library), ctypes.RTLD_GLOBAL)


@njit(cache=True, nogil=True)
def _keep_likeliest(logits: np.ndarray, weights: np.ndarray, level: float) -> None:
    top, gaps = largest(logits), np.empty_like(logits)
    for token in range(len(logits)):
        gaps[token] = top - logits[token]
    floor = logits[select(gaps.view(np.uint32), weights, level)]  # non-negative floats sort as their bits do
    for token in range(len(logits)):
        logits[token] = logits[token] if logits[token] >= floor else f32(-np.inf)


@njit(cache=True, nogil=True, parallel=True)
def _truncate(logits: np.ndarray, top_k: int, top_p: float) -> None:
    for row in prange(len(logits)):
        if 0 < top_k < logits.shape[1]:
            _keep_likeliest(logits[row], np.ones(logits.shape[1], np.float32), top_k - 0.5)
        if top_p < 1:
            weights, total = softmax_weights(logits[row])
            _keep_likeliest(logits[row], weights, top_p * total)


@njit(cache=True, nogil=True, parallel=True)
def _scaled(logits: np.ndarray, rows: np.ndarray, scales: np.ndarray, size: int, banned: np.ndarray) -> np.ndarray:
    result = np.empty((len(rows), size), np.float32)
    for row in prange(len(rows)):
        source, target, scale = logits[rows[row]], result[row], scales[row]
        for token in range(size):
            target[token] = widen(source[token]) * scale
        for token in banned:
            target[token] = -np.inf
    return result


def prepare(
    logits: np.ndarray, rows: np.ndarray, scales: np.ndarray, size: int, banned: np.ndarray, top_k: int, top_p: float
) -> np.ndarray:
    """The given rows as float32, over the first `size` tokens, after temperature, bans, top-k and top-p."""
    result = _scaled(logits, rows, scales, size, banned)
    if top_k or top_p < 1:  # a kernel of its own, because it takes seconds to compile
        _truncate(result, top_k, top_p)
    return result


@njit(inline="always")
def _score_ceiling(logit: Any, word: Any) -> Any:
    # -log(-log u) < -log(1 - u), and a float's bits, read as an integer, bound its logarithm from below.
    gap = f32(np.int32(2**24 - (word >> 8))) - f32(0.5)
    return logit + f32(151 * LN2 + 0.01) - f32(f32(gap).view(np.int32)) * f32(LN2 / 2**23)


@njit(cache=True, nogil=True, fastmath=FAST)
def best_gumbel(logits: np.ndarray, words: np.ndarray) -> tuple[int, float]:
    """The winner and its score. Logarithms are taken only for the few tokens that could lead."""
    winner, best = 0, -np.inf
    for start in range(0, len(logits), STRIDE):
        some_logits, some_words = logits[start : start + STRIDE], words[start : start + STRIDE]
        contenders, bar = np.int32(0), f32(best)
        for index in range(len(some_logits)):
            contenders = np.int32(contenders + (_score_ceiling(some_logits[index], some_words[index]) > bar))
        for index in range(len(some_logits) if contenders else 0):
            if _score_ceiling(some_logits[index], some_words[index]) > best:
                score = some_logits[index] - np.log(-np.log(np.float64(to_uniform(some_words[index]))))
                if score > best:
                    winner, best = start + index, score
    return winner, best


@njit(cache=True, nogil=True, parallel=True)
def gumbel_argmax(logits: np.ndarray, states: np.ndarray) -> np.ndarray:
    """argmax of logit - log(-log u): a draw from the softmax that the state decides."""
    tokens = np.empty(len(logits), np.int64)
    for row in prange(len(logits)):
        tokens[row] = best_gumbel(logits[row], vocabulary_words(states[row], logits.shape[1]))[0]
    return tokens


@njit(cache=True, nogil=True, parallel=True)
def quantile(logits: np.ndarray, states: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The token where cumulative probability, in the order of u, passes the row's level."""
    tokens = np.empty(len(logits), np.int64)
    for row in prange(len(logits)):
        weights, total = softmax_weights(logits[row])
        tokens[row] = select(vocabulary_words(states[row], len(weights)), weights, levels[row] * total)
    return tokens


@njit(cache=True, nogil=True, parallel=True)
def boost(logits: np.ndarray, states: np.ndarray, lowest_word: int, bonus: float) -> np.ndarray:
    """Add `bonus` to the tokens whose word is at least `lowest_word`."""
    for row in prange(len(logits)):
        target, words = logits[row], vocabulary_words(states[row], logits.shape[1])
        for token in range(len(words)):
            target[token] += f32(bonus) if words[token] >= np.uint32(lowest_word) else f32(0)
    return logits


@njit(cache=True, nogil=True, parallel=True)
def tournament(logits: np.ndarray, states: np.ndarray, depth: int, noise: np.ndarray) -> np.ndarray:
    """The winner of `depth` layers of two-token matches, layer i decided by bit i of the words."""
    tokens = np.empty(len(logits), np.int64)
    for row in prange(len(logits)):
        share = to_uniform(vocabulary_words(noise[row], 1)[0])
        tokens[row] = play(logits[row], vocabulary_words(states[row], logits.shape[1]), depth, share)
    return tokens


@njit(cache=True, nogil=True, parallel=True)
def rivals(logits: np.ndarray, states: np.ndarray, tokens: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Per row and inverse temperature: the token's log-odds, and the best Gumbel score among the others.

    The others' logits are normalised among themselves, so that without a watermark this score is standard Gumbel.
    """
    result = np.empty((len(logits), len(scales), 2), np.float32)
    for row in prange(len(logits)):
        source, words = logits[row], vocabulary_words(states[row], logits.shape[1])
        others = np.empty(len(source), np.float32)
        for column, scale in enumerate(scales):
            for token in range(len(source)):
                others[token] = source[token] * scale
            own, others[tokens[row]] = others[tokens[row]], -np.inf
            log_total = largest(others) + np.log(softmax_weights(others)[1])
            result[row, column, 0] = own - log_total
            result[row, column, 1] = best_gumbel(others, words)[1] - log_total
    return result


@njit(cache=True, nogil=True)
def uniforms(logits: np.ndarray, states: np.ndarray) -> np.ndarray:
    """u of every token, for schemes that need no kernel of their own."""
    result = np.empty_like(logits)
    for row in range(len(logits)):
        for token, word in enumerate(vocabulary_words(states[row], logits.shape[1])):
            result[row, token] = to_uniform(word)
    return result


def to_host(parts: list[np.ndarray]) -> np.ndarray:
    return np.concatenate(parts)
