"""`wmprop.generate` and `wmprop.load_model`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from wmprop.checks import InputError, integer, number
from wmprop.generation.loop import decode
from wmprop.generation.prompts import prompts_for
from wmprop.generation.requests import Sampling, check_can_generate, requests_for
from wmprop.generation.source import Source
from wmprop.generation.synthetic import Synthetic
from wmprop.watermark.schemes.base import Scheme
from wmprop.watermark.scoring import Watermark

MAX_TOKENS = 10**9


@dataclass(frozen=True, eq=False)
class Corpus:
    """(documents, length) each, without the prompts."""

    tokens: np.ndarray
    watermarked: np.ndarray
    pivots: np.ndarray
    """As the generator saw them, with the prompt as context; NaN where a context was short."""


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
    """
    watermark = Watermark.create(method, key=key, context_width=context_width, keying=keying, **options)
    check_can_generate(watermark)
    sampling, epsilon = Sampling(temperature, top_k, top_p), number("epsilon", epsilon, 0, 1)
    length, seed = integer("length", length, 1), integer("seed", seed, 0)
    batch_size = None if batch_size is None else integer("batch_size", batch_size, 1)
    check_size(prompts if isinstance(prompts, int) else len(prompts), length)
    source = load_model(model)
    encoded = prompts_for(source, prompts, length, seed)
    decoded = decode(source, requests_for(encoded, sampling, watermark, epsilon, seed), length, batch_size)
    return Corpus(decoded.tokens, decoded.watermarked, _pivots_after(encoded, decoded.tokens, watermark))


def check_size(count: int, length: int) -> None:
    if count < 1 or count * length > MAX_TOKENS:
        raise InputError(f"generate takes at least one prompt and makes at most {MAX_TOKENS:,} tokens")


def _pivots_after(prompts: list[np.ndarray], tokens: np.ndarray, watermark: Watermark) -> np.ndarray:
    width, length = watermark.context_width, tokens.shape[1]
    texts = [np.concatenate([prompt[-width:], row]) for prompt, row in zip(prompts, tokens, strict=True)]
    return np.array([values[-length:] for values in watermark.score(texts).values])
