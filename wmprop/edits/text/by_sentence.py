"""An edit in which a model that follows instructions writes sentences anew."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from wmprop import hub
from wmprop.checks import InputError
from wmprop.edits.base import count_of
from wmprop.edits.text import prose
from wmprop.edits.text.by_model import ModelEdit
from wmprop.edits.text.prose import Change

if TYPE_CHECKING:
    from wmprop.edits.text.writers import Writer

T5_FAMILY = ("t5", "mt5", "umt5")
LENGTH_RATIOS = (0.5, 2.0)
"""Of a rewritten sentence to its original. Beyond them, the model has dropped much or rambled."""


@dataclass(frozen=True)
class SentenceEdit(ModelEdit):
    @abstractmethod
    def rewritten(self, writer: "Writer", sentences: list[str]) -> list[str]:
        """An empty string where the model failed."""

    @staticmethod
    def check(name: str, revision: str | None) -> None:
        if not _is_t5(name, revision):
            try:
                hub.check_chat_template(name, revision)
            except InputError:
                raise InputError(f"this edit needs a chat model or a T5 model, and {name!r} is neither") from None

    @staticmethod
    def load(name: str, revision: str | None, device: str | None, memory_share: float) -> "Writer":
        from wmprop.edits.text.writers import ChatWriter, T5Writer

        if _is_t5(name, revision):
            return T5Writer(name, revision, device)
        return ChatWriter(name, revision, device, memory_share)

    def propose(self, loaded: "Writer", texts: Sequence[str]) -> list[list[Change]]:
        spans = [prose.sentences(text) for text in texts]
        distinct = prose.distinct(texts, spans)
        pairs = zip(distinct, self.rewritten(loaded, distinct), strict=True)
        usable = {old: new for old, new in pairs if _is_usable(old, new)}
        return [
            [Change(span, usable[span.of(text)]) for span in sentences if span.of(text) in usable]
            for text, sentences in zip(texts, spans, strict=True)
        ]

    def choose(self, text: str, changes: list[Change], rate: float, rng: np.random.Generator) -> list[Change]:
        count = count_of(rate, len(prose.sentences(text)), rng)
        return [changes[index] for index in rng.permutation(len(changes))[:count]]


def unless_copied(sentences: list[str], answers: list[str]) -> list[str]:
    """An answer with the very letters of its sentence is a failure."""

    def letters(text: str) -> str:
        return "".join(filter(str.isalpha, text.lower()))

    return ["" if letters(new) == letters(old) else new for old, new in zip(sentences, answers, strict=True)]


def _is_t5(name: str, revision: str | None) -> bool:
    return hub.config_of(name, revision).get("model_type") in T5_FAMILY


def _is_usable(old: str, new: str) -> bool:
    keeps_code = all(code in new for code in prose.VERBATIM.findall(old))
    return keeps_code and LENGTH_RATIOS[0] <= len(new) / len(old) <= LENGTH_RATIOS[1]
