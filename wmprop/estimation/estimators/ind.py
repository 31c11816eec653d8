"""IND: (delta - F(delta)) / (delta - F_P(delta)), which corrects INI with a reference."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from wmprop.estimation.estimators.ini import Ini
from wmprop.estimation.references import Reference
from wmprop.estimation.results import Estimate
from wmprop.estimation.stats import linear
from wmprop.estimation.stats.histograms import histogram
from wmprop.estimation.stats.weighted import weighted_estimate
from wmprop.watermark.pivots import Pivots


@dataclass(frozen=True)
class Ind(Ini):
    needs_reference: ClassVar[bool] = True
    uses_reference: ClassVar[bool] = True

    def estimate(self, pivots: Pivots, reference: Reference | None) -> Estimate:
        assert reference is not None
        observed, learned = histogram(pivots, self.edges), histogram(reference.pooled, self.edges)
        if learned.shares[0] >= self.delta:
            return Estimate.declined(f"the reference shows no watermark below delta={self.delta}; raise delta")
        weights = linear.normalise(np.array([0.0, 1.0]), learned.null, learned.shares)
        return weighted_estimate(float(weights @ observed.shares), weights, self.edges, pivots, reference)
