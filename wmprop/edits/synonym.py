"""Replaces words by synonyms that a masked model finds in context, the surest first."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from wmprop import hub
from wmprop.checks import InputError
from wmprop.edits.base import count_of
from wmprop.edits.text import prose
from wmprop.edits.text.by_model import ModelEdit
from wmprop.edits.text.prose import Change, Span

if TYPE_CHECKING:
    from wmprop.edits.text.masked import MaskedModel


@dataclass(frozen=True)
class Synonym(ModelEdit):
    model: str = "FacebookAI/roberta-base"

    @staticmethod
    def check(name: str, revision: str | None) -> None:
        kinds = hub.config_of(name, revision).get("architectures") or []
        if not any(kind.endswith("ForMaskedLM") for kind in kinds):
            raise InputError(f"synonym needs a masked language model, such as {Synonym.model}, and {name!r} is none")

    @staticmethod
    def load(name: str, revision: str | None, device: str | None, memory_share: float) -> "MaskedModel":
        from wmprop.edits.text.masked import MaskedModel

        return MaskedModel(name, revision, device)

    def propose(self, loaded: "MaskedModel", texts: Sequence[str]) -> list[list[Change]]:
        spans, proposals = [prose.sentences(text) for text in texts], []
        distinct = prose.distinct(texts, spans)
        suggestions = dict(zip(distinct, loaded.suggest(distinct), strict=True))
        for text, sentences in zip(texts, spans, strict=True):
            scored = [
                (score, Change(Span(sentence.start + word.start, sentence.start + word.end), synonym))
                for sentence in sentences
                for score, (word, synonym) in suggestions[sentence.of(text)]
            ]
            proposals.append([change for _, change in sorted(scored, reverse=True)])
        return proposals

    def choose(self, text: str, changes: list[Change], rate: float, rng: np.random.Generator) -> list[Change]:
        return changes[: count_of(rate, len(prose.words(text)), rng)]
