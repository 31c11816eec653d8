"""WISER (Bonnerjee, Karmakar and Roy, arXiv 2509.21160): flag the blocks with high sums, then refine each run's edges.

The authors simulate the threshold of the blocks. Here it is exact.
"""

import math
from dataclasses import dataclass

import numpy as np

from wmprop.checks import integer, number
from wmprop.estimation.localisers import Localiser, Scores

# In n tokens, an edge is sought up to one block and the first of these times n to the second outside its run.
ENLARGEMENT = (0.1, 0.6)


@dataclass(frozen=True)
class Wiser(Localiser):
    block_size: int | None = 65
    """The authors' for 500 tokens. None: the root of the document's length."""
    least_blocks: int = 1
    """A shorter run of flagged blocks is dropped."""
    rho: float = 0.5
    """A token must score this share of the passages' mean excess to extend one."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.block_size is not None:
            object.__setattr__(self, "block_size", integer("block_size", self.block_size, 1))
        integer("least_blocks", self.least_blocks, 1)
        number("rho", self.rho, 0, 1, exclusive=True)

    def locate(self, scores: Scores) -> tuple[list[tuple[int, int]], float]:
        count = len(scores)
        size = min(self.block_size or math.ceil(math.sqrt(count)), count)
        edges = np.append(np.arange(0, count, size), count)
        p_values = _chances_of_highest(scores, np.diff(scores.running[edges]), size)
        bounds = np.flatnonzero(np.diff(p_values <= self.alpha, prepend=False, append=False)).reshape(-1, 2)
        runs = edges[bounds[bounds[:, 1] - bounds[:, 0] >= self.least_blocks]]
        return self._refined(scores, runs, size) if len(runs) else [], float(p_values.min())

    def _refined(self, scores: Scores, runs: np.ndarray, size: int) -> list[tuple[int, int]]:
        """The epidemic change-points of each of (runs, 2): they hold the most excess score, less a toll per token."""
        places = np.arange(len(scores) + 1)
        reach = size + int(ENLARGEMENT[0] * len(scores) ** ENLARGEMENT[1])
        enlarged = (runs + np.array([-reach, reach])).clip(0, len(scores))
        excess = scores.running - scores.mean * places
        gains = excess - self.rho * np.diff(excess[enlarged]).sum() / np.diff(enlarged).sum() * places
        passages = []
        for (first, last), (earliest, latest) in zip(runs.tolist(), enlarged.tolist(), strict=True):
            middle = (first + last) // 2
            last_start, first_end = min(first + size, middle), max(last - size, middle + 1)
            start, end = gains[earliest : last_start + 1].argmin(), gains[first_end : latest + 1].argmax()
            passages.append((earliest + int(start), first_end + int(end)))
        return passages


def _chances_of_highest(scores: Scores, sums: np.ndarray, size: int) -> np.ndarray:
    """For each sum, the chance that some block of a document without a watermark reaches it."""
    whole, rest = divmod(len(scores), size)
    with np.errstate(divide="ignore"):  # a sum that every block reaches
        log_none = whole * np.log1p(-np.exp(scores.log_tails(sums, size)))
        log_none += np.log1p(-np.exp(scores.log_tails(sums, rest))) if rest else 0
    return -np.expm1(log_none)
