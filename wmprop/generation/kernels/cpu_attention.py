"""Attention of one query over the key-value cache, which torch does slowly in bfloat16 on a CPU."""

import numpy as np
from numba import njit, prange

from wmprop.generation.kernels.floats import FAST, narrow, softmax_weights, widen

f32 = np.float32


@njit(cache=True, nogil=True, fastmath=FAST)
def _attend(query: np.ndarray, keys: np.ndarray, values: np.ndarray, scale: float, result: np.ndarray) -> None:
    """Positions go four at a time, which share each pass over the query or the sum. The last may stand in for more."""
    count, size = keys.shape
    scores, last = np.empty(count + 3, np.float32), count - 1
    for at in range(0, count, 4):
        k0, k1, k2, k3 = keys[at], keys[min(at + 1, last)], keys[min(at + 2, last)], keys[min(at + 3, last)]
        s0 = s1 = s2 = s3 = f32(0)
        for index in range(size):
            number = widen(query[index])
            s0, s1 = s0 + number * widen(k0[index]), s1 + number * widen(k1[index])
            s2, s3 = s2 + number * widen(k2[index]), s3 + number * widen(k3[index])
        scores[at], scores[at + 1], scores[at + 2], scores[at + 3] = s0 * scale, s1 * scale, s2 * scale, s3 * scale
    scores[count:] = -np.inf
    (weights, total), mixed = softmax_weights(scores), np.zeros(size, np.float32)
    for at in range(0, count, 4):
        v0, v1, v2, v3 = values[at], values[min(at + 1, last)], values[min(at + 2, last)], values[min(at + 3, last)]
        w0, w1, w2, w3 = weights[at], weights[at + 1], weights[at + 2], weights[at + 3]
        for index in range(size):
            mixed[index] += (
                w0 * widen(v0[index]) + w1 * widen(v1[index]) + w2 * widen(v2[index]) + w3 * widen(v3[index])
            )
    for index in range(size):
        result[index] = narrow(mixed[index] * f32(1 / total), result)


@njit(cache=True, nogil=True, parallel=True)
def attend(
    queries: np.ndarray, keys: np.ndarray, values: np.ndarray, starts: np.ndarray, end: int, scale: float
) -> np.ndarray:
    """Queries (batch, heads, size) over positions starts[row] to `end` of a cache (batch, shared heads, room, size)."""
    batch, heads, size = queries.shape
    group = heads // keys.shape[1]
    result = np.empty((batch, heads, size), queries.dtype)
    for task in prange(batch * heads):
        row, head = np.int64(task) // heads, np.int64(task) % heads
        start, shared, target = starts[row], head // group, result[row, head]
        _attend(queries[row, head], keys[row, shared][start:end], values[row, shared][start:end], scale, target)
    return result
