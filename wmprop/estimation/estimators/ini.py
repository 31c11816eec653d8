"""INI: 1 - F(delta) / delta. It needs no reference, and is low by the watermarked pivots that fall below delta."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from wmprop.checks import number
from wmprop.estimation.estimators.base import Estimator
from wmprop.estimation.references import Reference
from wmprop.estimation.results import Estimate
from wmprop.estimation.stats.histograms import histogram
from wmprop.estimation.stats.phrases import duplication
from wmprop.watermark.pivots import Pivots


@dataclass(frozen=True)
class Ini(Estimator):
    delta: float = 0.1

    def __post_init__(self) -> None:
        number("delta", self.delta, 0, 1, exclusive=True)

    @property
    def edges(self) -> np.ndarray:
        return np.array([0, self.delta, 1])

    def estimate(self, pivots: Pivots, reference: Reference | None) -> Estimate:
        return self.from_counts(*histogram(pivots, self.edges).totals / duplication(pivots))

    def from_counts(self, below: float, above: float) -> Estimate:
        most = special.betaincinv(below + 1, above, 0.95) if above else 1.0  # Clopper-Pearson, one-sided
        proportion, low = (max(1 - float(share) / self.delta, 0.0) for share in (below / (below + above), most))
        return Estimate(proportion, (low, 1.0), "lower_bound", "without a reference this is only a lower bound")

    def paper_choices(self, pivots: Pivots) -> list[Estimator]:
        return [replace(self, delta=delta) for delta in (0.1, 0.01, 0.001)]
