"""What an estimator takes and gives. Its dataclass fields are its options."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal

import numpy as np

from wmprop.pivots import Pivots
from wmprop.references import Reference

Status = Literal["ok", "lower_bound", "poor_fit", "unidentified", "declined"]


@dataclass(frozen=True, eq=False)
class Estimate:
    proportion: float
    """The watermarked share of the scored positions; NaN if declined."""
    interval: tuple[float, float] | None = None
    """95%, where the estimator has one."""
    status: Status = "ok"
    message: str = ""
    """The reason for any status but "ok"."""
    p_value: float = float("nan")
    """For "no watermark at all"."""
    scored_tokens: int = 0
    fit_p_value: float | None = None
    """Small where the reference cannot explain the pivots."""
    probabilities: list[np.ndarray] | None = field(default=None, repr=False)
    """Per document and token, the probability of being watermarked."""
    details: dict[str, float] = field(default_factory=dict)

    @classmethod
    def declined(cls, reason: str) -> "Estimate":
        return cls(float("nan"), None, "declined", reason)


@dataclass(frozen=True)
class Estimator(ABC):
    needs_reference: ClassVar[bool] = False
    uses_reference: ClassVar[bool] = False
    needs_replay: ClassVar[bool] = False

    @abstractmethod
    def estimate(self, pivots: Pivots, reference: Reference | None) -> Estimate:
        """Called with at least one scored position. A `p_value` given here is combined with the common test."""

    def paper_choices(self, pivots: Pivots) -> Sequence["Estimator"]:
        """The settings among which the paper picked the one with the least true error."""
        return ()
