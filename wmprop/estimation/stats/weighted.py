"""The interval and the check of fit that IND and OPT share."""

import numpy as np

from wmprop.estimation import constants
from wmprop.estimation.likelihoods import Likelihood
from wmprop.estimation.references import POOR_FIT_MESSAGE, Reference
from wmprop.estimation.results import Estimate
from wmprop.estimation.stats import linear
from wmprop.estimation.stats.histograms import histogram
from wmprop.estimation.stats.mixture import Counts
from wmprop.estimation.stats.phrases import duplication
from wmprop.watermark.pivots import Pivots


def weighted_estimate(
    proportion: float, weights: np.ndarray, edges: np.ndarray, pivots: Pivots, reference: Reference, gain: float = 1.0
) -> Estimate:
    observed, learned = histogram(pivots, edges), histogram(reference.pooled, edges)
    likelihood = Likelihood.of(pivots if pivots.levels else reference.pooled)
    variation = reference.histograms(likelihood)
    noise = linear.Noise.measure(learned.shares @ weights**2, *learned.block_sums(weights), variation.duplication)
    low, high = linear.interval(observed, duplication(pivots), weights, noise, gain)
    sums, sizes = observed.block_sums(weights)
    totals, concentration = histogram(pivots, likelihood.edges).totals, linear.concentration(sums.clip(0, sizes))
    fit = variation.fit_p_value(Counts(totals, likelihood.null, duplication(pivots), concentration))
    proportion = min(max(proportion, 0.0), 1.0)
    interval = min(low, proportion), max(high, proportion)
    if fit < constants.POOR_FIT:
        return Estimate(proportion, interval, "poor_fit", POOR_FIT_MESSAGE, fit_p_value=fit)
    return Estimate(proportion, interval, fit_p_value=fit)
