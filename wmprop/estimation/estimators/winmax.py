"""WinMax (Kirchenbauer et al., arXiv 2306.04634): of all windows of a document, the one with the least p-value."""

import math
from dataclasses import dataclass

import numpy as np
from numba import njit

from wmprop.estimation.localisers import Localiser, Scores

# Every length up to twice this is tried. Longer ones grow by their share of it, so that time is nearly linear.
FINENESS = 512


@dataclass(frozen=True)
class WinMax(Localiser):
    def locate(self, scores: Scores) -> tuple[list[tuple[int, int]], float]:
        lengths, sums = _highest_sums(scores.running)
        log_tails = scores.log_tails(sums, lengths)
        length = int(lengths[log_tails.argmin()])
        start = int((scores.running[length:] - scores.running[:-length]).argmax())
        p_value = _corrected(float(log_tails.min()), len(scores))
        return [(start, start + length)] if p_value <= self.alpha else [], p_value


def _corrected(log_tail: float, tokens: int) -> float:
    """The chance that any window is so extreme.

    Overlapping windows are nearly one test, so Bonferroni's bound would be some thirty times too high. Windows with a
    tail below p come in clumps, whose number is about Poisson with a mean that is proportional to n p log(1 / p). The
    mean taken here lies above the simulated one for every scheme and length, as the tests check.
    """
    clumps = tokens * (1 - log_tail) * math.exp(log_tail)
    return max(-math.expm1(-clumps), math.exp(log_tail))


@njit(cache=True, nogil=True)
def _highest_sums(running: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lengths that are tried, and the highest sum of a window of each."""
    count, tried = len(running) - 1, [1]
    while tried[-1] < count:
        tried.append(min(tried[-1] + max(tried[-1] // FINENESS, 1), count))
    sums, differences = np.empty(len(tried)), np.empty(count)
    # Floats that are not negative sort as their bits do, and only a maximum of integers runs in vector registers.
    bits = differences.view(np.int64)
    for index, length in enumerate(tried):
        ends, highest = running[length:], 0
        for start in range(len(ends)):
            differences[start] = ends[start] - running[start]
        for start in range(len(ends)):
            highest = max(highest, bits[start])
        sums.view(np.int64)[index] = highest
    return np.array(tried), sums
