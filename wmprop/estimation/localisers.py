"""What the published localisers share: they sum one score for each token, and flag whole stretches of a document."""

import math
from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy import special

from wmprop.checks import number
from wmprop.estimation.estimators.base import Estimator
from wmprop.estimation.references import Reference
from wmprop.estimation.results import Estimate
from wmprop.estimation.stats.phrases import distinct
from wmprop.watermark.pivots import Pivots
from wmprop.watermark.schemes.base import binomial_levels

# Below this a tail is lost to rounding, and Chernoff's bound takes over.
THINNEST_TAIL = 1e-290
# A discrete statistic counts as binomial if its CDF is so near to one. SynthID's table of 65,536 flips is within 0.004.
BINOMIAL_WITHIN = 0.006


@dataclass(frozen=True, eq=False)
class Scores:
    """Each scheme's standard score: the count of green tokens or of SynthID's ones, and otherwise -log(1 - Y)."""

    running: np.ndarray
    """(tokens + 1,): the sum of those before each position."""
    trials: int
    """The coins that a token flips; 0 where the scores are exponential."""
    mean: float
    """Of one score, without a watermark."""

    @classmethod
    def of(cls, values: np.ndarray, levels: tuple[float, ...] | None) -> "Scores":
        if levels is not None:
            trials = len(levels) - 2
            mean = float(np.diff(levels) @ np.arange(trials + 1))
            if np.abs(binomial_levels(trials, mean / trials) - levels).max() < BINOMIAL_WITHIN:
                return cls(np.append(0.0, np.searchsorted(levels[1:-1], values).cumsum()), trials, mean)
        return cls(np.append(0.0, -np.log(np.maximum(1 - values, 2**-25)).cumsum()), 0, 1.0)

    def __len__(self) -> int:
        return len(self.running) - 1

    def log_tails(self, sums: np.ndarray, lengths: np.ndarray | int) -> np.ndarray:
        """The log of the chance that so many tokens without a watermark reach each sum."""
        expected, most = np.multiply(lengths, self.mean), np.multiply(lengths, self.trials)
        if self.trials:
            tails = special.bdtrc(np.minimum(sums - 1, most), most, self.mean / self.trials)
            exponents = special.rel_entr(sums, expected) + special.rel_entr(most - sums, most - expected)
        else:
            tails, exponents = special.gammaincc(lengths, sums), special.kl_div(expected, sums)
        bounds = np.minimum(-exponents, math.log(THINNEST_TAIL))
        return np.where(tails > THINNEST_TAIL, np.log(tails.clip(THINNEST_TAIL)), bounds)


@dataclass(frozen=True)
class Localiser(Estimator):
    alpha: float = 0.05
    """The chance that a document without a watermark gets a passage."""

    def __post_init__(self) -> None:
        number("alpha", self.alpha, 0, 1, exclusive=True)

    @abstractmethod
    def locate(self, scores: Scores) -> tuple[list[tuple[int, int]], float]:
        """In one document: each passage's start and end among its scores, and the p-value."""

    def estimate(self, pivots: Pivots, reference: Reference | None) -> Estimate:
        found = [self._in_document(pivots[index]) for index in range(len(pivots))]
        marked, inside, p_values = zip(*found, strict=True)
        return Estimate(
            float(sum(map(np.sum, marked)) / pivots.scored_tokens),
            p_value=min(len(pivots) * min(p_values), 1.0),  # Bonferroni's, since documents may share phrases
            probabilities=list(marked),
            passage_share=float(sum(map(np.sum, inside)) / len(pivots.flat)),
            in_passage=list(inside),
        )

    def _in_document(self, pivots: Pivots) -> tuple[np.ndarray, np.ndarray, float]:
        (marked, inside), positions = np.zeros((2, len(pivots.flat))), np.flatnonzero(distinct(pivots))
        if not len(positions):
            return marked, inside, 1.0
        passages, p_value = self.locate(Scores.of(pivots.flat[positions], pivots.levels))
        for first, last in passages:
            start, end = positions[first], positions[last - 1] + 1 if last < len(positions) else len(inside)
            marked[start:end] = pivots.flat_scored[start:end]
            # As under `adaptive`, a passage begins one context before its first mark can.
            inside[max(start - pivots.context_width, 0) : end] = 1
        return marked, inside, p_value
