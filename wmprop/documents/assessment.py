"""From a document's pivots to its result, in characters, and the total of many."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from wmprop import plugins
from wmprop.documents.results import TextEstimate
from wmprop.estimation import api as estimation
from wmprop.estimation.estimators.ini import Ini
from wmprop.estimation.references import Reference
from wmprop.estimation.results import Estimate
from wmprop.estimation.stats import significance
from wmprop.estimation.stats.blocks import RunningShare
from wmprop.estimation.stats.histograms import histogram
from wmprop.estimation.stats.linear import Z
from wmprop.watermark.pivots import Pivots
from wmprop.watermark.scoring import Watermark

FOUND_BELOW = 0.001
LEAST_SCORED = 16
SHORTEST_SPAN = 8
NOT_FOUND = "no watermark found under these settings"
SEEN_BITS = 28


@dataclass(frozen=True, eq=False)
class ScoredText:
    """One document, as one reading and one keying score it."""

    pivots: Pivots
    offsets: np.ndarray
    """(tokens, 2): each token's start and end, in characters of the text as it was given."""
    text: str | None = None
    """As it was given. It is None, like the next two, where a record brought its own scores."""
    ids: np.ndarray | None = None
    watermark: Watermark | None = None


class Assessor:
    """Assesses documents one by one, and keeps a running total of them all in constant memory."""

    def __init__(self, reference: Reference | None = None, model: Any = None, proxy: Any = None) -> None:
        self.reference = reference
        self.model = None if model is None else self._load(model)
        if proxy is not None:
            from wmprop.documents.proxy import Proxy

            self.proxy = Proxy(proxy)
        self.documents, self._only = 0, _conclude(Estimate(0.0, p_value=1.0))
        self._share, self._counts, self._surprise, self._distinct = RunningShare(), np.zeros(2), 0.0, 0
        self._least_p_value = 1.0
        self._levels: tuple[float, ...] | None = None
        self._seen = np.zeros(2**SEEN_BITS // 8, np.uint8)

    def _load(self, model: Any) -> Any:
        from wmprop.generation import api

        return api.load_model(model)

    def log_p_value(self, scored: ScoredText) -> float:
        """For choosing among a text's readings and keyings. Nothing is added to the total."""
        estimate = estimation.run(plugins.build("estimator", "adaptive", {}), scored.pivots, self.reference)
        return float(np.log(max(estimate.p_value, 1e-300)))

    def assess(self, scored: ScoredText, weight: float = 1.0) -> TextEstimate:
        """`weight` is the prior share of this reading and keying among those tried. The p-value is divided by it."""
        pivots, offsets = scored.pivots, scored.offsets
        estimate = estimation.run(plugins.build("estimator", "adaptive", {}), pivots, self.reference)
        if self.model and estimate.scored_tokens >= LEAST_SCORED:
            estimate = self._replay(scored, estimate)
        estimate = replace(estimate, p_value=min(estimate.p_value / weight, 1.0))
        result, self._levels = _conclude(estimate), pivots.levels
        if result.found and estimate.probabilities:
            (probabilities,) = estimate.probabilities
            spans = [(int(offsets[first, 0]), int(offsets[last - 1, 1])) for first, last in _runs(probabilities > 0.5)]
            result = replace(result, spans=spans, token_starts=offsets[:, 0], probabilities=probabilities)
            result = replace(result, passage_share=sum(end - start for start, end in spans) / int(offsets[-1, 1]))
        self.documents, self._only = self.documents + 1, result
        if estimate.interval:
            self._add(pivots, estimate)
        return result

    def _replay(self, scored: ScoredText, fallback: Estimate) -> Estimate:
        from wmprop.generation.replaying import replay_documents

        assert scored.watermark is not None and scored.ids is not None
        replayed = replace(scored.pivots, replayed=replay_documents(self.model, scored.watermark, [scored.ids]))
        result = estimation.run(plugins.build("estimator", "replay", {}), replayed, None)
        if result.status == "declined":
            return replace(
                fallback, message="replay declined: the model does not reproduce this text; estimated without it"
            )
        return replace(result, p_value=fallback.p_value)

    @property
    def _lower_bound(self) -> Ini | None:
        levels = self._levels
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
