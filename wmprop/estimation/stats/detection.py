"""The test for "no watermark at all": a sum of scores whose distribution without one is known exactly."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from scipy import special

from wmprop.estimation import constants
from wmprop.estimation.hints import given_kind, usual_kinds
from wmprop.estimation.likelihoods import Likelihood
from wmprop.estimation.predictability import built_in
from wmprop.estimation.stats.phrases import distinct
from wmprop.watermark.pivots import Pivots
from wmprop.watermark.schemes.base import LEAST_LAYERED_TABLE


@dataclass(frozen=True, eq=False)
class ScoreTest:
    likelihood: Likelihood
    table: str | None
    """As in `Hints`."""

    @property
    def null(self) -> np.ndarray:
        """(outcomes,)."""
        return self.likelihood.outcome_chances[0]

    def _ratios(self, grades: np.ndarray) -> np.ndarray:
        """(kinds, outcomes): the likelihood ratios of text with these chances of the grades."""
        by_kind = given_kind(grades[None], self.table).mean(axis=0)[:, 0]
        return by_kind @ self.likelihood.outcome_chances[1].T / self.null

    @cached_property
    def evidence_by_kind(self) -> np.ndarray:
        """In nats a token, from a chat model."""
        ratios = self._ratios(built_in().overall[np.abs(built_in().evidence - constants.CHAT_STRENGTH).argmin()])
        return (ratios * np.log(ratios)) @ self.null

    @cached_property
    def scores(self) -> np.ndarray:
        """(kinds, outcomes). The standard score, -log(1 - Y), counts by how much a watermark raises it in that kind."""
        ratios = self._ratios(constants.TESTED_GRADES)
        from_here = np.append(np.cumsum(self.null[::-1])[::-1], 0)
        standard = 1 - np.diff(special.entr(from_here)) / self.null  # its mean within each outcome
        gains = (ratios - 1) @ (self.null * standard)
        usual = (self.likelihood.outcome_chances[1] @ constants.TESTED_GRADES - self.null) @ standard
        return np.outer(gains / usual, standard) + constants.RATIO_WEIGHT * np.log(ratios)

    def outcomes(self, pivots: Pivots, kinds: np.ndarray, chosen: np.ndarray) -> "Outcomes":
        """Of the scored positions that `chosen` marks."""
        cells, dithers = (kinds * len(self.null) + self.likelihood.outcomes(pivots))[chosen], None
        if self.scores.shape == (1, 2):  # where a pivot lies within its outcome is uniform, and no part of the count
            values, edge = pivots.flat[chosen], self.null[0]
            dithers = np.where(values > edge, (values - edge) / (1 - edge), values / edge)
        return Outcomes(self, cells.astype(np.uint16), dithers)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process has its own, and a `Tally` tells tests apart by their identity."""
        return score_test, (self.likelihood, self.table)


@lru_cache(maxsize=32)
def score_test(likelihood: Likelihood, table: str | None) -> ScoreTest:
    return ScoreTest(likelihood, table)


class Outcomes(NamedTuple):
    """All that a test needs of each of some positions."""

    test: ScoreTest
    cells: np.ndarray
    """Flat indices of its scores."""
    dithers: np.ndarray | None

    @classmethod
    def join(cls, parts: Sequence["Outcomes"]) -> "Outcomes":
        """Of one test."""
        tests, cells, dithers = zip(*parts, strict=True)
        return cls(tests[0], np.concatenate(cells), None if dithers[0] is None else np.concatenate(dithers))

    def tally(self, counted: np.ndarray | slice = slice(None)) -> "Tally":
        """Of the positions that `counted` marks, whose pivots must be independent."""
        scores = self.test.scores
        counts = np.bincount(self.cells[counted], minlength=scores.size).reshape(scores.shape)
        return Tally({self.test: counts}, 0.0 if self.dithers is None else float(self.dithers[counted].sum()))


