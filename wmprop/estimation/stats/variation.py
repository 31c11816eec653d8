"""A reference's histograms: how watermarked text varies between its documents, and between several references."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wmprop.estimation.stats import linear, mixture
from wmprop.estimation.stats.histograms import histogram
from wmprop.estimation.stats.mixture import Counts, Watermarked
from wmprop.estimation.stats.phrases import duplication
from wmprop.watermark.pivots import Pivots


@dataclass(frozen=True, eq=False)
class Variation:
    parts: list[np.ndarray]
    """For each reference: (blocks, bins), the counts."""
    null: np.ndarray
    duplication: float

    @classmethod
    def of(cls, references: Sequence[Pivots], edges: np.ndarray) -> "Variation":
        parts = [histogram(one, edges).block_counts() for one in references]
        return cls(parts, np.diff(edges), max(map(duplication, references)))

    @cached_property
    def watermarked(self) -> Watermarked:
        """The one distribution that the references give together."""
        counts = np.concatenate(self.parts)
        sizes, totals = counts.sum(axis=1), counts.sum(axis=0) + 0.1
        mean = totals / totals.sum()
        between = _between_documents(counts, mean)
        own_noise = np.diag(mean * self.duplication / sizes.sum()) + linear.concentration(sizes) * between
        own_noise += linear.unseen_variance(len(counts)) * np.outer(mean - self.null, mean - self.null)
        return Watermarked(mean[None], (own_noise + self._between_references(mean))[None], between[None])

    def _between_references(self, mean: np.ndarray) -> np.ndarray:
        means = np.array([part.sum(axis=0) / part.sum() for part in self.parts])
        means = means[np.argsort(means @ np.log(mean / self.null + 1))]
        # Text at a temperature between two references lies near their geometric mean, off the line that joins them.
        middles = np.sqrt(means[:-1] * means[1:]) + 1e-12
        bends = middles / middles.sum(axis=1, keepdims=True) - (means[:-1] + means[1:]) / 2
        return ((means - mean).T @ (means - mean) + 2 * bends.T @ bends) / max(len(means) - 1, 1)

    def fit_p_value(self, counts: Counts) -> float:
        """Small where no share of the reference explains the counts."""
        shares = np.linspace(0, 1, 2 + int(4 * np.sqrt(counts.totals.sum())))
        return float(mixture.fit(counts, self.watermarked, shares).p_values[0])


def _between_documents(counts: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """The covariance of documents' distributions, in the directions where it stands out from counting noise."""
    scale, sizes = np.sqrt(mean), counts.sum(axis=1, keepdims=True)
    deviations = (counts - sizes * mean) / (np.sqrt(sizes) * scale)
    variances, directions = np.linalg.eigh(deviations.T @ deviations / max(len(counts) - 1, 1))
    clear = variances > (1 + np.sqrt(len(scale) / len(counts))) ** 2  # Marchenko and Pastur's edge
    directions = directions[:, clear] * scale[:, None]
    return (directions * (variances[clear] - 1) / sizes.mean()) @ directions.T
