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
        return cls(_origins(pivots.phrases, pivots.context_width))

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
def _origins(phrases: np.ndarray, width: int) -> np.ndarray:
    """A run is a copy only if it stood before as a whole. In a long text, set phrases from all over often meet."""
    origins, done = np.arange(len(phrases), dtype=np.int32), 0
    for end, before in enumerate(repeats.earlier_runs(phrases, SHORTEST_REPEAT)):
        if before >= 0:
            period = end - before
            # The copy began a context earlier, with tokens that were scored because their own contexts were new.
            for position in range(max(end + 1 - SHORTEST_REPEAT - width, period, done), end + 1):
                origins[position] = UNJUDGED if period < SHORTEST_SPAN else origins[position - period]
            done = end + 1
    return origins


@njit(cache=True, nogil=True)
def _move(sizes: np.ndarray, origins: np.ndarray) -> tuple[np.ndarray, float]:
    unjudged = 0.0
    for position, origin in enumerate(origins):
        if origin == UNJUDGED:
            unjudged, sizes[position] = unjudged + sizes[position], 0
        elif origin != position:
            sizes[origin], sizes[position] = sizes[origin] + sizes[position], 0
    return sizes, unjudged
