"""IND: (delta - F(delta)) / (delta - F_P(delta)), which corrects INI with a reference."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from wmprop.estimators.base import Estimate
from wmprop.estimators.ini import Ini
from wmprop.inference import linear
from wmprop.inference.histograms import histogram
from wmprop.inference.weighted import weighted_estimate
from wmprop.pivots import Pivots
from wmprop.references import Reference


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
