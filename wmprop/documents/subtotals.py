"""The total of many documents, which may be added up in parts, in any process.

A phrase that an earlier document had is no new evidence. So a part keeps each token's phrase and outcome, and only the
running total, which knows all the phrases so far, counts them. That gives the same p-value however the work is divided.
"""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wmprop.documents.results import TextEstimate
from wmprop.estimation.document import Document, concluded
from wmprop.estimation.model import Model
from wmprop.estimation.references import Reference
from wmprop.estimation.results import Estimate
from wmprop.estimation.stats import phrases
from wmprop.estimation.stats.detection import Outcomes, either
from wmprop.estimation.totals import Significance, Total


class Evidence(NamedTuple):
    """What the test of a corpus needs of one document."""

    outcomes: Outcomes
    places: np.ndarray | None
    """Of their phrases, if those are known."""
    log_evidence: float

    @classmethod
    def of(cls, document: Document) -> "Evidence":
        return cls(document.outcomes, phrases.places(document.pivots), document.significance.log_evidence)


class _Sums(ABC):
    def __init__(self) -> None:
        self.totals: dict[str, Total] = {}
        """By keying."""
        self.documents = self.found = self.scored_tokens = self.characters = 0
        self.past_limit, self.least_p_value = 0.0, 1.0
        self.first = TextEstimate.of(Estimate(0.0, p_value=1.0), 0)
        """The result of the first document, less its arrays."""

    @abstractmethod
    def _add_evidence(self, keying: str, evidence: Evidence) -> None: ...

    def _add_total(self, keying: str, total: Total) -> None:
        if keying not in self.totals:
            self.totals[keying] = Total(total.edges)
        self.totals[keying].add(total)

    def add_document(self, keying: str, evidence: Evidence, total: Total) -> None:
        """Under one keying. Its result counts once for all of them."""
        self._add_evidence(keying, evidence)
        self._add_total(keying, total)

    def add_result(self, result: TextEstimate, characters: int) -> None:
        if not self.documents:
            self.first = replace(
                result, spans=[], unassessed=[], token_starts=np.empty(0, int), probabilities=None, in_passage=None
            )
        self.documents, self.found = self.documents + 1, self.found + result.found
        self.scored_tokens, self.characters = self.scored_tokens + result.scored_tokens, self.characters + characters
        self.past_limit += result.past_limit * characters
        self.least_p_value = min(self.least_p_value, result.p_value)

    def add(self, other: "Subtotal") -> None:
        """Of documents that come after these."""
        for keying, evidence in other.evidence:
            self._add_evidence(keying, evidence)
        for keying, total in other.totals.items():
            self._add_total(keying, total)
        self.first = self.first if self.documents else other.first
        for name in ("documents", "found", "scored_tokens", "characters", "past_limit"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        self.least_p_value = min(self.least_p_value, other.least_p_value)


class Subtotal(_Sums):
    """Of some documents. It can be pickled, holds neither key nor text, and takes 6 bytes a token and keying."""

    def __init__(self) -> None:
        super().__init__()
        self.evidence: list[tuple[str, Evidence]] = []

    def _add_evidence(self, keying: str, evidence: Evidence) -> None:
        self.evidence.append((keying, evidence))


class RunningTotal(_Sums):
    """Of all the documents so far, in constant memory."""

    def __init__(self, reference: Reference | None) -> None:
        super().__init__()
        self._reference = reference
        self._seen: dict[str, phrases.SeenPhrases] = defaultdict(phrases.SeenPhrases)
        self._significances: dict[str, Significance] = defaultdict(Significance)
        self._models: dict[str, Model] = {}

    def _add_evidence(self, keying: str, evidence: Evidence) -> None:
        outcomes, places, log_evidence = evidence
        if keying not in self._models:
            self._models[keying] = Model.behind(outcomes.test, self._reference)
        tally = outcomes.tally() if places is None else outcomes.tally(self._seen[keying].add(places))
        self._significances[keying].add(Significance(tally, log_evidence, 1))

    def whole(self) -> TextEstimate:
        if self.documents <= 1:
            return self.first
        log_p_value, keying = min((one.log_p_value(), keying) for keying, one in self._significances.items())
        log_p_value += math.log(len(self.totals))
        # One document that is clear under a reading of its own must not drown.
        log_p_value = either(log_p_value, -math.log(max(self.documents * self.least_p_value, 1e-300)))
        total = TextEstimate.of(concluded(self._models[keying], self.totals[keying], log_p_value), self.scored_tokens)
        total = replace(total, documents=self.documents, documents_found=self.found)
        if not (self.past_limit and total.found):
            return total
        total = total.as_lower_bound(self.past_limit / self.characters)
        return total.noting("text past the engine's limit on watermarked contexts was not assessed")
