"""`wmprop generate`."""

import json
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from wmprop.checks import InputError, integer, number
from wmprop.cli import settings
from wmprop.documents.chats import read_chats
from wmprop.documents.files import read_texts
from wmprop.generation import api
from wmprop.generation.chat import Chat, as_chat
from wmprop.generation.loop import decode
from wmprop.generation.prompts import chats_for, prompts_for
from wmprop.generation.requests import Sampling, check_can_generate, requests_for
from wmprop.generation.source import check_context
from wmprop.watermark.keyings.transformers_base import TransformersKeying
from wmprop.watermark.scoring import Watermark

T = TypeVar("T")


class Written(NamedTuple):
    tokenizer: Any
    prompts: list[str]
    """Of a chat, its last turn."""
    documents: list[np.ndarray]


def write_documents(
    options: Namespace, watermark: Watermark, secrets: settings.Secrets, epsilon: float = 1.0
) -> Written:
    sampling, seed = Sampling(options.temperature, options.top_k, options.top_p), integer("--seed", options.seed, 0)
    length, scheme, key = integer("--length", options.length, 1), watermark.scheme, watermark.key
    chats = _chats(options) if options.chat or options.task else []
    texts = [text for chat in chats for _, text in chat] or _given(options, str, read_texts)
    if any(map(secrets.guard.finds, texts)):
        raise InputError("a prompt holds the key, which would show in the output")
    if not isinstance(scheme, TransformersKeying):
        check_can_generate(watermark)
    if number("--epsilon", epsilon, 0, 1) < 1 and isinstance(scheme, TransformersKeying):
        raise InputError("transformers watermarks every token, so --epsilon must be 1")
    count = len(chats or texts) or integer("--count", options.count, 1)
    api.check_size(count, length)
    if watermark.undecided:
        print(f"Writing with the keying of {watermark.keying_name}; see --engine and --device", file=sys.stderr)
    source = api.load_chat_model(options.model) if chats else api.load_model(options.model)
    if source.tokenizer is None:
        raise InputError(f"{options.model} has no tokenizer, so it cannot write text")
    prompts = source.template.prompts(chats) if chats else prompts_for(source, texts or count, seed)
    ends = source.template.ends if chats else None
    if isinstance(scheme, TransformersKeying):
        check_context(source.context, max(map(len, prompts)), length)
        every_end = () if ends is None else (*ends, *source.end_tokens.tolist())
        documents = scheme.write(
            options.model, key, watermark.context_width, prompts, length, sampling, seed, every_end
        )
    else:
        documents = decode(
            source, requests_for(prompts, sampling, watermark, epsilon, seed, ends=ends), length
        ).documents
    shown = [chat[-1][1] for chat in chats] or [source.tokenizer.decode(prompt.tolist()) for prompt in prompts]
    return Written(source.tokenizer, shown, documents)


def _given(options: Namespace, make: Callable[[str], T], read: Callable[[Path], Iterator[T]]) -> list[T]:
    prompts = [*map(make, options.prompt or []), *(read(Path(options.prompts)) if options.prompts else [])]
    if options.prompts and not prompts:
        raise InputError(f"{options.prompts} holds no prompts")
    return prompts


def _chats(options: Namespace) -> list[Chat]:
    if options.task and (options.prompt or options.prompts):
        raise InputError("--task picks built-in instructions; with prompts of your own, give --chat instead")
    own = _given(options, as_chat, read_chats)
    return own or chats_for(integer("--count", options.count, 1), options.seed, options.task or "all")


def run(options: Namespace) -> int:
    tokenizer, prompts, documents = write_documents(options, *settings.watermark_from(options), options.epsilon)
    for prompt, tokens in zip(prompts, documents, strict=True):
        text = tokenizer.decode(tokens.tolist())
        as_json = options.json or len(documents) > 1
        print(json.dumps({"prompt": prompt, "text": text}) if as_json else text)
    return 0
