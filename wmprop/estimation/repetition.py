"""A passage that a document repeats is not scored again, so it takes the label of its first occurrence."""

from dataclasses import dataclass

import numpy as np
from numba import njit

from wmprop.estimation.constants import SHORTEST_REPEAT, SHORTEST_SPAN
from wmprop.watermark import repeats
from wmprop.watermark.pivots import Pivots

# A loop of a few tokens, such as padding, has no first occurrence that is long enough to be judged.
UNJUDGED = -1


@dataclass(frozen=True, eq=False)
class Repetition:
    origins: np.ndarray | None
    """For each position, the one whose label it takes, or UNJUDGED. None if each keeps its own."""

    @classmethod
    def find(cls, pivots: Pivots) -> "Repetition":
        """In one document."""
        if pivots.phrases is None or not _has_run(pivots.phrases, pivots.flat_scored):
            return cls(None)
        return cls(_origins(repeats.first_occurrences(pivots.phrases), pivots.flat_scored, pivots.context_width))

    def move_to_origins(self, sizes: np.ndarray) -> tuple[np.ndarray, float]:
        """The sizes with each copy's added to its origin's, and the size of what is unjudged."""
        return (sizes, 0.0) if self.origins is None else _move(sizes.copy(), self.origins)

    def copy_from_origins(self, labels: np.ndarray) -> None:
        for start in range(0, 0 if self.origins is None else len(labels), 2**20):
            origins = self.origins[start : start + 2**20]  # type: ignore[index]
            labels[start : start + 2**20] = np.where(origins == UNJUDGED, 0, labels[origins])


@njit(cache=True, nogil=True)
def _has_run(phrases: np.ndarray, scored: np.ndarray) -> bool:
    run = 0
    for position in range(len(phrases)):
        run = 0 if scored[position] or phrases[position] == 0 else run + 1
        if run >= SHORTEST_REPEAT:
            return True
    return False


@njit(cache=True, nogil=True)
def _origins(firsts: np.ndarray, scored: np.ndarray, width: int) -> np.ndarray:
    """Turns `firsts`, each phrase's first position, into the origins."""
    start = 0
    for end in range(len(firsts) + 1):
        if end < len(firsts) and not scored[end] and firsts[end] != end:
            continue
        if end - start < SHORTEST_REPEAT:
            for position in range(start, end):
                firsts[position] = position
        else:
            lowest, highest, first = firsts[start], firsts[start], firsts[start]
            for position in range(start, end):
                lowest, highest = min(lowest, firsts[position]), max(highest, firsts[position])
            loops = highest - lowest + 1 < SHORTEST_SPAN
            # The copy began a context earlier, with tokens that were scored because their own contexts were new.
            for back in range(1, min(width, first) + 1):
                firsts[start - back] = UNJUDGED if loops else firsts[first - back]
            for position in range(start, end):
                firsts[position] = UNJUDGED if loops else firsts[firsts[position]]
        start = end + 1
    for position, origin in enumerate(firsts):  # an origin may since have become a copy itself
        firsts[position] = UNJUDGED if origin == UNJUDGED else firsts[origin]
    return firsts


@njit(cache=True, nogil=True)
def _move(sizes: np.ndarray, origins: np.ndarray) -> tuple[np.ndarray, float]:
    unjudged = 0.0
    for position, origin in enumerate(origins):
        if origin == UNJUDGED:
            unjudged, sizes[position] = unjudged + sizes[position], 0
        elif origin != position:
            sizes[origin], sizes[position] = sizes[origin] + sizes[position], 0
    return sizes, unjudged
