"""Finds where weights, summed in the order of their keys, pass a level, without sorting the keys."""

import numpy as np
from numba import njit

STRIDE = 64


@njit(cache=True, nogil=True)
def masses_of(keys: np.ndarray, weights: np.ndarray, shift: int, bits: int) -> np.ndarray:
    """The weight of each bucket: each value of the keys' `bits` bits from `shift` on."""
    mask, masses = np.uint32(2**bits - 1), np.zeros(2**bits, np.float32)
    for index in range(len(keys)):
        masses[np.uint32(keys[index] >> shift) & mask] += weights[index]
    return masses


@njit(cache=True, nogil=True)
def bucket_at(masses: np.ndarray, level: float) -> tuple[int, float]:
    """The one at which the running sum passes `level`, and the level within it."""
    bucket, below, running = 0, 0.0, 0.0
    for candidate in range(len(masses)):
        if masses[candidate] > 0:
            bucket, below = candidate, running
            running += masses[candidate]
            if running > level:
                break
    return bucket, level - below


@njit(cache=True, nogil=True)
def members_of(keys: np.ndarray, weights: np.ndarray, bucket: int, shift: int, bits: int) -> np.ndarray:
    """The indices in that bucket that have any weight."""
    wanted, field = np.uint32(bucket << shift), np.uint32((2**bits - 1) << shift)
    kept, count = np.empty(len(keys), np.int64), 0
    for start in range(0, len(keys), STRIDE):
        stride, hits = keys[start : start + STRIDE], np.int32(0)
        for index in range(len(stride)):
            hits = np.int32(hits + (np.uint32(stride[index] & field) == wanted))
        for index in range(len(stride) if hits else 0):
            if stride[index] & field == wanted and weights[start + index] > 0:
                kept[count] = start + index
                count += 1
    return kept[:count]


@njit(cache=True, nogil=True)
def select(keys: np.ndarray, weights: np.ndarray, level: float) -> int:
    """The index at which the weights, summed in the order of their keys, pass `level`: a radix select."""
    members, shift = np.empty(0, np.int64), 32
    while len(keys) > 1 and shift > 0:
        bits = min(shift, 11 if len(keys) > 4096 else 6)
        shift -= bits
        bucket, level = bucket_at(masses_of(keys, weights, shift, bits), level)
        kept = members_of(keys, weights, bucket, shift, bits)
        members, keys, weights = members[kept] if len(members) else kept, keys[kept], weights[kept]
    return members[0] if len(members) else 0
