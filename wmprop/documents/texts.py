"""The watermarked share of real documents: from text to an estimate, and back to characters."""

from dataclasses import replace
from typing import Any

from wmprop import hub
from wmprop.checks import InputError
from wmprop.documents.assessment import Assessor
from wmprop.documents.candidates import Candidate, Search
from wmprop.documents.records import fault_of
from wmprop.documents.results import TextEstimate
from wmprop.documents.unassessed import with_unassessed
from wmprop.estimation.references import Reference
from wmprop.watermark.scoring import Watermark


class TextEstimator:
    """Estimates documents one by one, and keeps a running total of them all in constant memory.

    Give a `watermark`, or the keywords of `wmprop.score`. With `model`, replay is used wherever it succeeds. A `proxy`
    is any small causal model, and says where in a text evidence can be expected.
    """

    def __init__(
        self,
        tokenizer: Any,
        watermark: Watermark | None = None,
        *,
        reference: Any = None,
        model: Any = None,
        proxy: Any = None,
        **settings: Any,
    ) -> None:
        if watermark and settings:
            raise InputError(f"give a watermark or its settings, not both: {', '.join(settings)}")
        self.watermark = watermark or Watermark.create(**settings)
        self.reference = None if reference is None else Reference.of(reference)
        if self.reference:
            _check_matches_any(self.reference, self.watermark)
        self.tokenizer = hub.own_tokenizer(tokenizer)
        if model is not None:
            from wmprop.generation.replaying import check_replayable

            check_replayable(self.watermark)
        self.assessor = Assessor(self.reference, model, proxy)
        self._characters, self._past_limit = 0, 0.0

    @property
    def documents(self) -> int:
        return self.assessor.documents

    def estimate(self, text: str) -> TextEstimate:
        if error := fault_of(text) if isinstance(text, str) else "it is not a string":
            raise InputError(f"cannot estimate this text: {error}")
        search = Search(text, self.tokenizer, self.watermark.keyings)
        result, chosen = self.assessor.assess(search.candidates())
        assert isinstance(chosen, Candidate) and chosen.watermark is not None
        result = with_unassessed(result, chosen)
        self._characters += len(text)
        self._past_limit += result.past_limit * len(text)
        if not result.found:
            return result.noting(self.watermark.untried)
        return replace(result, reading=chosen.reading, keying=chosen.watermark.keying_name)

    def whole(self) -> TextEstimate:
        """Of all the documents so far, together."""
        total = self.assessor.whole()
        if not (self._past_limit and total.found):
            return total
        total = total.as_lower_bound(self._past_limit / self._characters)
        return total.noting("text past the engine's limit on watermarked contexts was not assessed")


def _check_matches_any(reference: Reference, watermark: Watermark) -> None:
    """The keyings of one JSON differ in their bits alone, so a reference of one serves them all."""
    refusals = []
    for keying in watermark.keyings:
        try:
            return reference.check_matches(keying.settings)
        except InputError as refusal:
            refusals.append(refusal)
    raise refusals[0]
