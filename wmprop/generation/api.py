"""`wmprop.generate` and `wmprop.load_model`."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from wmprop import ragged, seeds
from wmprop.checks import InputError, integer, number
from wmprop.generation.loop import Corpus, Request, Sampling, decode
from wmprop.generation.source import Source, check_context
from wmprop.generation.synthetic import Synthetic
from wmprop.watermark.scoring import Watermark

MAX_TOKENS = 10**9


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
    method: str = "gumbel",
    *,
    key: int,
    length: int = 200,
    epsilon: float = 1.0,
    temperature: float = 1.0,
    top_k: int = 0,
    top_p: float = 1.0,
    context_width: int = 4,
    seed: int = 0,
    batch_size: int | None = None,
    **options: Any,
) -> Corpus:
    """Continue each prompt by `length` tokens, each watermarked with probability `epsilon`.

    Prompts are strings or token ids; a number has the model sample that many. `options` go to the scheme.
    """
    watermark = Watermark.create(method, key=key, context_width=context_width, keying="vllm", **options)
    sampling, epsilon = Sampling(temperature, top_k, top_p), number("epsilon", epsilon, 0, 1)
    length, seed = integer("length", length, 1), integer("seed", seed, 0)
    batch_size = None if batch_size is None else integer("batch_size", batch_size, 1)
    check_size(prompts if isinstance(prompts, int) else len(prompts), length)
    source = load_model(model)
    encoded = (
        sample_prompts(source, prompts, 32, seed, "corpus") if isinstance(prompts, int) else encode(source, prompts)
    )
    check_context(source.context, max(map(len, encoded)), length)
    requests = [
        Request(prompt, seeds.derive(seed, "corpus", index), sampling, watermark, epsilon)
        for index, prompt in enumerate(encoded)
    ]
    return decode(source, requests, length, batch_size)


def check_size(count: int, length: int) -> None:
    if count < 1 or count * length > MAX_TOKENS:
        raise InputError(f"generate takes at least one prompt and makes at most {MAX_TOKENS:,} tokens")


def encode(source: Source, prompts: Any) -> list[np.ndarray]:
    prompts = [prompts] if isinstance(prompts, str) else prompts
    if isinstance(prompts, list | tuple) or getattr(prompts, "dtype", np.dtype(int)) in (object, "str"):
        prompts = [source.encode(prompt) if isinstance(prompt, str) else prompt for prompt in prompts]
    flat, offsets = ragged.flatten_tokens(prompts, "prompts")
    if flat.size and flat.max() >= source.vocabulary:
        raise InputError(f"prompts hold token id {flat.max()}, but the model has only {source.vocabulary} tokens")
    return [prompt if len(prompt) else np.array([source.start_token]) for prompt in ragged.split(flat, offsets)]


def sample_prompts(
    source: Source, count: int, length: int, seed: int, role: str, avoid: Sequence[np.ndarray] = ()
) -> list[np.ndarray]:
    """Distinct, unwatermarked prompts. One that is stuck in a loop is drawn again: its text would be too."""
    taken = {tuple(prompt.tolist()) for prompt in avoid}
    prompts: list[np.ndarray] = []
    tried, start = 0, np.array([source.start_token])
    while len(prompts) < count:
        if tried > 20 * count + 100:
            raise InputError(f"the model gives too few distinct prompts of {length} tokens; make them longer")
        indices = range(tried, tried + (count - len(prompts)) * 9 // 8 + 1)
        requests = [Request(start, seeds.derive(seed, f"{role} prompt", index), Sampling()) for index in indices]
        for written in decode(source, requests, length - 1).tokens:
            prompt = np.concatenate([start, written])
            tokens = tuple(prompt.tolist())
            if tokens not in taken and len(set(tokens)) >= min(length, 32) / 2 and tokens[-1] != tokens[-2]:
                taken.add(tokens)
                prompts.append(prompt)
        tried = indices.stop
    return prompts[:count]
