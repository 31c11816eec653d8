"""What the decode loop needs from a source of next-token logits."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np

from wmprop.checks import InputError
from wmprop.generation.chat import ChatTemplate


class Continuation(ABC):
    """A batch of documents as a source writes them, one token of each at a time."""

    @abstractmethod
    def logits(self) -> Any:
        """(documents, at least the vocabulary): for the next token, in the form that the source's `ops` take."""

    @abstractmethod
    def append(self, tokens: np.ndarray) -> None:
        """(documents,): the tokens that were drawn from those logits."""

    @abstractmethod
    def keep(self, rows: np.ndarray) -> None:
        """Goes on with only these documents, in this order. It costs least if few of them change places."""


class Source(ABC):
    ops: ModuleType
    """The module of `wmprop.generation.kernels` that takes this source's logits."""
    vocabulary: int
    """Only ids below this are drawn."""
    end_tokens: np.ndarray
    """Ids that end a document. One of fixed length never draws them."""
    tokenizer: Any = None
    notice: str | None = None
    """What loading had to tell the user. It is logged, and kept for callers whose log nobody sees."""
    start_token: int = 0
    context: int | None = None
    pads: bool = True
    """Whether prompts of different lengths can share a batch."""
    batch_limit: int = 1024

    @abstractmethod
    def start(self, prompts: Sequence[np.ndarray], seeds: np.ndarray, length: int) -> Continuation: ...

    def batch_size(self, prompt_length: int, length: int) -> int:
        return self.batch_limit

    @property
    def template(self) -> ChatTemplate:
        raise InputError("this model has no chat template, so it cannot answer chat prompts")

    def encode(self, text: str) -> list[int]:
        raise InputError("this model has no tokenizer, so prompts must be token ids")


def check_context(context: int | None, prompt_length: int, length: int) -> None:
    if context is not None and prompt_length + length > context:
        raise InputError(
            f"a prompt of {prompt_length} tokens and length={length} exceed the model's context of {context} tokens"
        )
