"""The posterior of one block's watermarked share, under a two-state Markov chain of watermarked and other tokens.

It averages over the members of a family of likelihood ratios and over layouts: none, all, independent mixing, or spans.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit
from scipy import special

from wmprop.kernels.floats import FAST

f32 = np.float32
MOST_HYPOTHESES = 96


def _layouts() -> np.ndarray:
    """Rows of: long-run share, chance per token that the state is drawn anew, and prior."""
    layouts = [(0.0, 1.0, 0.08), (1.0, 1.0, 0.08)]
    layouts += [(share, 1.0, 0.34 / 39) for share in np.arange(1, 40) / 40]
    for renewal, prior in ((0.004, 0.15), (0.012, 0.15), (0.035, 0.08), (0.1, 0.04), (0.25, 0.08)):
        layouts += [(share, renewal, prior / 10) for share in np.arange(0.05, 1, 0.1)]
    return np.array(layouts).T


SHARES, RENEWALS, LAYOUT_PRIOR = _layouts()


@njit(cache=True, nogil=True, fastmath=FAST, error_model="numpy")
def _log_likelihoods(ratios: np.ndarray, shares: np.ndarray, renewals: np.ndarray) -> np.ndarray:
    count, members = ratios.shape
    result = np.zeros((members, len(shares)))
    drift, keep = shares * renewals, 1 - renewals
    for member in range(members):
        state, product, logs = shares.copy(), np.ones(len(shares)), result[member]
        for position in range(count):
            ratio = np.float64(ratios[position, member])
            for layout in range(len(shares)):
                on = state[layout] * ratio
                total = on + (1 - state[layout])
                product[layout] *= total
                state[layout] = drift[layout] + keep[layout] * on / total
            if position % 32 == 31 or position == count - 1:
                for layout in range(len(shares)):
                    logs[layout] += np.log(product[layout])
                    product[layout] = 1
    return result


@njit(cache=True, nogil=True, fastmath=FAST, error_model="numpy")
def _smooth(
    ratios: np.ndarray, scored: np.ndarray, shares: np.ndarray, renewals: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each position's probability, and per hypothesis the mean and variance of the number of watermarked positions."""
    count, size = ratios.shape
    filtered, state = np.empty((count, size)), shares.copy()
    drift, keep = shares * renewals, 1 - renewals
    for position in range(count):
        for h in range(size):
            on = state[h] * ratios[position, h]
            filtered[position, h] = on / (on + (1 - state[h]))
            state[h] = drift[h] + keep[h] * filtered[position, h]
    probabilities, means, variances = np.empty(count), np.zeros(size), np.zeros(size)
    # Read backwards the posterior is a Markov chain too: P(on | next) = base + slope * next.
    later, carried = state, np.zeros(size)
    for position in range(count - 1, -1, -1):
        counted, probability = float(scored[position]), 0.0
        for h in range(size):
            now = filtered[position, h]
            predicted = drift[h] + keep[h] * now
            base = now * (1 - drift[h] - keep[h]) / (1 - predicted + 1e-300)
            slope = now * keep[h] * (1 - now) / (predicted * (1 - predicted) + 1e-300)
            on = (base if predicted < 1 else now) + slope * later[h]
            covariance = slope * carried[h]
            means[h] += counted * on
            variances[h] += counted * (on * (1 - on) + 2 * covariance)
            later[h], carried[h] = on, covariance + counted * on * (1 - on)
            probability += weights[h] * on
        probabilities[position] = probability
    return probabilities, means, variances


@dataclass(frozen=True)
class Posterior:
    median: float
    interval: tuple[float, float]
    mean: float
    deviation: float
    probabilities: np.ndarray
    log_evidence: float
    """Of the text under the whole prior, against no watermark."""
    mixed: float
    """The probability that the tokens are mixed finely, not in spans."""


def log_joint(ratios: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """By member and layout. `ratios` is (position, member), from 1e-8 to 1e8, and 1 at unscored positions."""
    return _log_likelihoods(ratios, SHARES, RENEWALS) + np.log(prior)[:, None] + np.log(LAYOUT_PRIOR)


def posterior(ratios: np.ndarray, scored: np.ndarray, joint: np.ndarray) -> Posterior:
    weights = np.exp(joint - joint.max()).ravel()
    log_evidence = float(joint.max() + np.log(weights.sum()))
    # Systematic resampling keeps a fair, small set of hypotheses.
    picks = np.searchsorted(np.cumsum(weights) / weights.sum(), (np.arange(2 * MOST_HYPOTHESES) + 0.5) / (2 * MOST_HYPOTHESES))
    kept, copies = np.unique(picks, return_counts=True)
    weights, (members, layouts) = copies / copies.sum(), np.divmod(kept, len(SHARES))
    probabilities, means, variances = _smooth(ratios.take(members, axis=1), scored, SHARES[layouts], RENEWALS[layouts], weights)
    count = max(int(scored.sum()), 1)
    means, deviations = means / count, np.sqrt(variances.clip(1e-12)) / count
    low, median, high = _quantiles(weights, means, deviations)
    mean = float(weights @ means)
    deviation = float(np.sqrt(weights @ (deviations**2 + (means - mean) ** 2)))
    mixed = float(weights @ ((RENEWALS[layouts] >= 0.1) & (SHARES[layouts] % 1 > 0)))
    return Posterior(median, (low, high), mean, deviation, probabilities.clip(0, 1), log_evidence, mixed)


def _quantiles(weights: np.ndarray, means: np.ndarray, deviations: np.ndarray) -> list[float]:
    """The 2.5%, 50% and 97.5% points of a mixture of normals, by bisection within [0, 1]."""
    levels, points, step = np.array([0.025, 0.5, 0.975]), np.full(3, 0.5), 0.25
    for _ in range(14):
        points += np.where(special.ndtr((points[:, None] - means) / deviations) @ weights < levels, step, -step)
        step /= 2
    return points.round(4).tolist()
