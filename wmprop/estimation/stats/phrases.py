"""What repeated phrases do to the amount of evidence."""

import numpy as np
from numba import njit

from wmprop.watermark import repeats
from wmprop.watermark.pivots import Pivots

SKETCH_BITS, SEEN_BITS = 12, 28


def _earlier(pivots: Pivots) -> np.ndarray:
    """For each scored position, how often its phrase was scored before in any document; -1 elsewhere."""
    assert pivots.phrases is not None
    phrases = pivots.phrases
    whole = np.array([0, len(phrases)])
    return pivots.memo("earlier", lambda: repeats.earlier_occurrences(phrases * pivots.flat_scored, whole))


def distinct(pivots: Pivots) -> np.ndarray:
    """The scored positions whose pivots are independent of each other."""
    return pivots.flat_scored if pivots.phrases is None else _earlier(pivots) == 0


class Duplication:
    """The factor by which equal phrases with equal pivots raise the variance of a mean, in constant memory.

    It is the sum of their squared counts over their number, which Alon, Matias and Szegedy's sketch gives within 2%.
    """

    def __init__(self) -> None:
        self.sums, self.count = np.zeros(2**SKETCH_BITS), 0

    def add(self, pivots: Pivots) -> "Duplication":
        if pivots.phrases is not None:
            _sketch(pivots.phrases, np.ascontiguousarray(pivots.flat).view(np.uint64), pivots.flat_scored, self.sums)
            self.count += pivots.scored_tokens
        return self

    def merge(self, other: "Duplication") -> None:
        self.sums += other.sums
        self.count += other.count

    @property
    def factor(self) -> float:
        return max(float(np.square(self.sums).sum()) / self.count, 1.0) if self.count else 1.0


@njit(cache=True, nogil=True)
def _sketch(phrases: np.ndarray, values: np.ndarray, scored: np.ndarray, sums: np.ndarray) -> None:
    for position in range(len(phrases)):
        if scored[position]:
            mixed = (phrases[position] ^ values[position]) * np.uint64(0x9E3779B97F4A7C15)
            sums[mixed >> np.uint64(64 - SKETCH_BITS)] += 1 if mixed & np.uint64(2**40) else -1


def duplication(pivots: Pivots) -> float:
    def compute() -> float:
        return Duplication().add(pivots).factor if (distinct(pivots) != pivots.flat_scored).any() else 1.0

    return pivots.memo("duplication", compute)


def places(pivots: Pivots) -> np.ndarray | None:
    """Of each scored position's phrase, among the bits of `SeenPhrases`."""
    if pivots.phrases is None:
        return None
    return (pivots.phrases[pivots.flat_scored] >> np.uint64(64 - SEEN_BITS)).astype(np.uint32)


class SeenPhrases:
    """Of all documents so far, in constant memory. Two that share a bit only lose a little power."""

    def __init__(self) -> None:
        self.bits = np.zeros(2**SEEN_BITS // 8, np.uint8)

    def add(self, places: np.ndarray) -> np.ndarray:
        """Which of them are new."""
        return _mark(places, self.bits)


@njit(cache=True, nogil=True)
def _mark(places: np.ndarray, bits: np.ndarray) -> np.ndarray:
    fresh = np.empty(len(places), np.bool_)
    for position, place in enumerate(places):
        fresh[position] = not bits[place >> 3] & (1 << (place & 7))
        bits[place >> 3] |= 1 << (place & 7)
    return fresh
