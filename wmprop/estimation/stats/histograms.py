"""Pivots in bins. Each bin includes its upper edge."""

from dataclasses import dataclass

import numpy as np
from numba import njit

from wmprop.estimation.constants import EDGES
from wmprop.watermark.pivots import Pivots

LOOKUP = 4096


def edges_for(levels: tuple[float, ...] | None) -> np.ndarray:
    """`EDGES`, moved to the nearest steps of a discrete scheme."""
    if levels is None:
        return EDGES
    steps = np.array(levels)
    return np.unique([0, *steps[np.abs(steps[:, None] - EDGES).argmin(axis=0)].round(15), 1])


@njit(cache=True, nogil=True)
def _assign(values: np.ndarray, scored: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Indices are unsigned, here and below: allowing for negative ones took half the time."""
    tops, guesses, guess = np.append(edges[1:-1], np.inf), np.empty(LOOKUP + 1, np.uint32), 0
    for cell in range(LOOKUP + 1):
        while cell / LOOKUP > tops[guess]:
            guess += 1
        guesses[cell] = guess
    bins, totals = np.empty(len(values), np.int32), np.zeros(len(tops), np.int64)
    for position in range(len(values)):
        bins[position] = -1
        if scored[position]:
            found = np.uint64(guesses[np.uint32(values[position] * LOOKUP)])
            while values[position] > tops[found]:
                found += np.uint64(1)
            bins[position] = found
            totals[found] += 1
    return bins, totals


@njit(cache=True, nogil=True, fastmath={"reassoc"})
def _block_sums(bins: np.ndarray, blocks: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    sums, sizes, shifted = np.zeros(len(blocks) - 1), np.zeros(len(blocks) - 1), np.append(0.0, weights)
    for block in range(len(blocks) - 1):
        own, total, size = bins[blocks[block] : blocks[block + 1]], 0.0, 0
        for position in range(len(own)):
            total += shifted[np.uint32(own[position] + 1)]
            size += own[position] >= 0
        sums[block], sizes[block] = total, size
    return sums, sizes


@njit(cache=True, nogil=True)
def _block_counts(bins: np.ndarray, blocks: np.ndarray, size: int) -> np.ndarray:
    counts = np.zeros((len(blocks) - 1, size))
    for block in range(len(blocks) - 1):
        for found in bins[blocks[block] : blocks[block + 1]]:
            if found >= 0:
                counts[block, found] += 1
    return counts


@dataclass(frozen=True, eq=False)
class Histogram:
    bins: np.ndarray
    """Each position's bin; -1 where it is not scored."""
    totals: np.ndarray
    null: np.ndarray
    """Each bin's probability without a watermark."""
    blocks: np.ndarray

    @property
    def shares(self) -> np.ndarray:
        return self.totals / self.totals.sum()

    def block_counts(self) -> np.ndarray:
        """(blocks, bins), of the blocks that have a scored position."""
        counts = _block_counts(self.bins, self.blocks, len(self.totals))
        return counts[counts.any(axis=1)]

    def block_sums(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each block with a scored position: the sum of its positions' weights, and their number."""
        sums, sizes = _block_sums(self.bins, self.blocks, weights)
        return sums[sizes > 0], sizes[sizes > 0]


def histogram(pivots: Pivots, edges: np.ndarray) -> Histogram:
    def count() -> Histogram:
        bins, totals = _assign(pivots.flat, pivots.flat_scored, edges)
        return Histogram(bins, totals, np.diff(edges), pivots.blocks)

    return pivots.memo(edges.tobytes(), count)
