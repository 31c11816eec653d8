"""What an estimator takes. Its dataclass fields are its options."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from wmprop.estimation.references import Reference
from wmprop.estimation.results import Estimate
from wmprop.watermark.pivots import Pivots


class Estimator(ABC):
    needs_reference: ClassVar[bool] = False
    """Whether it cannot do without a reference."""
    uses_reference: ClassVar[bool] = False
    """Whether it takes one where there is one. With neither flag, a sweep gives it none."""
    needs_replay: ClassVar[bool] = False
    """Whether it reads `pivots.replayed`."""

    @abstractmethod
    def estimate(self, pivots: Pivots, reference: Reference | None) -> Estimate:
        """Called with at least one scored position. Where it gives no `p_value`, the common test does."""

    def paper_choices(self, pivots: Pivots) -> Sequence["Estimator"]:
        """The settings among which the paper picked the one with the least true error."""
        return ()
