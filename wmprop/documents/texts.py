"""The watermarked share of real documents: from text to an estimate, and back to characters."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from wmprop import hub
from wmprop.checks import InputError, integer
from wmprop.documents import batches
from wmprop.documents.assessment import Assessor
from wmprop.documents.candidates import Candidate, Search
from wmprop.documents.records import fault_of
from wmprop.documents.results import TextEstimate
from wmprop.documents.subtotals import Subtotal
from wmprop.estimation.references import Reference
from wmprop.watermark.scoring import Watermark


class TextEstimator:
    """Estimates documents, and keeps a running total of them all in constant memory.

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

    def __getstate__(self) -> tuple[dict[str, Any], bool]:
        """A pickled tokenizer forgets this setting."""
        return vars(self), self.tokenizer.encode_special_tokens

    def __setstate__(self, state: tuple[dict[str, Any], bool]) -> None:
        vars(self).update(state[0])
        self.tokenizer.encode_special_tokens = state[1]

    @property
    def documents(self) -> int:
        return self.assessor.total.documents

    def estimate(self, text: str) -> TextEstimate:
        return self._conclude(self._candidates(self._search(text)), None)

    def estimate_many(self, texts: Iterable[str], workers: int | None = None) -> list[TextEstimate]:
        """What `estimate` gives for each, in so many processes: by default one for each core."""
        if isinstance(texts, str):
            raise InputError("estimate_many takes several texts; give one to `estimate`")
        texts, results = list(texts), []
        for index, text in enumerate(texts):
            _check(text, f"text {index}")
        for index, result in enumerate(self.stream(texts, workers)):
            if isinstance(result, InputError):
                raise InputError(f"cannot estimate text {index}: {result}")
            results.append(result)
        return results

    def stream(self, texts: Iterable[str], workers: int | None = None) -> Iterator[TextEstimate | InputError]:
        """Like `estimate_many` in constant memory. A text that is refused gives its error, and the others go on.

        One worker answers each text before it reads the next. Several read ahead.
        """
        count = batches.cores() if workers is None else integer("workers", workers, 1, batches.MOST_WORKERS)
        proxy, texts, size = self.assessor.proxy, iter(texts), 0
        reads_ahead = count > 1
        if proxy or self.assessor.model:  # a model uses every core by itself
            count, reads_ahead = 1, reads_ahead and bool(proxy and proxy.wants_batches)
        # The first few are answered at once, and leave everything loaded for the processes that are forked later.
        for text in texts:
            yield _attempt(self.estimate, text)
            if (size := size + batches.size_of(text)) >= batches.FIRST and reads_ahead:
                break
        for results, subtotal in batches.each(self.estimate_part, texts, count):
            self.merge(subtotal)
            yield from results

    def estimate_part(self, texts: Iterable[str]) -> tuple[list[TextEstimate | InputError], Subtotal]:
        """What `stream` gives, and a subtotal. They count in no total until an estimator like this one merges that."""
        results: list[TextEstimate | InputError] = []
        subtotal = Subtotal()
        for batch, _ in batches.cut(texts):
            # One step for all the texts, then the next, is quicker: its code and tables stay in the cache.
            for step in (self._search, self._candidates):
                batch = [_attempt(step, item) for item in batch]
            if self.assessor.proxy:
                tries = (one for item in batch if isinstance(item, list) for one, _ in item)
                single_blocks = (one.ids for one in tries if len(one.pivots.blocks) == 2)
                self.assessor.proxy.read(self.tokenizer, single_blocks)
            results += [_attempt(partial(self._conclude, into=subtotal), item) for item in batch]
        return results, subtotal

    def merge(self, subtotal: Subtotal) -> None:
        """The total is then the same as if this estimator had been given those texts itself."""
        if not isinstance(subtotal, Subtotal):
            raise InputError("merge takes the subtotal that `estimate_part` gives")
        if not set(subtotal.totals) <= {str(keying.settings) for keying in self.watermark.keyings}:
            raise InputError("this subtotal comes from other watermark settings")
        self.assessor.total.add(subtotal)

    def whole(self) -> TextEstimate:
        """Of all the documents so far, together."""
        return self.assessor.total.whole()

    def _search(self, text: str) -> Search:
        _check(text, "this text")
        search = Search(text, self.tokenizer, self.watermark.keyings)
        search.tokens(search.likeliest)
        return search

    def _candidates(self, search: Search) -> Iterable[tuple[Candidate, float]]:
        """Those of a long text come one at a time, so that each one's arrays can go."""
        return search.candidates() if search.is_long else list(search.candidates())

    def _conclude(self, candidates: Iterable[tuple[Candidate, float]], into: Subtotal | None) -> TextEstimate:
        result, chosen = self.assessor.assess(candidates, into)
        assert isinstance(chosen, Candidate) and chosen.watermark is not None
        if not result.found:
            return result.noting(self.watermark.untried)
        return replace(result, reading=chosen.reading, keying=chosen.watermark.keying_name)


def _attempt(step: Callable[[Any], Any], item: Any) -> Any:
    """A refusal takes the place of the result, in this step and the later ones."""
    try:
        return item if isinstance(item, InputError) else step(item)
    except InputError as refusal:
        return refusal


def _check(text: Any, name: str) -> None:
    if error := fault_of(text) if isinstance(text, str) else "it is not a string":
        raise InputError(f"cannot estimate {name}: {error}")


def _check_matches_any(reference: Reference, watermark: Watermark) -> None:
    """The keyings of one JSON differ in their bits alone, so a reference of one serves them all."""
    refusals = []
    for keying in watermark.keyings:
        try:
            return reference.check_matches(keying.settings)
        except InputError as refusal:
            refusals.append(refusal)
    raise refusals[0]
