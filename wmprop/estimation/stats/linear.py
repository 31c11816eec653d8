"""Intervals for an estimate that is the mean of one weight per pivot.

Weights have mean 0 on unwatermarked pivots and 1 on the reference. The variance allows for the pivots' own noise, for
documents that differ in entropy, for shared phrases, and for all three in the reference. It is the variance around the
share that this text really has, so how the watermarked tokens fell among the documents is no part of it.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from wmprop.estimation.constants import FEWEST_DOCUMENTS, UNSEEN_DOCUMENTS
from wmprop.estimation.stats.histograms import Histogram

Z = 1.959964


def normalise(weights: np.ndarray, null: np.ndarray, watermarked: np.ndarray) -> np.ndarray:
    return (weights - null @ weights) / ((watermarked - null) @ weights)


@dataclass(frozen=True)
class Noise:
    """The variances of the weights on watermarked text."""

    within: float
    """Of one pivot, around its document's mean."""
    between: float
    """Of a document's mean."""
    common: float
    """Of the error that all documents share."""

    @classmethod
    def measure(cls, mean_square: float, sums: np.ndarray, sizes: np.ndarray, duplication: float) -> "Noise":
        """By one-way analysis of variance over the reference's blocks."""
        count, blocks = sizes.sum(), len(sizes)
        within = max(mean_square - (sums**2 / sizes).sum() / count, 0) * count / max(count - blocks, 1)
        between = 0.0
        if blocks > 1:
            scatter = (sizes * (sums / sizes - sums.sum() / count) ** 2).sum()
            between = max(scatter - (blocks - 1) * within, 0) / (count - (sizes**2).sum() / count)
            between *= (special.stdtrit(max(blocks - 1, 3), 0.975) / Z) ** 2  # it is itself estimated
        common = within * duplication / count + between * concentration(sizes) + unseen_variance(blocks)
        return cls(within, between, common)


def unseen_variance(blocks: int) -> float:
    """Of a reference's strength, relative to it, from the kinds of document that it happens to lack."""
    return (UNSEEN_DOCUMENTS / max(blocks, FEWEST_DOCUMENTS)) ** 2


def concentration(amounts: np.ndarray) -> float:
    """One over the effective number of blocks."""
    return float((amounts**2).sum() / amounts.sum() ** 2) if amounts.sum() > 0 else 1.0


def interval(
    observed: Histogram, duplication: float, weights: np.ndarray, noise: Noise, gain: float = 1.0
) -> tuple[float, float]:
    """The shares under which the observed mean is within Z deviations. `gain` is the weights' true mean at share 1."""
    sums, sizes = observed.block_sums(weights)
    mean = float(np.clip(sums.sum() / sizes.sum(), 0, gain))
    per_pivot = Z**2 * duplication / sizes.sum()
    null = float(observed.null @ weights**2)
    # (mean - gain * share)^2 <= Z^2 * variance(share) is a quadratic in the share.
    a = gain**2 - Z**2 * (noise.between * concentration(sums.clip(0, sizes)) + noise.common)
    b = 2 * gain * mean + per_pivot * (noise.within - null)
    c = mean**2 - per_pivot * null
    root = np.sqrt(max(b * b - 4 * a * c, 0))
    low = 2 * c / (b + root) if c > 0 else 0.0
    high = (b + root) / (2 * a) if a > 0 else 1.0
    return float(np.clip(low, 0, 1)), float(np.clip(high, 0, 1))
