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
from wmprop.edits.text.prose import Change, Span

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
        answers = self._answers(loaded, prose.distinct(texts, spans))
        return [_changes(text, sentences, answers) for text, sentences in zip(texts, spans, strict=True)]

    def choose(self, text: str, changes: list[Change], rate: float, rng: np.random.Generator) -> list[Change]:
        order, count = _drawn(text, rate, rng)
        usable = {change.span: change for change in changes}
        return [usable[span] for span in order if span in usable][:count]

    def rewrite_many(self, texts: Sequence[str], rate: float, rngs: Sequence[np.random.Generator]) -> list[str]:
        """The model sees only the sentences that are chosen, and then those that take the place of its failures."""
        draws = [(text, *_drawn(text, rate, rng)) for text, rng in zip(texts, rngs, strict=True)]
        answers: dict[str, str] = {}
        while True:
            chosen = [[one for one in order if answers.get(one.of(text)) != ""][:count] for text, order, count in draws]
            if not (new := [sentence for sentence in prose.distinct(texts, chosen) if sentence not in answers]):
                break
            answers |= self._answers(self.loaded(), new)
        return [prose.changed(text, _changes(text, spans, answers)) for text, spans in zip(texts, chosen, strict=True)]

    def _answers(self, writer: "Writer", sentences: list[str]) -> dict[str, str]:
        """Each one's new form, or an empty string if that is of no use."""
        pairs = zip(sentences, self.rewritten(writer, sentences), strict=True)
        return {old: new if _is_usable(old, new) else "" for old, new in pairs}


def _drawn(text: str, rate: float, rng: np.random.Generator) -> tuple[list[Span], int]:
    """The sentences in the order in which they are picked, and how many are wanted."""
    sentences = prose.sentences(text)
    count = count_of(rate, len(sentences), rng)
    return [sentences[index] for index in rng.permutation(len(sentences))], count


def _changes(text: str, spans: list[Span], answers: dict[str, str]) -> list[Change]:
    return [Change(span, answers[span.of(text)]) for span in spans if answers[span.of(text)]]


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