@dataclass
class Tally:
    counts: dict[ScoreTest, np.ndarray] = field(default_factory=dict)
    """(kinds, outcomes), of tokens."""
    dither: float = 0.0

    def add(self, other: "Tally") -> None:
        for test, counts in other.counts.items():
            self.counts[test] = self.counts.get(test, 0) + counts
        self.dither += other.dither

    def log_p_value(self) -> float:
        terms = [(test.scores, test.null, counts.sum(axis=1)) for test, counts in self.counts.items()]
        if not any(sizes.any() for *_, sizes in terms):
            return 0.0
        if [counts.shape for counts in self.counts.values()] == [(1, 2)]:
            return self._binomial()
        observed = sum(float((test.scores * counts).sum()) for test, counts in self.counts.items())
        # All tokens share a finite table's error, so its part of the variance grows with their number squared.
        tabled = sum(counts.sum() for test, counts in self.counts.items() if test.likelihood.from_table)
        return _saddlepoint(observed, terms, 1 + tabled / LEAST_LAYERED_TABLE)

    def too_predictable(self) -> bool:
        """Whether a chat model's watermark would leave little evidence in these tokens, and less than usual."""
        ((test, counts),) = self.counts.items()
        expected = counts.sum(axis=1) @ test.evidence_by_kind
        usual = counts.sum() * usual_kinds(test.table) @ test.evidence_by_kind
        return bool(expected < min(constants.LEAST_EVIDENCE, constants.LEAST_OF_USUAL * usual))

    def _binomial(self) -> float:
        """Exact. Ties are broken by the dither, or the test would waste up to half of its level."""
        ((test, ((zeros, ones),)),) = self.counts.items()
        count, chance = int(zeros + ones), test.null[1]
        beyond, from_here = (special.bdtrc(least - 1, count, chance) for least in (ones + 1, ones))
        if from_here < 1e-290:  # Chernoff's bound takes over where floats end
            return -float(special.rel_entr([zeros, ones], count * test.null).sum())
        return math.log(from_here - (from_here - beyond) * (self.dither % 1))


def _saddlepoint(observed: float, terms: list[tuple[np.ndarray, np.ndarray, np.ndarray]], inflation: float) -> float:
    """The log of the sum's upper tail, by Barndorff-Nielsen's r* (Biometrika 73, 1986).

    The sum's true variance is `inflation` times that of its independent terms.
    """

    def cumulants(tilt: float) -> np.ndarray:
        return sum(_cumulants(*term, tilt) for term in terms)  # type: ignore[return-value]

    _, mean, variance = cumulants(0.0)
    observed = mean + (observed - mean) / math.sqrt(inflation)
    standard = (observed - mean) / math.sqrt(variance + 1e-300)
    if standard < 0.3:  # the formula is singular at the mean, where no accuracy is needed
        return float(special.log_ndtr(-standard))
    # Newton's method, kept between its earlier tries. SciPy's root finders would add a tenth to a short run's time.
    tilt, low, high = standard / math.sqrt(variance), 0.0, math.inf
    while True:
        generating, mean, variance = cumulants(tilt).tolist()
        step = (observed - mean) / (variance + 1e-300)
        if min(abs(step), high - low) <= 1e-8 * tilt:
            break
        if step > 0 and tilt > 1000:  # the sum is as high as it can be, and Chernoff's bound is exact
            return generating - tilt * observed
        low, high = (tilt, high) if step > 0 else (low, tilt)
        tilt = tilt + step if low < tilt + step < min(high, 2 * tilt) else min((low + high) / 2, 2 * tilt)
    exponent = tilt * observed - generating
    root = math.sqrt(2 * exponent)
    corrected = root + math.log(max(tilt * math.sqrt(variance), 1e-300) / root) / root
    # With few terms the tilted sum is lumpy and the correction runs away, so it may not make the tail thinner.
    return min(float(special.log_ndtr(-corrected)), -exponent)


@njit(cache=True, nogil=True)
def _cumulants(scores: np.ndarray, null: np.ndarray, sizes: np.ndarray, tilt: float) -> np.ndarray:
    """The cumulant generating function of the sum at `tilt`, and its first two derivatives."""
    result = np.zeros(3)
    for row in range(len(scores)):
        if sizes[row]:
            top, total, first, second = max(scores[row]), 0.0, 0.0, 0.0
            for outcome, score in enumerate(scores[row]):
                weight = null[outcome] * math.exp(tilt * (score - top))
                total, first, second = total + weight, first + weight * score, second + weight * score * score
            result[0] += sizes[row] * (math.log(total) + tilt * top)
            result[1] += sizes[row] * first / total
            result[2] += sizes[row] * max(second / total - (first / total) ** 2, 0.0)
    return result


def log_p_value(pivots: Pivots) -> float:
    def compute() -> float:
        test = score_test(Likelihood.of(pivots), None)
        return test.outcomes(pivots, np.zeros(len(pivots.flat), int), distinct(pivots)).tally().log_p_value()

    return pivots.memo("log_p_value", compute)


def either(log_p_value: float, log_evidence: float) -> float:
    """The log p-value of the sum's test and the search for passages together, by weighted Bonferroni.

    A likelihood ratio passes 1 / p with probability at most p.
    """
    share = constants.SEARCH_SHARE
    return min(log_p_value - math.log(1 - share), -log_evidence - math.log(share), 0.0)
