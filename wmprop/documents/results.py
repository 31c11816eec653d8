"""What is said of a document, or of several together."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from wmprop.estimation import constants
from wmprop.estimation.results import Estimate

NOT_FOUND = "no watermark found under these settings"
IN_JSON = (
    "passage_share passage_interval proportion interval p_value scored_tokens spans unassessed unit reading keying "
    "status message"
)


@dataclass(frozen=True, eq=False, kw_only=True)
class TextEstimate(Estimate):
    """An estimate that always has both shares and their intervals, and says where in the text the passages lie."""

    interval: tuple[float, float] = (0.0, 1.0)
    passage_share: float = 0.0
    passage_interval: tuple[float, float] = (0.0, 1.0)
    documents: int = 1
    documents_found: int = 0
    """Of a total: in how many of its documents a watermark was found."""
    spans: list[tuple[int, int]] = field(default_factory=list)
    """Start and end, in characters of the text as it was given."""
    token_starts: np.ndarray = field(default_factory=lambda: np.empty(0, int), repr=False)
    probabilities: np.ndarray | None = field(default=None, repr=False)  # type: ignore[assignment]
    """Each token's chance of lying in a watermarked passage."""
    unassessed: list[tuple[int, int]] = field(default_factory=list)
    """Like `spans`, the parts about which nothing can be said."""
    unit: str = "characters"
    """Of the spans and of `passage_share`. It is "tokens" for scores that came without offsets."""
    past_limit: float = 0.0
    """The share of the characters that may continue an answer which its engine had stopped watermarking."""
    reading: tuple[str, ...] | None = None
    """Where a watermark was found: the changes that were undone first. Empty for the text as it was given."""
    keying: str | None = None
    """Where a watermark was found: the engine, and the device, whose keying matched."""

    @classmethod
    def of(cls, estimate: Estimate, scored_tokens: int) -> "TextEstimate":
        """With the status of a text that is too short, or in which nothing was found."""
        if scored_tokens < constants.LEAST_SCORED:
            message = f"{NOT_FOUND}: too little text to tell"
            return cls(0.0, p_value=estimate.p_value, scored_tokens=scored_tokens, status="too_short", message=message)
        fields: dict[str, Any] = vars(estimate) | {"scored_tokens": scored_tokens}
        if estimate.p_value <= constants.FOUND_BELOW:
            return cls(**fields, documents_found=1)
        fields |= {name: (0.0, fields[name][1]) for name in ("interval", "passage_interval")}
        fields |= {"proportion": 0.0, "passage_share": 0.0, "status": "not_found", "message": NOT_FOUND}
        return cls(**fields)

    @property
    def undecided(self) -> bool:
        """Whether the text could not have shown a watermark."""
        return self.status in ("too_short", "too_predictable")

    @property
    def found(self) -> bool:
        return self.status != "not_found" and not self.undecided

    def noting(self, note: str) -> "TextEstimate":
        return replace(self, message="; ".join(filter(None, [self.message, note]))) if note else self

    def as_lower_bound(self, unknown: float) -> "TextEstimate":
        """Where this share of the text counted as unwatermarked, although it may be the model's."""
        low, high = self.passage_interval
        passages, tokens = (low, min(high + unknown, 1.0)), (self.interval[0], min(self.interval[1] + unknown, 1.0))
        return replace(self, status="lower_bound", past_limit=unknown, passage_interval=passages, interval=tokens)

    def to_json(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in IN_JSON.split()}
