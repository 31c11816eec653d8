"""The table of coin flips in transformers' SynthID, rebuilt without torch, and the null that a finite table gives."""

from functools import lru_cache

import numpy as np
from numba import njit

from wmprop.watermark import keyed
from wmprop.watermark.keyings.base import MULTIPLIER
from wmprop.watermark.schemes.base import binomial_levels

# The share of a binomial in the null, so that a count which the table never gives still has a step of some width.
SMOOTHING = 1e-4


@lru_cache(maxsize=8)
def coin_flips(size: int, seed: int, threads: int | None) -> np.ndarray:
    """`torch.randint(0, 2, (size,))`, on the CPU or on a GPU that runs this many threads at once."""
    if threads is None:  # torch's CPU generator is the Mersenne Twister, seeded as NumPy's legacy one is
        return (np.random.RandomState(seed % 2**32).randint(0, 2**32, size, np.uint32) & 1).astype(np.uint8)
    return _on_cuda(size, seed % 2**32, seed >> 32, threads)


@njit(cache=True)
def _on_cuda(size: int, k0: int, k1: int, threads: int) -> np.ndarray:
    # Each thread has a Philox stream of its own, four words to a counter, and fills every threads-th entry.
    table = np.empty(size, np.uint8)
    for entry in range(size):
        word, thread = divmod(entry, threads)
        table[entry] = keyed.philox(word // 4, 0, thread, 0, k0, k1)[word % 4] & 1
    return table


@njit(cache=True, nogil=True)
def look_up(table: np.ndarray, hashes: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """(positions, layers): what each layer finds in the table, given the hash of each n-gram."""
    bits, size = np.empty((len(hashes), len(keys)), np.uint8), len(table)
    for position in range(len(hashes)):
        for layer in range(len(keys)):
            mixed = np.int64((hashes[position] + keys[layer]) * MULTIPLIER + np.uint64(1))
            bits[position, layer] = table[mixed % size if size & (size - 1) else mixed & (size - 1)]  # % is slow
    return bits


def distinct_layers(keys: tuple[int, ...], size: int) -> tuple[int, ...]:
    """Without the keys that always look where an earlier one does."""
    period = size if size.bit_count() == 1 else 2**64
    firsts = {key % period: key for key in reversed(keys)}
    return tuple(dict.fromkeys(key for key in keys if firsts[key % period] == key))


def count_levels(table: np.ndarray, keys: tuple[int, ...]) -> np.ndarray:
    """The CDF of the count of ones over the layers, for an n-gram whose hash is uniform.

    Layer j looks at (x + key_j * MULTIPLIER) mod size, for one uniform 64-bit x, so the layers are shifts of one table
    and not quite independent. Unless the size divides 2^64, a layer's shift changes where its sum overflows. Between
    two such values of x all shifts are fixed, and every entry is as likely as another.
    """
    size, steps = len(table), [key * int(MULTIPLIER) % 2**64 for key in keys]
    counts = np.zeros(size, np.int16)
    for step in steps:
        counts += np.roll(table, -(step % size))
    chances, start = np.zeros(len(keys) + 1), 0
    for step in sorted(steps, reverse=True) if 2**64 % size else []:
        chances += np.bincount(counts, minlength=len(chances)) * ((2**64 - step - start) / 2**64)
        counts -= np.roll(table, -(step % size))
        counts += np.roll(table, -((step - 2**64) % size))
        start = 2**64 - step
    chances += np.bincount(counts, minlength=len(chances)) * ((2**64 - start) / 2**64)
    exact = np.concatenate([[0.0], np.cumsum(chances)]) / size
    levels = (1 - SMOOTHING) * exact + SMOOTHING * binomial_levels(len(keys), 0.5)
    return levels / levels[-1]
