"""OPT: the paper's minimax-optimal estimator, with weights (1 - g) / (1 - ε + ε g) from a histogram g."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import optimize

from wmprop.checks import choice, integer
from wmprop.estimation.constants import PIVOTS_PER_BIN
from wmprop.estimation.estimators.base import Estimator
from wmprop.estimation.references import Reference
from wmprop.estimation.results import Estimate
from wmprop.estimation.stats import linear
from wmprop.estimation.stats.histograms import edges_for, histogram
from wmprop.estimation.stats.weighted import weighted_estimate
from wmprop.watermark.pivots import Pivots

PAPER_BINS = 500
PSEUDO_COUNT = 1e-6
TOLERANCE = 1e-9


def _weights(density: np.ndarray, share: float) -> np.ndarray:
    return (1 - density) / (1 - share + share * density)


def _find_root(observed: np.ndarray, null: np.ndarray, density: np.ndarray) -> float:
    """Of the mixture's likelihood equation."""
    if observed @ _weights(density, 0) >= 0:
        return 0.0
    if observed @ _weights(density, 1) <= 0:
        return 1.0
    return optimize.brentq(lambda share: observed @ _weights(density, share), 0, 1, xtol=TOLERANCE)


def _iterate(observed: np.ndarray, null: np.ndarray, density: np.ndarray) -> float:
    share = 0.5
    for _ in range(200):
        weights = linear.normalise(_weights(density, min(share, 1 - 1e-6)), null, null * density)
        previous, share = share, min(max(float(observed @ weights), 0.0), 1.0)
        if abs(share - previous) < TOLERANCE:
            break
    return share


SOLVERS = {"root": _find_root, "iterate": _iterate}


@dataclass(frozen=True)
class Opt(Estimator):
    bins: int | None = None
    """None: the paper's 500, or fewer if the reference has under 70,000 pivots."""
    solver: str = "root"
    needs_reference: ClassVar[bool] = True
    uses_reference: ClassVar[bool] = True

    def __post_init__(self) -> None:
        choice("solver", self.solver, SOLVERS)
        if self.bins is not None:
            integer("bins", self.bins, 2, 100_000)

    def _density(self, pivots: Pivots, reference: Reference) -> tuple[np.ndarray, np.ndarray]:
        count = reference.pooled.scored_tokens
        if self.bins is None and (levels := pivots.levels or reference.pooled.levels):
            edges = edges_for(levels)
        else:
            edges = np.linspace(0, 1, int(self.bins or np.clip(count // PIVOTS_PER_BIN, 5, PAPER_BINS)) + 1)
        totals = histogram(reference.pooled, edges).totals + PSEUDO_COUNT
        return edges, totals / totals.sum() / np.diff(edges)

    def point(self, pivots: Pivots, reference: Reference) -> float:
        edges, density = self._density(pivots, reference)
        return SOLVERS[self.solver](histogram(pivots, edges).shares, np.diff(edges), density)

    def estimate(self, pivots: Pivots, reference: Reference | None) -> Estimate:
        assert reference is not None
        proportion, (edges, density) = self.point(pivots, reference), self._density(pivots, reference)
        null, count = np.diff(edges), reference.pooled.scored_tokens
        watermarked, share = null * density, min(max(proportion, 0.02), 0.98)  # at the ends the weights explode
        raw = _weights(density, share)
        # The reference flatters weights that were fitted to it; leaving each pivot out shows by how much.
        left_out = _weights((density - 1 / (count * null)).clip(0), share)
        gain = max(float((watermarked @ left_out - null @ raw) / ((watermarked - null) @ raw)), 0.01)
        return weighted_estimate(proportion, linear.normalise(raw, null, watermarked), edges, pivots, reference, gain)


def minimax_deviation(reference: Reference, share: float, count: int) -> float:
    """The least standard deviation that any estimator of ε can have on `count` independent pivots."""
    edges, density = Opt()._density(reference.pooled, reference)
    return float((count * np.diff(edges) @ ((1 - density) * _weights(density, share))) ** -0.5)
