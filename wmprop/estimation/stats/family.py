"""A family of pivot distributions: how watermarked text varies between documents and between references."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from scipy import special

from wmprop.estimation.stats.histograms import histogram
from wmprop.estimation.stats.significance import duplication
from wmprop.watermark.pivots import Pivots

# Finer towards 1, where the density of watermarked pivots climbs fast.
EDGES = np.array(
    [
        0,
        0.02,
        0.05,
        0.1,
        0.2,
        0.3,
        0.4,
        0.5,
        0.6,
        0.7,
        0.8,
        0.86,
        0.9,
        0.94,
        0.97,
        0.985,
        0.993,
        0.997,
        0.999,
        0.9998,
        1,
    ]
)
SEGMENT_TOKENS, FOLDS = 64, 5
MOST_CANDIDATES, MOST_SEGMENTS = 6, 4000
# Regimes start as these powers of the mean density, from nearly uniform to stronger than the mean.
REGIME_POWERS = np.array([0.1, 0.45, 0.75, 1.0, 1.2])
# Chances per token that a regime ends, and the part of the certain tokens that stand in phrases.
REGIME_END, PHRASE_END, PHRASE_PART = 1 / 70, 0.9, 0.28
BUILT_IN = Path(__file__).with_name("built_in_family.npz")


def edges_for(levels: tuple[float, ...] | None) -> np.ndarray:
    if levels is None:
        return EDGES
    steps = np.array(levels)
    return np.unique(steps[np.abs(steps[:, None] - EDGES).argmin(axis=0)].round(15).tolist() + [0, 1])  # noqa: RUF005


@dataclass(frozen=True, eq=False)
class Family:
    edges: np.ndarray
    segments: np.ndarray
    """Bin counts of short, consecutive stretches of watermarked text."""
    block: np.ndarray
    reference: np.ndarray
    """With `block`: where each segment comes from."""
    duplication: float = 1.0

    @classmethod
    def learn(cls, references: Sequence[Pivots], levels: tuple[float, ...] | None) -> "Family":
        edges = edges_for(levels)
        segments, blocks = zip(
            *(histogram(one, edges).segment_counts(SEGMENT_TOKENS) for one in references), strict=True
        )
        origins = np.repeat(np.arange(len(references)), list(map(len, blocks)))
        return cls(edges, np.concatenate(segments), np.concatenate(blocks), origins, max(map(duplication, references)))

    @cached_property
    def null(self) -> np.ndarray:
        return np.diff(self.edges)

    @cached_property
    def counts(self) -> np.ndarray:
        """By block and bin."""
        firsts = np.flatnonzero(np.diff(self.block, prepend=-1) | np.diff(self.reference, prepend=-1))
        return np.add.reduceat(self.segments, firsts)

    @cached_property
    def sizes(self) -> np.ndarray:
        return self.counts.sum(axis=1)

    @cached_property
    def mean(self) -> np.ndarray:
        totals = self.counts.sum(axis=0) + 0.1
        return totals / totals.sum()

    @cached_property
    def folds(self) -> list[tuple[np.ndarray, "Family"]]:
        """For cross-validation: which blocks are held out, and the family of the others."""
        blocks = np.arange(len(self.counts))
        masks = [blocks % FOLDS == fold for fold in range(FOLDS if len(blocks) >= FOLDS else 0)]
        return [
            (out, Family(self.edges, self.counts[~out], blocks[~out], 0 * blocks[~out], self.duplication))
            for out in masks
        ]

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
    def reference_means(self) -> np.ndarray:
        totals = np.add.reduceat(self.segments, np.flatnonzero(np.diff(self.reference, prepend=-1)))
        return totals / totals.sum(axis=1, keepdims=True)

    @cached_property
    def by_strength(self) -> np.ndarray:
        return np.argsort(self.reference_means @ np.log(self.mean / self.null + 1))

    @cached_property
    def between_references(self) -> np.ndarray:
        deviations = self.reference_means - self.mean
        # Text at a temperature between two references lies near their geometric mean, off the line that joins them.
        weaker, stronger = self.reference_means[self.by_strength[:-1]], self.reference_means[self.by_strength[1:]]
        middles = np.sqrt(weaker * stronger) + 1e-12
        bends = middles / middles.sum(axis=1, keepdims=True) - (weaker + stronger) / 2
        return (deviations.T @ deviations + 2 * bends.T @ bends) / max(len(deviations) - 1, 1)

    @cached_property
    def candidates(self) -> tuple[np.ndarray, np.ndarray]:
        """For `chain`: likelihood ratios by candidate, bin and regime, and the regimes' shares and ends.

        A candidate is a group of references of like strength. Between few references stand their blends.
        """
        order = self.by_strength
        groups = np.array_split(order, min(len(order), MOST_CANDIDATES))
        if len(order) <= 3:
            groups += [order[index : index + 2] for index in range(len(order) - 1)]
        fits = [_fit_regimes(self.segments[np.isin(self.reference, group)], self.null) for group in groups]
        return np.array([ratios for ratios, _ in fits], np.float32), np.array([shares for _, shares in fits])


def _fit_regimes(segments: np.ndarray, null: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A mixture of multinomials by EM. Pseudo-counts keep a rare regime near where it started."""
    segments = segments[:: len(segments) // MOST_SEGMENTS + 1]
    start = null * ((segments.sum(axis=0) + 0.1) / null) ** REGIME_POWERS[:, None]
    regimes = start = start / start.sum(axis=1, keepdims=True)
    shares = np.full(len(start), 1 / len(start))
    for _ in range(30):
        belonging = special.softmax(segments @ np.log(regimes).T + np.log(shares), axis=1)
        regimes = belonging.T @ segments + SEGMENT_TOKENS * start
        regimes /= regimes.sum(axis=1, keepdims=True)
        shares = (belonging.sum(axis=0) + 0.2) / (len(segments) + 0.2 * len(start))
    # Names and set phrases are runs of certain tokens, too short to show in a segment's counts. They get a regime of
    # their own, with uniform pivots, whose mass comes out of the others.
    ratios = regimes / null
    phrases = PHRASE_PART * min(shares @ regimes[:, :3].sum(axis=1) / null[:3].sum() if len(null) > 3 else 0.1, 1)
    ratios = np.maximum(ratios - phrases, ratios / 4)
    ratios = np.vstack([ratios / (ratios @ null)[:, None], np.ones(len(null))])
    return ratios.T, np.array([[*shares * (1 - phrases), phrases], [*[REGIME_END] * len(shares), PHRASE_END]])


@cache
def _built_in(method: str) -> Family | None:
    with np.load(BUILT_IN, allow_pickle=False) as stored:
        if method not in stored:
            return None
        table = stored[method].astype(np.int64)
        return Family(stored["edges"], table[:, 2:].astype(float), table[:, 0], table[:, 1])


def built_in(pivots: Pivots) -> Family | None:
    """The family that `scripts/make_family.py` measured for these pivots' scheme. Plain arrays count as Gumbel."""
    return _built_in((pivots.settings or {}).get("method", "gumbel")) if pivots.levels is None else None
