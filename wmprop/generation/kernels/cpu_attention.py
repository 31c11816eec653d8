"""Attention of one query over the key-value cache, which torch does slowly in bfloat16 on a CPU."""

import numpy as np
from numba import njit, prange

from wmprop.generation.kernels.floats import FAST, softmax_weights, widen


@njit(cache=True, nogil=True, fastmath=FAST)
def _attend(query: np.ndarray, keys: np.ndarray, values: np.ndarray, scale: float, result: np.ndarray) -> None:
    count, size = keys.shape
    scores = np.empty(count, np.float32)
    for position in range(count):
        score = np.float32(0)
        for index in range(size):
            score += query[index] * widen(keys[position, index])
        scores[position] = score * scale
    weights, total = softmax_weights(scores)
    for position in range(count):
        weight = weights[position] * np.float32(1 / total)
        for index in range(size):
            result[index] += weight * widen(values[position, index])


@njit(cache=True, nogil=True, parallel=True)
def attend(
    queries: np.ndarray, keys: np.ndarray, values: np.ndarray, starts: np.ndarray, end: int, scale: float
) -> np.ndarray:
    """Queries (batch, heads, size) over positions starts[row] to `end` of a cache (batch, shared heads, room, size)."""
    batch, heads, size = queries.shape
    group = heads // keys.shape[1]
    result = np.empty((batch, heads, size), np.float32)
    for task in prange(batch * heads):
        row, head = np.int64(task) // heads, np.int64(task) % heads
        start, shared, target = starts[row], head // group, result[row, head]
        for index in range(size):
            target[index] = 0
        _attend(queries[row, head], keys[row, shared][start:end], values[row, shared][start:end], scale, target)
    return result
