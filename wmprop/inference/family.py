"""A family of pivot distributions: how watermarked text varies between documents and between references."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from wmprop.inference.histograms import histogram
from wmprop.inference.significance import duplication
from wmprop.pivots import Pivots

# Finer towards 1, where the density of watermarked pivots climbs fast.
EDGES = np.array(
    [0, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.86, 0.9, 0.94, 0.97, 0.985, 0.993, 0.997, 0.999, 0.9998, 1]
)
# Documents are ranked by the strength of their watermark and cut here. The outer groups are small, to keep the tails.
GROUP_CUTS = np.array([0, 0.02, 0.07, 0.18, 0.36, 0.58, 0.78, 0.92, 0.98, 1])
BUILT_IN = Path(__file__).with_name("built_in_family.json")


def edges_for(levels: tuple[float, ...] | None) -> np.ndarray:
    if levels is None:
        return EDGES
    steps = np.array(levels)
    return np.unique(steps[np.abs(steps[:, None] - EDGES).argmin(axis=0)].round(15).tolist() + [0, 1])  # noqa: RUF005


@dataclass(frozen=True, eq=False)
class Family:
    edges: np.ndarray
    references: Sequence[np.ndarray]
    """For each reference, the bin counts of each of its blocks."""
    duplication: float = 1.0

    @classmethod
    def learn(cls, references: Sequence[Pivots], levels: tuple[float, ...] | None) -> "Family":
        edges = edges_for(levels)
        counts = [histogram(reference, edges).block_counts for reference in references]
        return cls(edges, counts, max(map(duplication, references)))

    @cached_property
    def null(self) -> np.ndarray:
        return np.diff(self.edges)

    @cached_property
    def counts(self) -> np.ndarray:
        return np.concatenate(self.references)

    @cached_property
    def sizes(self) -> np.ndarray:
        return self.counts.sum(axis=1)

    @cached_property
    def mean(self) -> np.ndarray:
        totals = self.counts.sum(axis=0) + 0.1
        return totals / totals.sum()

    @cached_property
    def between_documents(self) -> np.ndarray:
        """The covariance of documents' distributions, in the directions where it stands out from counting noise."""
        scale, blocks = np.sqrt(self.mean), len(self.counts)
        deviations = (self.counts - self.sizes[:, None] * self.mean) / (np.sqrt(self.sizes)[:, None] * scale)
        variances, directions = np.linalg.eigh(deviations.T @ deviations / max(blocks - 1, 1))
        clear = variances > (1 + np.sqrt(len(scale) / blocks)) ** 2
        directions = directions[:, clear] * scale[:, None]
        return (directions * (variances[clear] - 1) / self.sizes.mean()) @ directions.T

    @cached_property
    def between_references(self) -> np.ndarray:
        deviations = np.array([counts.sum(axis=0) / counts.sum() - self.mean for counts in self.references])
        return deviations.T @ deviations / max(len(deviations) - 1, 1)

    @cached_property
    def members(self) -> tuple[np.ndarray, np.ndarray]:
        """Likelihood ratios (bin, member) from the weakest documents to the strongest, and each member's prior."""
        weights = np.log(self.mean / self.null + 1)
        strengths = self.counts @ weights / self.sizes
        order = np.argsort(strengths)
        ends = np.cumsum(self.sizes[order]) / self.sizes.sum()
        starts = np.concatenate([[0], ends[:-1]])
        overlaps = (np.minimum(ends, GROUP_CUTS[1:, None]) - np.maximum(starts, GROUP_CUTS[:-1, None])).clip(0)
        prior = np.diff(GROUP_CUTS)
        groups = overlaps @ (self.counts / self.sizes[:, None])[order] / prior[:, None]
        # Ranking by a noisy strength spreads the groups too far; draw them in to the documents' real spread.
        scatter = np.average((strengths - self.mean @ weights) ** 2, weights=self.sizes)
        noise = (self.mean @ weights**2 - (self.mean @ weights) ** 2) / self.sizes.mean()
        reliability = max(1 - noise / max(scatter, 1e-12), 0.1)
        tokens = prior * self.sizes.sum()
        groups = self.mean + (np.sqrt(reliability) * tokens / (tokens + 20))[:, None] * (groups - self.mean)
        return np.ascontiguousarray((groups / self.null).T), prior


@cache
def _stored() -> dict[str, Any]:
    return json.loads(BUILT_IN.read_bytes())


@cache
def _built_in(method: str) -> Family:
    return Family(np.array(_stored()["edges"]), [np.array(counts, float) for counts in _stored()["counts"][method]])


def built_in(pivots: Pivots) -> Family | None:
    """The family that `scripts/make_family.py` measured for these pivots' scheme. Plain arrays count as Gumbel."""
    method = (pivots.settings or {}).get("method", "gumbel")
    return _built_in(method) if pivots.levels is None and method in _stored()["counts"] else None
