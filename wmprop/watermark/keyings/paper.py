"""The keying of the paper's published text, rebuilt on the Mersenne Twister that torch's CPU generator is."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numba import njit

from wmprop.checks import InputError
from wmprop.watermark.keyings.base import Keying
from wmprop.watermark.schemes.base import Scheme
from wmprop.watermark.schemes.gumbel import Gumbel

TABLE_SIZE, TABLE_SEED = 1_000_003, 2971215073


@njit(cache=True)
def _permutation(seed: int, size: int) -> np.ndarray:
    """torch.randperm."""
    np.random.seed(seed)
    result = np.arange(size)
    for index in range(size - 1):
        other = index + np.random.randint(0, 2**32) % (size - index)
        result[index], result[other] = result[other], result[index]
    return result


@njit(cache=True)
def _draws(seeds: np.ndarray, tokens: np.ndarray) -> np.ndarray:
    """torch.rand(vocabulary)[token], which does not depend on the vocabulary's size."""
    result = np.empty(len(tokens))
    for row in range(len(tokens)):
        np.random.seed(seeds[row])
        for _ in range(tokens[row] // 2):
            np.random.random()  # takes two words
        if tokens[row] % 2:
            np.random.randint(0, 2**32)
        result[row] = (np.random.randint(0, 2**32) & 0xFFFFFF) / 2**24
    return result


@cache
def _table() -> np.ndarray:
    return _permutation(TABLE_SEED, TABLE_SIZE)


@dataclass(frozen=True)
class PaperGumbel(Keying):
    @property
    def name(self) -> str:
        return "the paper's"

    def equivalent(self) -> Scheme:
        return Gumbel()

    def pivots(self, key: int, contexts: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        if tokens.max() >= TABLE_SIZE:
            raise InputError(f"keying=paper takes token ids below {TABLE_SIZE:,}")
        seeds, residues = np.full(len(tokens), key % 2**32), np.full(len(tokens), key % TABLE_SIZE)
        for column in contexts.T:
            seeds = seeds * (_table()[residues * column % TABLE_SIZE] + 1) % 2**32
            residues = seeds % TABLE_SIZE
        return _draws(seeds, tokens)
