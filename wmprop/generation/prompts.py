"""Prompts as token ids: a caller's own, those that the model samples, or built-in instructions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from wmprop import ragged, seeds
from wmprop.checks import InputError
from wmprop.generation.chat import Chat, as_chat
from wmprop.generation.instructions import instructions
from wmprop.generation.loop import decode
from wmprop.generation.requests import Request, Sampling
from wmprop.generation.source import Source

SAMPLED_LENGTH = 32


def prompts_for(source: Source, given: Any, seed: int) -> list[np.ndarray]:
    """From strings, token ids, or the number to sample."""
    sampled = isinstance(given, int)
    return sample_prompts(source, given, SAMPLED_LENGTH, seed, "corpus") if sampled else encode(source, given)


def chats_for(given: Any, seed: int, task: str = "all") -> list[Chat]:
    """From instructions, lists of messages, or the number of built-in instructions to take."""
    if isinstance(given, int):
        if given > len(built_in := instructions(task, seed)):
            raise InputError(f"there are {len(built_in):,} built-in instructions, not {given:,}; give your own")
        given = built_in[:given]
    single = isinstance(given, str) or isinstance(next(iter(given)), dict)
    return [as_chat(one) for one in ([given] if single else given)]


def encode(source: Source, prompts: Any) -> list[np.ndarray]:
    prompts = [prompts] if isinstance(prompts, str) else prompts
    if isinstance(prompts, list | tuple) or getattr(prompts, "dtype", np.dtype(int)) in (object, "str"):
        if any(isinstance(next(iter(one), None) if isinstance(one, list) else one, dict) for one in prompts):
            raise InputError("these prompts are messages, which a model answers only with chat=True")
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
