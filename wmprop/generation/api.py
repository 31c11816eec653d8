"""`wmprop.generate` and `wmprop.load_model`, and plain answers of a chat model."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from wmprop import hub
from wmprop.checks import InputError, integer, number
from wmprop.generation.chat import as_chat
from wmprop.generation.loop import decode
from wmprop.generation.prompts import chats_for, prompts_for
from wmprop.generation.requests import Request, Sampling, check_can_generate, requests_for
from wmprop.generation.source import Source
from wmprop.generation.synthetic import Synthetic
from wmprop.watermark.schemes.base import Scheme
from wmprop.watermark.scoring import Watermark

MAX_TOKENS = 10**9


@dataclass(frozen=True, eq=False)
class Corpus:
    """A row for each document, without its prompt: matrices or, of a chat model's answers, lists of arrays."""

    tokens: Any
    watermarked: Any
    pivots: Any
    """As the generator saw them, with the prompt as context; NaN where a context was short."""
    prompts: list[np.ndarray]
    """As the model read them."""
    tokenizer: Any = field(default=None, repr=False)

    @cached_property
    def texts(self) -> list[str]:
        if self.tokenizer is None:
            raise InputError("this model has no tokenizer, so its documents are token ids alone")
        return self.tokenizer.decode_batch([tokens.tolist() for tokens in self.tokens])


@dataclass(frozen=True)
class Answer:
    text: str
    ended: bool
    """False if it was cut off at its length."""


def load_model(model: Any, **options: Any) -> Source:
    """Load once to generate many times: a hub name, a folder, a transformers model or "synthetic"."""
    if isinstance(model, Source):
        return model
    if isinstance(model, str) and model == "synthetic":
        return Synthetic(**options)
    from wmprop.generation.language_model import LanguageModel

    if isinstance(model, str | os.PathLike):
        return LanguageModel.load(os.fspath(model), **options)
    return LanguageModel(model, **options)


def generate(
    model: Any,
    prompts: Sequence[Any] | np.ndarray | int,
    method: str | Scheme = "gumbel",
    *,
    key: int,
    chat: bool = False,
    length: int = 200,
    epsilon: float = 1.0,
    temperature: float = 1.0,
    top_k: int = 0,
    top_p: float = 1.0,
    context_width: int = 4,
    keying: str = "vllm",
    seed: int = 0,
    batch_size: int | None = None,
    **options: Any,
) -> Corpus:
    """Continue each prompt by `length` tokens, each watermarked with probability `epsilon`.

    Prompts are strings or token ids; a number has the model sample that many. `options` go to the scheme.
    With `chat`, they are instructions or lists of messages, a number takes built-in ones, and `length` is the most.
    """
    watermark = Watermark.create(method, key=key, context_width=context_width, keying=keying, **options)
    check_can_generate(watermark)
    sampling, epsilon = Sampling(temperature, top_k, top_p), number("epsilon", epsilon, 0, 1)
    length, seed = integer("length", length, 1), integer("seed", seed, 0)
    batch_size = None if batch_size is None else integer("batch_size", batch_size, 1)
    check_size(prompts if isinstance(prompts, int) else len(prompts), length)
    if chat:
        chats, source = chats_for(prompts, seed), load_chat_model(model)
        encoded, ends = source.template.prompts(chats), source.template.ends
    else:
        source = load_model(model)
        encoded, ends = prompts_for(source, prompts, seed), None
    decoded = decode(source, requests_for(encoded, sampling, watermark, epsilon, seed, ends=ends), length, batch_size)
    pivots = _pivots_after(encoded, decoded.documents, watermark)
    if chat:
        return Corpus(decoded.documents, decoded.cut(decoded.watermarked), pivots, encoded, source.tokenizer)
    return Corpus(decoded.tokens, decoded.watermarked, np.array(pivots), encoded, source.tokenizer)


def complete(
    model: Any,
    chats: Sequence[Any],
    length: int | Sequence[int] = 200,
    *,
    temperature: float = 0.0,
    top_k: int = 0,
    top_p: float = 1.0,
    seeds: Sequence[int] | None = None,
) -> list[Answer]:
    """A chat model's answer to each instruction or list of messages, with no watermark.

    `length` is the most tokens of all, or of each. A temperature of 0 takes the likeliest token.
    """
    if not len(chats):
        return []
    sampling = Sampling(temperature, top_k, top_p) if temperature else Sampling(top_k=1)
    limits = [integer("length", limit, 1) for limit in np.broadcast_to(length, len(chats))]
    source = load_chat_model(model)
    prompts, ends = source.template.prompts([as_chat(chat) for chat in chats]), source.template.ends
    requests = [
        Request(prompt, integer("seed", seed, 0), sampling, ends=ends, limit=limit)
        for prompt, seed, limit in zip(prompts, range(len(chats)) if seeds is None else seeds, limits, strict=True)
    ]
    return [
        Answer(source.tokenizer.decode(tokens.tolist()), len(tokens) < limit)
        for tokens, limit in zip(decode(source, requests, max(limits)).documents, limits, strict=True)
    ]


def load_chat_model(model: Any) -> Source:
    """One with no template is refused before its weights are fetched."""
    if isinstance(model, str | os.PathLike) and model != "synthetic":
        hub.check_chat_template(os.fspath(model))
    return load_model(model)


def check_size(count: int, length: int) -> None:
    if count < 1 or count * length > MAX_TOKENS:
        raise InputError(f"generate takes at least one prompt and makes at most {MAX_TOKENS:,} tokens")


def _pivots_after(prompts: list[np.ndarray], documents: list[np.ndarray], watermark: Watermark) -> list[np.ndarray]:
    leads = [prompt[-watermark.context_width :] for prompt in prompts]
    scored = watermark.score([np.concatenate(pair) for pair in zip(leads, documents, strict=True)])
    return [values[len(lead) :] for lead, values in zip(leads, scored.values, strict=True)]
