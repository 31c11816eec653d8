"""From a document's pivots to its result, in characters."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np

from wmprop.documents.results import NOT_FOUND, TextEstimate
from wmprop.documents.scored import ScoredText, sizes_of
from wmprop.documents.subtotals import Evidence, RunningTotal, Subtotal
from wmprop.documents.unassessed import runs, with_unassessed
from wmprop.estimation import api as estimation
from wmprop.estimation import constants
from wmprop.estimation.document import Document, concluded
from wmprop.estimation.estimators.replay import Replay
from wmprop.estimation.hints import Hints, Spellings
from wmprop.estimation.references import Reference
from wmprop.estimation.totals import Total


class _Try(NamedTuple):
    scored: ScoredText
    weight: float
    log_p_value: float
    """Corrected for the weight. It is without the proxy, which would be too slow for every reading."""
    document: Document


class Assessor:
    """Assesses documents, and keeps a running total of them all in constant memory."""

    def __init__(self, reference: Reference | None = None, model: Any = None, proxy: Any = None) -> None:
        self.reference, self.model, self.proxy = reference, None, None
        if model is not None:
            from wmprop.generation.api import load_model

            self.model = load_model(model)
        if proxy is not None:
            from wmprop.documents.proxy import Proxy

            self.proxy = Proxy(proxy)
        self.total = RunningTotal(reference)
        self._spellings: Spellings | None = None

    def assess(
        self, candidates: Iterable[tuple[ScoredText, float]], into: Subtotal | None = None
    ) -> tuple[TextEstimate, ScoredText]:
        """Of one document, under the reading and keying that hold the most evidence; and which that is.

        Each comes with its weight, by which its p-value is divided, so the weights must not sum to more than 1. Under
        each keying, the likeliest reading comes first. The document counts in the running total, or else in `into`.
        """
        firsts: dict[str, tuple[Evidence, Document | Total]] = {}

        def attempt(scored: ScoredText, weight: float) -> _Try:
            document = self._document(scored)
            log_p_value = document.log_p_value - math.log(weight)
            document = self._document(scored, self.proxy) if self.proxy else document
            if (keying := str(scored.pivots.settings)) not in firsts:
                # A short one is examined only if need be, and a long one at once, so that its arrays can go.
                firsts[keying] = Evidence.of(document), document if document.is_one_block else document.findings.total
            return _Try(scored, weight, log_p_value, document)

        # A loop's variables would hold a long text's last try in memory while the next is made.
        best, total = min(starmap(attempt, candidates), key=lambda one: one.log_p_value), into or self.total
        result = with_unassessed(self._conclude(best.scored, best.document, best.weight), best.scored)
        # The best of several tries is biased, so a total takes each keying's first, unless a watermark was found.
        for keying, (evidence, first) in firsts.items():
            first = best.document if result.found else first
            total.add_document(keying, evidence, first if isinstance(first, Total) else first.findings.total)
        total.add_result(result, len(best.scored.text or ""))
        return result, best.scored

    def _document(self, scored: ScoredText, proxy: Any = None) -> Document:
        sizes = sizes_of(scored.offsets).astype(np.float32)
        hints = None if scored.text is None else partial(self._hints, scored, proxy)
        return Document(scored.pivots, self.reference, hints, sizes, origin=constants.TEXT)

    def _hints(self, scored: ScoredText, proxy: Any, window: slice) -> Hints:
        if scored.ids is None:
            return Hints.of_pieces(scored.pieces(window))
        ids, tokenizer = scored.ids[window], scored.tokenizer
        if self._spellings is None or self._spellings.tokenizer is not tokenizer:
            self._spellings = Spellings(tokenizer)
        return Hints.of(*self._spellings.shapes(ids), ids, proxy and proxy.surprisals(tokenizer, ids))

    def _conclude(self, scored: ScoredText, document: Document, weight: float) -> TextEstimate:
        log_p_value, count = min(document.log_p_value - math.log(weight), 0.0), scored.pivots.scored_tokens
        result = TextEstimate.of(concluded(document.model, document.findings, log_p_value), count)
        if result.status == "not_found" and self.proxy and document.significance.tally.too_predictable():
            message = f"{NOT_FOUND}: the text is too predictable to tell, as a watermark would leave little trace in it"
            return replace(
                result, status="too_predictable", message=message, interval=(0.0, 1.0), passage_interval=(0.0, 1.0)
            )
        if not result.found:
            return result
        offsets, probabilities = scored.offsets, document.findings.in_passage.astype(np.float32)
        spans = [(int(offsets[first, 0]), int(offsets[last - 1, 1])) for first, last in _runs(probabilities)]
        result = replace(
            result, spans=spans, token_starts=offsets[:, 0], probabilities=probabilities, in_passage=[probabilities]
        )
        return self._replayed(scored, result) if self.model else result

    def _replayed(self, scored: ScoredText, result: TextEstimate) -> TextEstimate:
        from wmprop.generation.replaying import check_replayable, replay_documents

        assert scored.watermark is not None and scored.ids is not None
        try:
            check_replayable(scored.watermark)
            replayed = replay_documents(self.model, scored.watermark, [scored.ids.astype(np.int64)])
            sharper = estimation.run(Replay(), replace(scored.pivots, replayed=replayed), None)
        except Exception as error:  # a model can fail in many ways, and the text is estimated well without it
            return replace(result, message=f"replay failed ({type(error).__name__}: {error}); estimated without it")
        if sharper.interval is None:
            message = "replay declined: the model does not reproduce this text; estimated without it"
            return replace(result, message=message)
        return replace(result, proportion=sharper.proportion, interval=sharper.interval)


def _runs(probabilities: np.ndarray) -> list[list[int]]:
    """Of tokens that probably lie in a passage, across gaps and without remnants that are too short or too doubtful."""
    joined: list[list[int]] = []
    for first, last in runs(probabilities > 0.5, 1).tolist():
        if joined and first - joined[-1][1] < constants.SHORTEST_SPAN:
            joined[-1][1] = last
        else:
            joined.append([first, last])
    return [
        [first, last]
        for first, last in joined
        if last - first >= constants.SHORTEST_SPAN and probabilities[first:last].max() >= constants.SURE_SOMEWHERE
    ]
