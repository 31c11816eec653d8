"""The paper's regularised MLE for a binary mixture. It shows that without a reference ε is not identifiable."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from wmprop.checks import number
from wmprop.estimation.estimators.base import Estimator
from wmprop.estimation.references import Reference
from wmprop.estimation.results import Estimate
from wmprop.estimation.stats.histograms import histogram
from wmprop.watermark.pivots import Pivots


@dataclass(frozen=True)
class Mle(Estimator):
    penalty: float = 0.01

    def __post_init__(self) -> None:
        number("penalty", self.penalty, 0, exclusive=True)

    def estimate(self, pivots: Pivots, reference: Reference | None) -> Estimate:
        if pivots.levels is None or len(pivots.levels) != 3:
            return Estimate.declined("mle needs a scheme with two outcomes, such as greenred")
        gamma, green = 1 - pivots.levels[1], histogram(pivots, np.array(pivots.levels)).shares[1]

        def loss(point: np.ndarray) -> float:
            chance = gamma + point[0] * (point[1] - gamma)
            fit = special.xlogy(green, chance) + special.xlogy(1 - green, 1 - chance)
            return float(self.penalty * (point @ point) - fit)

        bounds = [(0, 1), (gamma, 1 - 1e-9)]
        best = optimize.minimize(loss, [0.9, (1 + gamma) / 2], bounds=bounds, tol=1e-13, method="L-BFGS-B")
        x = optimize.brentq(lambda x: x**3 * np.sqrt(x * x + gamma) - max(green - gamma, 0), 0, 1)
        limit = min(float(x * np.sqrt(x * x + gamma)), 1.0)
        message = "the share is not identifiable here: this tends to a value that the penalty chooses"
        return Estimate(float(best.x[0]), None, "unidentified", message, details={"limit": limit})
