"""Runs the Markov chain over every block of a text, and adds the blocks' posteriors up."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from wmprop import ragged
from wmprop.estimation.stats import chain
from wmprop.estimation.stats.linear import Z
from wmprop.watermark.pivots import Pivots

# The part of a block's posterior deviation that is allowed to be an error common to all blocks.
SHARED_ERROR = 0.25
FINE = 0.1


@dataclass(frozen=True)
class Total:
    proportion: float
    interval: tuple[float, float]
    probabilities: list[np.ndarray]
    mixed: float
    """The part of the watermarked tokens that stand in finely mixed blocks."""
    log_evidence: float


def posteriors(
    pivots: Pivots, ratios: Callable[[slice], np.ndarray], regimes: np.ndarray, prior: np.ndarray
) -> list[chain.Posterior]:
    windows = [slice(*ends) for ends in pairwise(pivots.blocks)]
    return [chain.posterior(ratios(window), regimes, prior, pivots.flat_scored[window]) for window in windows]


def add_up(pivots: Pivots, parts: list[chain.Posterior]) -> Total:
    probabilities = ragged.split(np.concatenate([part.probabilities for part in parts]), pivots.offsets)
    evidence = sum(part.log_evidence for part in parts)
    if len(parts) == 1:
        return Total(parts[0].median, parts[0].interval, probabilities, parts[0].mixed(FINE), evidence)
    total, mixed = RunningShare(), 0.0
    for count, part in zip(ragged.sums(pivots.flat_scored, pivots.blocks).tolist(), parts, strict=True):
        total.add(count, part.median, part.deviation)
        mixed += count * part.median * part.mixed(FINE)
    return Total(total.proportion, total.interval, probabilities, mixed / max(total.marked, 1e-9), evidence)


@dataclass
class RunningShare:
    """The share of many texts together, from each one's own."""

    count: int = 0
    marked: float = 0.0
    variance: float = 0.0
    deviation: float = 0.0

    def add(self, count: int, share: float, deviation: float) -> None:
        self.count += count
        self.marked += count * share
        self.variance += (count * deviation) ** 2
        self.deviation += count * deviation

    @property
    def proportion(self) -> float:
        return min(self.marked / self.count, 1.0)

    @property
    def interval(self) -> tuple[float, float]:
        margin = Z * (self.variance + (SHARED_ERROR * self.deviation) ** 2) ** 0.5 / self.count
        return max(self.proportion - margin, 0.0), min(self.proportion + margin, 1.0)
