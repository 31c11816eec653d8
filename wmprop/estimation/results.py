"""What every estimator gives."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

# The last three are given to texts only.
Status = Literal[
    "ok", "lower_bound", "poor_fit", "unidentified", "declined", "not_found", "too_short", "too_predictable"
]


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
    passage_share: float | None = None
    """The share of the text that lies in watermarked passages: of its characters or, of bare pivots, its positions."""
    passage_interval: tuple[float, float] | None = None
    details: dict[str, float] = field(default_factory=dict)
    in_passage: list[np.ndarray] | None = field(default=None, repr=False)
    """Like `probabilities`, of lying in a watermarked passage, where a token may also have lost its mark."""

    @classmethod
    def declined(cls, reason: str) -> "Estimate":
        return cls(float("nan"), None, "declined", reason)
