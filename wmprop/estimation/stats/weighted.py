"""The interval and the check of fit that IND and OPT share."""

import numpy as np

from wmprop.estimation.references import Reference
from wmprop.estimation.results import Estimate
from wmprop.estimation.stats import linear, pooled
from wmprop.estimation.stats.histograms import histogram
from wmprop.estimation.stats.significance import duplication
from wmprop.watermark.pivots import Pivots

POOR_FIT_MESSAGE = "the reference cannot explain these pivots: it may come from another model or temperature"


def weighted_estimate(
    proportion: float, weights: np.ndarray, edges: np.ndarray, pivots: Pivots, reference: Reference, gain: float = 1.0
) -> Estimate:
    learned, family = histogram(reference.pooled, edges), reference.family(pivots)
    noise = linear.Noise.measure(learned.shares @ weights**2, *learned.block_sums(weights), family.duplication)
    low, high = linear.interval(histogram(pivots, edges), duplication(pivots), weights, noise, gain)
    fit = pooled.fit(
        histogram(pivots, family.edges), duplication(pivots), family, 0 * family.between_references
    ).p_value
    proportion = min(max(proportion, 0.0), 1.0)
    interval = min(low, proportion), max(high, proportion)
    if fit < pooled.POOR_FIT:
        return Estimate(proportion, interval, "poor_fit", POOR_FIT_MESSAGE, fit_p_value=fit)
    return Estimate(proportion, interval, fit_p_value=fit)
