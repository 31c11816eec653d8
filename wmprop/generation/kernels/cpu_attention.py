"""Attention of one query over the key-value cache, which torch does slowly in bfloat16 on a CPU.

Positions go four at a time, which share each pass over a query or a sum. The last may stand in for more.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, prange, types
from numba.extending import intrinsic

from wmprop.generation.kernels.floats import FAST, narrow, softmax_weights, widen

f32 = np.float32
CACHE_LINE = 64  # bytes


@intrinsic
def _prefetch(_: Any, address: Any) -> Any:
    """A hint to the processor, which is harmless at any address."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        pointer, number = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
        reading, into_all_caches, of_data = number(0), number(3), number(1)
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        builder.call(function, [builder.inttoptr(arguments[0], pointer), reading, into_all_caches, of_data])

    return types.void(types.int64), emit


@njit(inline="always")
def _four_rows(rows: np.ndarray, at: int, needed_next: int) -> Any:
    """It also asks for the same rows of the array at that address. Waiting for memory took over half the time."""
    for offset in range(at * rows.strides[0], (at + 4) * rows.strides[0], CACHE_LINE):
        _prefetch(needed_next + offset)
    last = len(rows) - 1
    return rows[at], rows[min(at + 1, last)], rows[min(at + 2, last)], rows[min(at + 3, last)]


@njit(cache=True, nogil=True, fastmath=FAST)
def _weights(queries: np.ndarray, keys: np.ndarray, scale: float, needed_next: int) -> np.ndarray:
    """(heads, positions + 3), from (heads, size) and (positions, size)."""
    (heads, size), count = queries.shape, len(keys)
    scaled, scores = np.empty((heads, size), np.float32), np.empty((heads, count + 3), np.float32)
    for head in range(heads):
        for index in range(size):
            scaled[head, index] = widen(queries[head, index]) * f32(scale)
    for at in range(0, count, 4):
        k0, k1, k2, k3 = _four_rows(keys, at, needed_next)
        for head in range(heads):
            s0 = s1 = s2 = s3 = f32(0)
            for index in range(size):
                number = scaled[head, index]
                s0, s1 = s0 + number * widen(k0[index]), s1 + number * widen(k1[index])
                s2, s3 = s2 + number * widen(k2[index]), s3 + number * widen(k3[index])
            scores[head, at], scores[head, at + 1], scores[head, at + 2], scores[head, at + 3] = s0, s1, s2, s3
    for head in range(heads):
        scores[head, count:] = -np.inf
        weights, total = softmax_weights(scores[head])
        for at in range(len(weights)):
            scores[head, at] = weights[at] * f32(1 / total)
    return scores


@njit(cache=True, nogil=True, fastmath=FAST)
def _mix(weights: np.ndarray, values: np.ndarray, needed_next: int, result: np.ndarray) -> None:
    """Into (heads, size)."""
    heads, size = result.shape
    mixed = np.zeros((heads, size), np.float32)
    for at in range(0, len(values), 4):
        v0, v1, v2, v3 = _four_rows(values, at, needed_next)
        for head in range(heads):
            w0, w1, w2, w3 = weights[head, at], weights[head, at + 1], weights[head, at + 2], weights[head, at + 3]
            for index in range(size):
                mixed[head, index] += (
                    w0 * widen(v0[index]) + w1 * widen(v1[index]) + w2 * widen(v2[index]) + w3 * widen(v3[index])
                )
    for head in range(heads):
        for index in range(size):
            result[head, index] = narrow(mixed[head, index], result)


@njit(cache=True, nogil=True, parallel=True)
def attend(
    queries: np.ndarray, keys: np.ndarray, values: np.ndarray, starts: np.ndarray, end: int, scale: float
) -> np.ndarray:
    """Queries (batch, heads, size) over positions starts[row] to `end` of a cache (batch, shared heads, room, size)."""
    shared_heads, result = keys.shape[1], np.empty(queries.shape, queries.dtype)
    group = queries.shape[1] // shared_heads
    for task in prange(len(queries) * shared_heads):
        row, shared = np.int64(task) // shared_heads, np.int64(task) % shared_heads
        own_keys, own_values = keys[row, shared][starts[row] : end], values[row, shared][starts[row] : end]
        first, next_keys = shared * group, np.int64(own_keys.ctypes.data) + keys.strides[1]
        weights = _weights(queries[row][first : first + group], own_keys, scale, np.int64(own_values.ctypes.data))
        _mix(weights, own_values, next_keys, result[row][first : first + group])
    return result
