"""The default: fits the share together with a family of references, and exploits spans where the text has them."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from wmprop.checks import InputError, choice
from wmprop.estimation.estimators.base import Estimator
from wmprop.estimation.estimators.ini import Ini
from wmprop.estimation.references import Reference
from wmprop.estimation.results import Estimate
from wmprop.estimation.stats import blocks, pooled
from wmprop.estimation.stats.family import Family, built_in
from wmprop.estimation.stats.histograms import histogram
from wmprop.estimation.stats.significance import distinct, duplication
from wmprop.estimation.stats.weighted import POOR_FIT_MESSAGE
from wmprop.watermark.pivots import Pivots

# A reference is doubted if its fit's p-value is below the first, and a wider family gains the second in log-likelihood.
DOUBT_BELOW, DOUBT_GAIN = 1e-3, 4.0
MOSTLY_SPANS = 0.15


@dataclass(frozen=True)
class Adaptive(Estimator):
    spans: bool = True
    """False ignores the order of tokens: faster on a large corpus, but without token probabilities."""
    uses_reference: ClassVar[bool] = True

    def __post_init__(self) -> None:
        choice("value of spans", self.spans, [True, False])

    def estimate(self, pivots: Pivots, reference: Reference | None) -> Estimate:
        general = built_in(pivots)
        family = reference.family(pivots) if reference else general
        if family is None and pivots.levels is not None:
            return Ini.for_levels(pivots.levels).estimate(pivots, None)
        if family is None:
            raise InputError("there is no built-in family for this scheme, so adaptive needs a reference")
        result = _from_histogram(pivots, family, general if reference else None)
        if result.status == "poor_fit" and reference and general:
            family = general
        if not self.spans:
            return result
        total = _from_order(pivots, family)
        result = replace(result, probabilities=total.probabilities)
        if (distinct(pivots) == pivots.flat_scored).all():
            # A likelihood ratio passes 1 / p with probability at most p, provided that no pivot repeats.
            result = replace(result, p_value=float(np.exp(-max(total.log_evidence, 0))))
        assert result.interval is not None
        sharper = total.mixed < MOSTLY_SPANS and np.ptp(total.interval) < np.ptp(result.interval)
        if len(pivots.blocks) == 2 or sharper:
            return replace(result, proportion=total.proportion, interval=total.interval)
        return result


def _from_histogram(pivots: Pivots, family: Family, general: Family | None) -> Estimate:
    observed, repeats = histogram(pivots, family.edges), duplication(pivots)
    fit = matched = pooled.fit(observed, repeats, family, family.between_references)
    doubted = False
    if matched.p_value < DOUBT_BELOW and general and np.array_equal(general.edges, family.edges):
        wider = pooled.fit(observed, repeats, family, family.between_references + general.between_references)
        if doubted := wider.log_likelihood > matched.log_likelihood + DOUBT_GAIN:
            fit = wider
    result = Estimate(fit.proportion, pooled.interval(observed, repeats, family, fit), fit_p_value=matched.p_value)
    if doubted or matched.p_value < pooled.POOR_FIT:
        return replace(result, status="poor_fit", message=POOR_FIT_MESSAGE)
    return result


def _from_order(pivots: Pivots, family: Family) -> blocks.Total:
    ratios, regimes = family.candidates
    table = np.pad(ratios, ((0, 0), (0, 1), (0, 0)), constant_values=1)  # bin -1, an unscored position, says nothing
    bins, prior = histogram(pivots, family.edges).bins, np.full(len(ratios), 1 / len(ratios))
    return blocks.add_up(
        pivots, blocks.posteriors(pivots, lambda window: table.take(bins[window], axis=1), regimes, prior)
    )
