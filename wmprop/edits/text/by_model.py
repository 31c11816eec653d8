"""An edit by a model has two steps. The costly one, `propose`, knows no rate and no seed, so it serves all of them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from wmprop.checks import InputError
from wmprop.edits.base import Edit
from wmprop.edits.text import prose
from wmprop.edits.text.prose import Change


@dataclass(frozen=True)
class ModelEdit(Edit, ABC):
    model: str
    """A hub name or a folder."""
    revision: str | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.model, str) and self.model and isinstance(self.revision, str | None)):
            raise InputError(f"an edit's model and revision are names, not {self.model!r} and {self.revision!r}")

    @staticmethod
    @abstractmethod
    def check(name: str, revision: str | None) -> None:
        """Refuses a model of the wrong kind, without fetching its weights."""

    @staticmethod
    @abstractmethod
    def load(name: str, revision: str | None, device: str | None, memory_share: float) -> Any: ...

    @abstractmethod
    def propose(self, loaded: Any, texts: Sequence[str]) -> list[list[Change]]:
        """For each text, every change that the model can make to it."""

    @abstractmethod
    def choose(self, text: str, changes: list[Change], rate: float, rng: np.random.Generator) -> list[Change]: ...

    def loaded(self) -> Any:
        """In this process, which keeps the last model."""
        return _loaded(type(self), self.model, self.revision)

    def accept(self, text: str, changes: list[Change], rate: float, rng: np.random.Generator) -> str:
        return prose.changed(text, self.choose(text, changes, rate, rng))

    def rewrite_many(self, texts: Sequence[str], rate: float, rngs: Sequence[np.random.Generator]) -> list[str]:
        """Both steps, where there is only one rate."""
        proposals = self.propose(self.loaded(), texts)
        return [
            self.accept(text, changes, rate, rng) for text, changes, rng in zip(texts, proposals, rngs, strict=True)
        ]

    def rewrite(self, text: str, rate: float, rng: np.random.Generator) -> str:
        return self.rewrite_many([text], rate, [rng])[0]


@lru_cache(1)
def _loaded(edit: type[ModelEdit], name: str, revision: str | None) -> Any:
    edit.check(name, revision)
    return edit.load(name, revision, None, 1.0)
