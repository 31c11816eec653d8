"""What is said of a document, or of several together."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class TextEstimate:
    proportion: float
    """The share of the scored tokens that carry the watermark."""
    interval: tuple[float, float]
    p_value: float
    scored_tokens: int
    status: str
    """"ok", "not_found", "too_short", "too_predictable", "lower_bound" or "poor_fit"."""
    message: str
    passage_share: float = 0.0
    """The share of the characters that lie in watermarked passages."""
    passage_interval: tuple[float, float] = (0.0, 1.0)
    documents: int = 1
    documents_found: int = 0
    """Of a total: in how many of its documents a watermark was found."""
    spans: list[tuple[int, int]] = field(default_factory=list)
    """Start and end, in characters of the text as it was given."""
    token_starts: np.ndarray = field(default_factory=lambda: np.empty(0, int), repr=False)
    probabilities: np.ndarray | None = field(default=None, repr=False)
    """Each token's chance of lying in a watermarked passage."""

    @property
    def found(self) -> bool:
        return self.status not in ("not_found", "too_short", "too_predictable")

    def to_json(self) -> dict[str, Any]:
        names = (
            "passage_share",
            "passage_interval",
            "proportion",
            "interval",
            "p_value",
            "scored_tokens",
            "spans",
            "status",
            "message",
        )
        return {name: getattr(self, name) for name in names}
