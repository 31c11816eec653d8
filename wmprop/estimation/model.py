"""What is assumed of a text before its pivots are seen: the scheme, how predictable it is, and where passages lie."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
from numba import njit

from wmprop.estimation import constants
from wmprop.estimation.constants import BARE, GRADES, TEXT, Layout, Origin
from wmprop.estimation.hints import Hints, given_kind
from wmprop.estimation.likelihoods import Likelihood
from wmprop.estimation.predictability import Predictability, built_in
from wmprop.estimation.references import Reference
from wmprop.estimation.stats.chain import CANDIDATE, REGIMES, Observed, grouped, hypotheses_of
from wmprop.estimation.stats.detection import ScoreTest, score_test
from wmprop.generation.kernels.floats import FAST
from wmprop.watermark.pivots import Pivots

CLASSES = len(constants.STRENGTH_EDGES) + 1
# Hypotheses by whether the whole text is one passage, whether marks have been lost, and their class of strength.
GROUPS = (2, 2, CLASSES)


@dataclass(frozen=True, eq=False)
class Prior:
    """Over watermarked texts. Each array's last axis has an entry for each hypothesis."""

    hypotheses: np.ndarray
    """As `chain.hypotheses_of` gives them."""
    chances: np.ndarray
    groups: np.ndarray
    """Its flat index in GROUPS."""

    @classmethod
    def of(cls, predictability: Predictability, layouts: Sequence[Layout]) -> "Prior":
        """By candidate, and within each by layout."""
        candidate, layout = np.indices((len(predictability), len(layouts))).reshape(2, -1)
        prior, retention, renewal, passage, gap, _ = np.array(layouts)[layout].T
        whole = gap == 0
        hypotheses = hypotheses_of(
            predictability.shares[candidate].T,
            predictability.ends[candidate].T,
            candidate,
            1 / (1 + gap / passage),
            np.divide(1, gap, where=~whole, out=np.zeros(len(gap))),
            1 / passage,
            retention,
            renewal,
        )
        chances = prior * predictability.prior[candidate]
        classes = np.searchsorted(constants.STRENGTH_EDGES, predictability.evidence[candidate] * retention)
        groups = np.ravel_multi_index((whole, retention < 1, classes), GROUPS)
        return cls(hypotheses, chances / chances.sum(), groups)

    @cached_property
    def in_lanes(self) -> np.ndarray:
        return grouped(self.hypotheses)

    @cached_property
    def members(self) -> np.ndarray:
        """(groups of partly watermarked text, most members): their indices, filled up with -1."""
        found = [np.flatnonzero(self.groups == group) for group in range(2 * CLASSES)]
        most = max(map(len, found))
        return np.array([np.pad(one, (0, most - len(one)), constant_values=-1) for one in found])

    @cached_property
    def log_chances(self) -> np.ndarray:
        return np.log(self.chances)

    @cached_property
    def group_chances(self) -> np.ndarray:
        return self.by_group(self.chances)

    def by_group(self, weights: np.ndarray) -> np.ndarray:
        return np.bincount(self.groups, weights, 4 * CLASSES).reshape(GROUPS)


@dataclass(frozen=True, eq=False)
class Model:
    likelihood: Likelihood
    reference: Reference | None
    table: str | None
    """As in `Hints`."""
    origin: Origin

    @staticmethod
    def of(pivots: Pivots, reference: Reference | None, table: str | None = None, origin: Origin = BARE) -> "Model":
        return _model(Likelihood.of(pivots), reference, table, origin)

    @staticmethod
    def behind(test: ScoreTest, reference: Reference | None) -> "Model":
        """Of real documents."""
        return _model(test.likelihood, reference, test.table, TEXT)

    @cached_property
    def general(self) -> Predictability:
        """The built-in candidates."""
        plain, base = built_in().prior, self.origin.base
        strong = plain * built_in().evidence ** constants.BASE_POWER
        return replace(built_in(), prior=(1 - base) * plain + base * strong / strong.sum())

    @cached_property
    def predictability(self) -> Predictability:
        """A reference's candidates come first."""
        if self.reference is None:
            return self.general
        own, general = self.reference.candidates(self.likelihood), self.general
        # A similar text is one of the built-in candidates whose strength is near the reference's.
        distances = np.log(general.evidence[:, None] / own.evidence) / constants.SIMILAR_SPREAD
        nearness = np.exp(-(distances**2) / 2).mean(axis=1) * general.prior
        prior = constants.SIMILAR * nearness / nearness.sum() + constants.UNRELATED * general.prior
        return Predictability.join([own, replace(general, prior=prior)], [constants.MATCHING, prior.sum()])

    @cached_property
    def _variants(self) -> Predictability:
        """Each candidate once for each variant of the hints' table."""
        count = self._grades_by_kind.shape[2] // (len(self.predictability) * REGIMES)
        return Predictability.join([self.predictability] * count, [1.0] * count)

    @cached_property
    def screen(self) -> Prior:
        return Prior.of(self._variants, [layout for layout in self.origin.layouts if layout.screened])

    @cached_property
    def full(self) -> Prior:
        weight = constants.REWORDED_WITH_REFERENCE if self.reference and self.origin is TEXT else 1
        return Prior.of(self._variants, self.origin.layouts + constants.reworded(weight))

    @cached_property
    def for_totals(self) -> Prior:
        """The hypotheses of `full`, with other chances."""
        return Prior.of(self._variants, self.origin.layouts + constants.reworded(constants.REWORDED_IN_TOTALS))

    @cached_property
    def of_reference(self) -> np.ndarray:
        """Which hypotheses of `full` take the reference to match."""
        own = len(self.predictability) - len(built_in())
        return self.full.hypotheses[CANDIDATE] % len(self.predictability) < own

    @cached_property
    def test(self) -> ScoreTest:
        return score_test(self.likelihood, self.table)

    @cached_property
    def _grades_by_kind(self) -> np.ndarray:
        """(kinds, GRADES, variants × candidates × REGIMES): the chance of each grade."""
        chances = given_kind(self.predictability.grades.reshape(-1, GRADES), self.table).transpose(1, 3, 0, 2)
        return np.ascontiguousarray(chances.reshape(len(chances), GRADES, -1), np.float32)

    def observe(self, pivots: Pivots, hints: Hints) -> Observed:
        ratios = _mix(self.likelihood.ratios(pivots), hints.kinds, self._grades_by_kind)
        # A passage's first tokens have human ones in their context, so its marks start that much later.
        late = np.arange(len(ratios)) - pivots.context_width
        odds = hints.break_odds
        return Observed(
            ratios.reshape(len(ratios), ratios.shape[1] // REGIMES, REGIMES), odds[np.maximum(late, 0)], odds
        )


_model = lru_cache(maxsize=16)(Model)


@njit(cache=True, nogil=True, fastmath=FAST)
def _mix(ratios: np.ndarray, kinds: np.ndarray, chances: np.ndarray) -> np.ndarray:
    mixed = np.zeros((len(ratios), chances.shape[2]), np.float32)
    for token in range(len(ratios)):
        own, row = chances[kinds[token]], mixed[token]
        for column in range(len(row)):
            total = np.float32(0)
            for grade in range(GRADES):
                total += ratios[token, grade] * own[grade, column]
            row[column] = total
    return mixed
