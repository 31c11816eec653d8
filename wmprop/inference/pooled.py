"""Fits the share to a text's whole histogram by generalised least squares, and checks the fit.

With counting noise as the only covariance this is OPT. Adding the covariance within the family makes the weights blind
to the ways in which watermarked text is known to vary, which amounts to fitting the share together with a blend.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from wmprop.inference import linear
from wmprop.inference.family import Family
from wmprop.inference.histograms import Histogram
from wmprop.inference.linear import Noise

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


def fit(observed: Histogram, duplication: float, family: Family, shift: np.ndarray) -> Fit:
    count, signal = observed.totals.sum(), family.mean - family.null
    excess = observed.shares - family.null
    share, weights = 0.5, linear.normalise(signal / (family.mean + family.null), family.null, family.mean)
    sums, sizes = observed.block_sums(weights)
    documents = linear.concentration(sums.clip(0, sizes)) + linear.concentration(family.sizes)
    uncertainty = np.diag(family.mean * family.duplication / family.sizes.sum()) + documents * family.between_documents
    for _ in range(4):
        # A floor of one count keeps nearly empty bins from dominating.
        counting = (family.null + share * signal + 1 / count) * duplication / count
        covariance = np.diag(counting) + share**2 * (uncertainty + shift)
        weights = linear.normalise(np.linalg.solve(covariance, signal), family.null, family.mean)
        unclipped = float(weights @ excess)
        share = min(max(unclipped, 0.0), 1.0)
    residual = excess - max(unclipped, 0.0) * signal if unclipped <= 1 else excess - signal
    misfit = float(residual @ np.linalg.solve(covariance, residual))
    log_likelihood = -(misfit + np.linalg.slogdet(covariance)[1]) / 2
    return Fit(share, weights, shift, log_likelihood, float(special.chdtrc(max(len(signal) - 2, 1), misfit)))


def interval(observed: Histogram, duplication: float, family: Family, fitted: Fit) -> tuple[float, float]:
    weights = fitted.weights
    noise = Noise.measure(family.mean @ weights**2, family.counts @ weights, family.sizes, family.duplication)
    return linear.interval(observed, duplication, weights, replace(noise, common=noise.common + weights @ fitted.shift @ weights))
