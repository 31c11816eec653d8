"""How well a histogram of pivots fits each share of each of several distributions, none of them known exactly.

This is generalised least squares. With counting noise as the only covariance it is OPT; with a distribution's own
uncertainty it is blind to the ways in which watermarked text is known to vary.
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from scipy import special

from wmprop.generation.kernels.floats import FAST


class Watermarked(NamedTuple):
    """Distributions of watermarked pivots over bins."""

    chances: np.ndarray
    """(distributions, bins)."""
    common: np.ndarray
    between: np.ndarray
    """With `common`, (distributions, bins, bins): the covariance of a whole corpus's chances, and of one document's."""

    @classmethod
    def join(cls, parts: list["Watermarked"]) -> "Watermarked":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Counts(NamedTuple):
    totals: np.ndarray
    null: np.ndarray
    duplication: float
    concentration: float
    """One over the effective number of documents that the watermarked tokens come from."""


class Fit(NamedTuple):
    log_likelihoods: np.ndarray
    """(distributions, shares)."""
    p_values: np.ndarray
    """(distributions,): small where no share explains the histogram."""


def fit(counts: Counts, watermarked: Watermarked, shares: np.ndarray) -> Fit:
    count = counts.totals.sum()
    excess, signals = counts.totals / count - counts.null, watermarked.chances - counts.null
    covariances = watermarked.common + counts.concentration * watermarked.between
    expected = counts.null + excess / 2
    for _ in range(2):  # the counting noise depends on the fit
        # A floor of one count keeps nearly empty bins from dominating.
        noise = np.sqrt((expected + 1 / count) * counts.duplication / count)
        variances, directions = np.linalg.eigh(covariances / np.outer(noise, noise))
        variances, seen = variances.clip(0), (excess / noise) @ directions
        misfits = _misfits(seen, np.einsum("db,dbe->de", signals / noise, directions), variances, shares)
        # Taken at each one's best share. If it varied with the share, a reference's noise would pull that down.
        best = shares[misfits.argmin(axis=1)]
        log_likelihoods = -(misfits + np.log1p(best[:, None] ** 2 * variances).sum(axis=1, keepdims=True)) / 2
        winner = log_likelihoods.max(axis=1).argmax()
        expected = counts.null + best[winner] * signals[winner]
    return Fit(log_likelihoods, special.chdtrc(max(len(excess) - 2, 1), misfits.min(axis=1)))


@njit(cache=True, nogil=True, fastmath=FAST, error_model="numpy")
def _misfits(seen: np.ndarray, signals: np.ndarray, variances: np.ndarray, shares: np.ndarray) -> np.ndarray:
    misfits = np.zeros((len(seen), len(shares)))
    for row in range(len(seen)):
        own = misfits[row]
        for direction in range(seen.shape[1]):
            value, signal, variance = seen[row, direction], signals[row, direction], variances[row, direction]
            for index in range(len(shares)):
                own[index] += (value - shares[index] * signal) ** 2 / (1 + shares[index] ** 2 * variance)
    return misfits
