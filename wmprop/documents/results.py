"""What is said of a document, or of several together."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class TextEstimate:
    proportion: float
    interval: tuple[float, float]
    p_value: float
    scored_tokens: int
    status: str
    """"ok", "not_found", "too_short", "lower_bound" or "poor_fit"."""
    message: str
    spans: list[tuple[int, int]] = field(default_factory=list)
    """Start and end, in characters of the text as it was given."""
    token_starts: np.ndarray = field(default_factory=lambda: np.empty(0, int), repr=False)
    probabilities: np.ndarray | None = field(default=None, repr=False)

    @property
    def found(self) -> bool:
        return self.status not in ("not_found", "too_short")

    def to_json(self) -> dict[str, Any]:
        names = ("proportion", "interval", "p_value", "scored_tokens", "spans", "status", "message")
        return {name: getattr(self, name) for name in names}
