"""A block is a short document, or a part of a long one with a margin of its neighbours' tokens."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from wmprop.estimation import posteriors
from wmprop.estimation.hints import Hints
from wmprop.estimation.model import Model
from wmprop.estimation.posteriors import ByStrength, Counted, Posterior
from wmprop.estimation.stats.chain import Observed
from wmprop.estimation.stats.detection import Outcomes, Tally, either
from wmprop.watermark.pivots import Pivots


class Screening(NamedTuple):
    """The cheap look that every block gets. It is small, so a long document keeps it for all of them."""

    outcomes: Outcomes
    """Of the core's scored positions."""
    counted: np.ndarray | slice
    """Those of them that are independent."""
    log_weights: np.ndarray
    """Of the hypotheses of `Model.screen`."""
    log_evidence: float
    """The log of a likelihood ratio against no watermark, whose mean is 1 if there is none."""

    def tally(self) -> Tally:
        return self.outcomes.tally(self.counted)

    def log_p_value(self) -> float:
        return either(self.tally().log_p_value(), self.log_evidence)


@dataclass(frozen=True, eq=False)
class Block:
    model: Model
    pivots: Pivots
    hints: Hints
    core: slice
    """The positions that are not margin."""

    @cached_property
    def _observed(self) -> Observed:
        return self.model.observe(self.pivots, self.hints)

    def screen(self, independent: np.ndarray | None) -> Screening:
        """`independent` marks positions, where not all scored ones are."""
        scored, own = self.pivots.flat_scored, np.zeros(len(self.pivots.flat), bool)
        own[self.core] = scored[self.core]
        log_weights = valid = posteriors.weigh(self._observed, self.model.screen)
        if independent is not None and (repeated := independent != scored).any():
            ratios = np.where(repeated[:, None, None], np.float32(1), self._observed.ratios)
            valid = posteriors.weigh(self._observed._replace(ratios=ratios), self.model.screen)
        outcomes = self.model.test.outcomes(self.pivots, self.hints.kinds, own)
        counted = slice(None) if independent is None else independent[own]
        return Screening(outcomes, counted, log_weights, float(np.logaddexp.reduce(valid)))

    def glance(self, screening: Screening, sizes: np.ndarray) -> ByStrength:
        """Enough for a block that shows no watermark. `sizes` are those of the core's tokens, in characters."""
        return posteriors.by_strength(self._observed, self.model.screen, screening.log_weights, self._counted(sizes))

    def examine(self, sizes: np.ndarray) -> tuple[ByStrength, Posterior]:
        full, for_totals, counted = self.model.full, self.model.for_totals, self._counted(sizes)
        log_weights = posteriors.weigh(self._observed, full)
        posterior = posteriors.examine(self._observed, full, log_weights, counted)
        log_weights += for_totals.log_chances - full.log_chances
        by_strength = posteriors.by_strength(self._observed, for_totals, log_weights, counted)
        return by_strength._replace(least=posterior.least()), posterior

    def _counted(self, sizes: np.ndarray) -> Counted:
        scored = self.pivots.flat_scored[self.core].astype(np.float32)
        return Counted(self.core.start, scored, sizes, self.pivots.context_width)
