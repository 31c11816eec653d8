"""The watermarked share of real documents: from text to an estimate, and back to characters."""

import os
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from wmprop import estimation, hub, plugins
from wmprop.checks import InputError
from wmprop.estimators.base import Estimate
from wmprop.estimators.ini import Ini
from wmprop.inference import significance
from wmprop.inference.blocks import RunningShare
from wmprop.inference.histograms import histogram
from wmprop.inference.linear import Z
from wmprop.pivots import Pivots
from wmprop.reading import checked
from wmprop.references import Reference
from wmprop.tokenizing import tokenize
from wmprop.watermark import Watermark

FOUND_BELOW = 0.001
LEAST_SCORED = 16
SHORTEST_SPAN = 8
NOT_FOUND = "no watermark found under these settings"
SEEN_BITS = 28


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


class TextEstimator:
    """Estimates documents one by one, and keeps a running total of them all in constant memory.

    Give a `watermark`, or the keywords of `wmprop.score`. With `model`, replay is used wherever it does not decline.
    """

    def __init__(
        self,
        tokenizer: Any,
        watermark: Watermark | None = None,
        *,
        reference: Any = None,
        model: Any = None,
        **settings: Any,
    ) -> None:
        if watermark and settings:
            raise InputError(f"give a watermark or its settings, not both: {', '.join(settings)}")
        self.watermark = watermark or Watermark.create(**settings)
        self.reference = None if reference is None else Reference.of(reference)
        if self.reference:
            self.reference.check_matches(self.watermark.settings)
        named = isinstance(tokenizer, str | os.PathLike)
        self.tokenizer = (
            hub.load_tokenizer(os.fspath(tokenizer)) if named else getattr(tokenizer, "backend_tokenizer", tokenizer)
        )
        self.model = None if model is None else self._load(model)
        self.documents, self._only = 0, _conclude(Estimate(0.0, p_value=1.0))
        self._share, self._counts, self._surprise, self._distinct = RunningShare(), np.zeros(2), 0.0, 0
        self._least_p_value = 1.0
        self._seen = np.zeros(2**SEEN_BITS // 8, np.uint8)

    def _load(self, model: Any) -> Any:
        from wmprop.generation import api, replaying

        replaying.check_replayable(self.watermark)
        return api.load_model(model)

    def estimate(self, text: str) -> TextEstimate:
        if error := checked("", text).error if isinstance(text, str) else "it is not a string":
            raise InputError(f"cannot estimate this text: {error}")
        ids, offsets = tokenize(self.tokenizer, text)
        pivots = self.watermark.score(np.array(ids, np.int64))
        estimate = estimation.run(plugins.build("estimator", "adaptive", {}), pivots, self.reference)
        if self.model and estimate.scored_tokens >= LEAST_SCORED:
            estimate = self._replay(ids, pivots, estimate)
        result = _conclude(estimate)
        if result.found and estimate.probabilities:
            (probabilities,) = estimate.probabilities
            spans = [(int(offsets[first, 0]), int(offsets[last - 1, 1])) for first, last in _runs(probabilities > 0.5)]
            result = replace(result, spans=spans, token_starts=offsets[:, 0], probabilities=probabilities)
        self.documents, self._only = self.documents + 1, result
        if estimate.interval:
            self._add(pivots, estimate)
        return result

    def _replay(self, ids: list[int], pivots: Pivots, fallback: Estimate) -> Estimate:
        from wmprop.generation.replaying import replay_documents

        replayed = replace(pivots, replayed=replay_documents(self.model, self.watermark, [np.array(ids)]))
        result = estimation.run(plugins.build("estimator", "replay", {}), replayed, None)
        if result.status == "declined":
            return replace(
                fallback, message="replay declined: the model does not reproduce this text; estimated without it"
            )
        return replace(result, p_value=fallback.p_value)

    @property
    def _lower_bound(self) -> Ini | None:
        levels = self.watermark.scheme.levels
        return Ini.for_levels(levels) if levels and not self.reference else None

    def _add(self, pivots: Pivots, estimate: Estimate) -> None:
        assert pivots.phrases is not None and estimate.interval is not None
        self._share.add(estimate.scored_tokens, estimate.proportion, float(np.ptp(estimate.interval)) / (2 * Z))
        self._least_p_value = min(self._least_p_value, estimate.p_value)
        # A phrase that an earlier document had is no new evidence. Two that share a bit only lose a little power.
        bytes_, bits = np.divmod((pivots.phrases >> np.uint64(64 - SEEN_BITS)).astype(np.int64), 8)
        fresh = pivots.flat_scored & ((self._seen[bytes_] >> bits) & 1 == 0)
        np.bitwise_or.at(self._seen, bytes_[fresh], (1 << bits[fresh]).astype(np.uint8))
        self._surprise += float(significance.surprise(pivots.flat[fresh]).sum())
        self._distinct += int(fresh.sum())
        if bound := self._lower_bound:
            self._counts += histogram(replace(pivots, flat_scored=fresh), bound.edges).totals

    def whole(self) -> TextEstimate:
        """Of all the documents so far, together."""
        if self.documents == 1 or not self._share.count:
            return replace(self._only, spans=[], probabilities=None)
        bound = self._lower_bound
        total = bound.from_counts(*self._counts) if bound else Estimate(self._share.proportion, self._share.interval)
        # One clearly watermarked document among many must not drown.
        p_value = min(significance.gamma_test(self._surprise, self._distinct), self.documents * self._least_p_value)
        return _conclude(replace(total, p_value=min(2 * p_value, 1.0), scored_tokens=self._share.count))


def _conclude(estimate: Estimate) -> TextEstimate:
    p_value, count, (low, high) = estimate.p_value, estimate.scored_tokens, estimate.interval or (0.0, 1.0)
    if count < LEAST_SCORED:
        return TextEstimate(0.0, (0.0, 1.0), p_value, count, "too_short", f"{NOT_FOUND}: too little text to tell")
    if p_value > FOUND_BELOW:
        return TextEstimate(0.0, (0.0, high), p_value, count, "not_found", NOT_FOUND)
    return TextEstimate(estimate.proportion, (low, high), p_value, count, estimate.status, estimate.message)


def _runs(flags: np.ndarray) -> list[list[int]]:
    """Of flagged tokens, across gaps and without remnants that are too short to mean anything."""
    runs: list[list[int]] = []
    for first, last in np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).tolist():
        if runs and first - runs[-1][1] < SHORTEST_SPAN:
            runs[-1][1] = last
        else:
            runs.append([first, last])
    return [run for run in runs if run[1] - run[0] >= SHORTEST_SPAN]
