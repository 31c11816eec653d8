"""The watermarked share of real documents: from text to an estimate, and back to characters."""

import os
from typing import Any

import numpy as np

from wmprop import hub
from wmprop.checks import InputError
from wmprop.documents.assessment import Assessor, ScoredText
from wmprop.documents.files import checked
from wmprop.documents.readings import tokenize
from wmprop.documents.results import TextEstimate
from wmprop.estimation.references import Reference
from wmprop.watermark.scoring import Watermark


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
        if model is not None:
            from wmprop.generation.replaying import check_replayable

            check_replayable(self.watermark)
        self.assessor = Assessor(self.reference, model)

    @property
    def documents(self) -> int:
        return self.assessor.documents

    def estimate(self, text: str) -> TextEstimate:
        if error := checked("", text).error if isinstance(text, str) else "it is not a string":
            raise InputError(f"cannot estimate this text: {error}")
        tokens, offsets = tokenize(self.tokenizer, text)
        ids = np.array(tokens, np.int64)
        return self.assessor.assess(ScoredText(self.watermark.score(ids), offsets, text, ids, self.watermark))

    def whole(self) -> TextEstimate:
        """Of all the documents so far, together."""
        return self.assessor.whole()
