"""From a document's pivots to its result, in characters, and the total of many."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from wmprop.documents.results import TextEstimate
from wmprop.estimation import api as estimation
from wmprop.estimation import constants
from wmprop.estimation.document import Document, concluded
from wmprop.estimation.estimators.replay import Replay
from wmprop.estimation.hints import Hints, Spellings
from wmprop.estimation.references import Reference
from wmprop.estimation.results import Estimate
from wmprop.estimation.stats.detection import either
from wmprop.estimation.stats.phrases import SeenPhrases
from wmprop.estimation.totals import Significance, Total
from wmprop.watermark.pivots import Pivots
from wmprop.watermark.scoring import Watermark

NOT_FOUND = "no watermark found under these settings"
NOTHING = TextEstimate(0.0, p_value=1.0, status="too_short", message=f"{NOT_FOUND}: too little text to tell")


@dataclass(frozen=True, eq=False)
class ScoredText:
    """One document, as one reading and one keying score it."""

    pivots: Pivots
    offsets: np.ndarray
    """(tokens, 2): each token's start and end, in characters of the text as it was given."""
    text: str | None = None
    """As it was given. It is None, like the next three, where a record brought its own scores."""
    ids: np.ndarray | None = None
    watermark: Watermark | None = None
    tokenizer: Any = None


class _Try(NamedTuple):
    scored: ScoredText
    weight: float
    log_p_value: float
    """Corrected for the weight. It is without the proxy, which would be too slow for every reading."""
    document: Document


class _Corpus:
    """The documents so far, under one keying."""

    def __init__(self, total: Total) -> None:
        self.total, self.significance, self.seen = total, Significance(), SeenPhrases()


class Assessor:
    """Assesses documents one by one, and keeps a running total of them all in constant memory."""

    def __init__(self, reference: Reference | None = None, model: Any = None, proxy: Any = None) -> None:
        self.reference, self.model, self.proxy = reference, None, None
        if model is not None:
            from wmprop.generation.api import load_model

            self.model = load_model(model)
        if proxy is not None:
            from wmprop.documents.proxy import Proxy

            self.proxy = Proxy(proxy)
        self.documents = self._found = self._scored_tokens = 0
        self._least_p_value = 1.0
        self._latest = NOTHING
        self._corpora: dict[str, _Corpus] = {}
        self._spellings = lru_cache(maxsize=1)(Spellings)

    def assess(self, candidates: Iterable[tuple[ScoredText, float]]) -> tuple[TextEstimate, ScoredText]:
        """Of one document, under the reading and keying that hold the most evidence; and which that is.

        Each comes with its weight, by which its p-value is divided, so the weights must not sum to more than 1. Under
        each keying, the likeliest reading comes first.
        """
        best: _Try | None = None
        firsts: dict[str, Document | Total] = {}
        for scored, weight in candidates:
            if not len(scored.offsets):  # as when a text is nothing but invisible characters
                continue
            document = self._document(scored)
            log_p_value = document.log_p_value - math.log(weight)
            document = self._document(scored, self.proxy) if self.proxy else document
            if (keying := str(scored.pivots.settings)) not in firsts:
                self._test_together(keying, document)
                # A short one is examined only if need be, and a long one at once, so that its arrays can go.
                firsts[keying] = document if document.is_one_block else document.findings.total
            if best is None or log_p_value < best.log_p_value:
                best = _Try(scored, weight, log_p_value, document)
        if best is None:
            self.documents += 1
            return NOTHING, scored
        result = self._conclude(best.scored, best.document, best.weight)
        # The best of several tries is biased, so a total takes each keying's first, unless a watermark was found.
        for keying, first in firsts.items():
            first = best.document if result.found else first
            self._corpora[keying].total.add(first if isinstance(first, Total) else first.findings.total)
        self.documents, self._found = self.documents + 1, self._found + result.found
        self._scored_tokens += result.scored_tokens
        self._least_p_value = min(self._least_p_value, result.p_value)
        self._latest = replace(result, spans=[], token_starts=np.empty(0, int), probabilities=None, in_passage=None)
        return result, best.scored

    def _document(self, scored: ScoredText, proxy: Any = None) -> Document:
        # Characters between two tokens count with the later one.
        ends = np.maximum.accumulate(scored.offsets[:, 1])
        sizes = np.diff(ends, prepend=scored.offsets[:1, 0]).astype(np.float32)
        hints = None if scored.tokenizer is None else partial(self._hints, scored.tokenizer, scored.ids, proxy)
        return Document(scored.pivots, self.reference, hints, sizes)

    def _hints(self, tokenizer: Any, ids: Any, proxy: Any, window: slice) -> Hints:
        shapes, opens = self._spellings(tokenizer).shapes(ids[window])
        return Hints.of(shapes, opens, ids[window], proxy and proxy.surprisals(tokenizer, ids[window]))

    def _test_together(self, keying: str, document: Document) -> None:
        if keying not in self._corpora:
            self._corpora[keying] = _Corpus(Total(document.model))
        corpus = self._corpora[keying]
        # A phrase that an earlier document had is no new evidence.
        corpus.significance.add(document.tally(corpus.seen.add(document.pivots)), document.significance.log_evidence)

    def _conclude(self, scored: ScoredText, document: Document, weight: float) -> TextEstimate:
        log_p_value, count = min(document.log_p_value - math.log(weight), 0.0), scored.pivots.scored_tokens
        estimate = replace(concluded(document.findings, log_p_value), scored_tokens=count)
        result = _result(estimate)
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

    def whole(self) -> TextEstimate:
        """Of all the documents so far, together."""
        if self.documents <= 1 or not self._corpora:
            return replace(self._latest, documents=max(self.documents, 1))
        corpus = min(self._corpora.values(), key=lambda corpus: corpus.significance.log_p_value())
        log_p_value = corpus.significance.log_p_value() + math.log(len(self._corpora))
        # One document that is clear under a reading of its own must not drown.
        log_p_value = either(log_p_value, -math.log(max(self.documents * self._least_p_value, 1e-300)))
        result = _result(replace(concluded(corpus.total, log_p_value), scored_tokens=self._scored_tokens))
        return replace(result, documents=self.documents, documents_found=self._found)


def _result(estimate: Estimate) -> TextEstimate:
    if estimate.scored_tokens < constants.LEAST_SCORED:
        return replace(NOTHING, p_value=estimate.p_value, scored_tokens=estimate.scored_tokens)
    result = TextEstimate(**vars(estimate))
    if result.p_value <= constants.FOUND_BELOW:
        return replace(result, documents_found=1)
    result = replace(result, interval=(0.0, result.interval[1]), passage_interval=(0.0, result.passage_interval[1]))
    return replace(result, proportion=0.0, passage_share=0.0, status="not_found", message=NOT_FOUND)


def _runs(probabilities: np.ndarray) -> list[list[int]]:
    """Of tokens that probably lie in a passage, across gaps and without remnants that are too short or too doubtful."""
    runs: list[list[int]] = []
    changes = np.flatnonzero(np.diff(probabilities > 0.5, prepend=False, append=False))
    for first, last in changes.reshape(-1, 2).tolist():
        if runs and first - runs[-1][1] < constants.SHORTEST_SPAN:
            runs[-1][1] = last
        else:
            runs.append([first, last])
    return [
        [first, last]
        for first, last in runs
        if last - first >= constants.SHORTEST_SPAN and probabilities[first:last].max() >= constants.SURE_SOMEWHERE
    ]
