"""Fits the share to a text's whole histogram by generalised least squares, and checks the fit.

With counting noise as the only covariance this is OPT. Adding the covariance within the family makes the weights blind
to the ways in which watermarked text is known to vary, which amounts to fitting the share together with a blend.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from wmprop.estimation.stats import linear
from wmprop.estimation.stats.family import Family
from wmprop.estimation.stats.histograms import Histogram
from wmprop.estimation.stats.linear import Noise

POOR_FIT = 1e-4


@dataclass(frozen=True)
class Fit:
    proportion: float
    weights: np.ndarray
    shift: np.ndarray
    """The covariance of the whole text's distribution around the family's mean."""
    log_likelihood: float
    p_value: float
    """Small where no share of the family explains the histogram."""
    concentration: float


def _covariance(
    family: Family, count: int, duplication: float, share: float, concentration: float, shift: np.ndarray
) -> np.ndarray:
    # A floor of one count keeps nearly empty bins from dominating.
    counting = (family.null + share * (family.mean - family.null) + 1 / count) * duplication / count
    documents = concentration + linear.concentration(family.sizes)
    uncertainty = np.diag(family.mean * family.duplication / family.sizes.sum()) + documents * family.between_documents
    # Near 0 the weights must still suit the larger shares that the interval has to rule out.
    return np.diag(counting) + max(share**2, min(25 / count, 1)) * (uncertainty + shift)


def _weights(family: Family, covariance: np.ndarray) -> np.ndarray:
    return linear.normalise(np.linalg.solve(covariance, family.mean - family.null), family.null, family.mean)


def fit(observed: Histogram, duplication: float, family: Family, shift: np.ndarray) -> Fit:
    excess, signal = observed.shares - family.null, family.mean - family.null
    sums, sizes = observed.block_sums(_weights(family, np.diag(family.mean + family.null)))
    share, concentration = 0.5, linear.concentration(sums.clip(0, sizes))
    for _ in range(4):
        covariance = _covariance(family, int(sizes.sum()), duplication, share, concentration, shift)
        weights = _weights(family, covariance)
        share = min(max(float(weights @ excess), 0.0), 1.0)
    residual = excess - share * signal
    misfit = float(residual @ np.linalg.solve(covariance, residual))
    log_likelihood = -(misfit + np.linalg.slogdet(covariance)[1]) / 2
    p_value = float(special.chdtrc(max(len(signal) - 2, 1), misfit))
    return Fit(share, weights, shift, log_likelihood, p_value, concentration)


def interval(observed: Histogram, duplication: float, family: Family, fitted: Fit) -> tuple[float, float]:
    """The weights are judged on reference documents that they were not fitted to, which would flatter them."""
    sums, weights = family.counts @ fitted.weights, fitted.weights
    for held_out, rest in family.folds:
        covariance = _covariance(
            rest, observed.totals.sum(), duplication, fitted.proportion, fitted.concentration, fitted.shift
        )
        sums[held_out] = family.counts[held_out] @ _weights(rest, covariance)
    noise = Noise.measure(family.mean @ weights**2, sums, family.sizes, family.duplication)
    noise = replace(noise, common=noise.common + weights @ fitted.shift @ weights)
    low, high = linear.interval(
        observed, duplication, weights, noise, float(np.clip(sums.sum() / family.sizes.sum(), 0.1, 1))
    )
    return min(low, fitted.proportion), max(high, fitted.proportion)
