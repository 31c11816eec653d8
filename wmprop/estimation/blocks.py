"""A block is a short document, or a part of a long one with a margin of its neighbours' tokens."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wmprop.estimation import posteriors
from wmprop.estimation.hints import Hints
from wmprop.estimation.model import Model
from wmprop.estimation.posteriors import ByStrength, Counted, Posterior
from wmprop.estimation.stats.chain import Observed
from wmprop.estimation.stats.detection import Tally
from wmprop.estimation.stats.phrases import distinct
from wmprop.watermark.pivots import Pivots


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

    @cached_property
    def _screened(self) -> np.ndarray:
        return posteriors.weigh(self._observed, self.model.screen)

    @cached_property
    def log_evidence(self) -> float:
        """The log of a likelihood ratio against no watermark, whose mean is 1 if there is none."""
        log_weights = self._screened
        if (repeated := distinct(self.pivots) != self.pivots.flat_scored).any():
            ratios = np.where(repeated[:, None, None], np.float32(1), self._observed.ratios)
            log_weights = posteriors.weigh(self._observed._replace(ratios=ratios), self.model.screen)
        return float(np.logaddexp.reduce(log_weights))

    def tally(self, counted: np.ndarray) -> Tally:
        """`counted` marks positions of the core."""
        everywhere = np.zeros(len(self.pivots.flat), bool)
        everywhere[self.core] = counted
        return self.model.test.tally(self.pivots, self.hints.kinds, everywhere)

    def glance(self, sizes: np.ndarray) -> ByStrength:
        """Enough for a block that shows no watermark. `sizes` are those of the core's tokens, in characters."""
        return posteriors.by_strength(self._observed, self.model.screen, self._screened, self._counted(sizes))

    def examine(self, sizes: np.ndarray) -> tuple[ByStrength, Posterior]:
        given = self._observed, self.model.full, posteriors.weigh(self._observed, self.model.full), self._counted(sizes)
        posterior = posteriors.examine(*given)
        return posteriors.by_strength(*given)._replace(least=posterior.least()), posterior

    def _counted(self, sizes: np.ndarray) -> Counted:
        scored = self.pivots.flat_scored[self.core].astype(np.float32)
        return Counted(self.core.start, scored, sizes, self.pivots.context_width)
