"""`wmprop generate`."""

import json
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from wmprop.checks import InputError, integer, number
from wmprop.cli import settings
from wmprop.documents.files import read_texts
from wmprop.generation import api
from wmprop.generation.prompts import prompts_for
from wmprop.generation.requests import Sampling
from wmprop.watermark.keyings.transformers_base import TransformersKeying
from wmprop.watermark.scoring import Watermark


class Written(NamedTuple):
    tokenizer: Any
    prompts: list[np.ndarray]
    documents: list[np.ndarray]


def write_documents(
    options: Namespace, watermark: Watermark, secrets: settings.Secrets, epsilon: float = 1.0
) -> Written:
    sampling = Sampling(options.temperature, options.top_k, options.top_p)
    length, scheme, key, seed = integer("--length", options.length, 1), watermark.scheme, watermark.key, options.seed
    texts = [*(options.prompt or []), *(read_texts(Path(options.prompts)) if options.prompts else [])]
    if options.prompts and not texts:
        raise InputError(f"{options.prompts} holds no prompts")
    if any(map(secrets.guard.finds, texts)):
        raise InputError("a prompt holds the key, which would show in the output")
    if number("--epsilon", epsilon, 0, 1) < 1 and isinstance(scheme, TransformersKeying):
        raise InputError("transformers watermarks every token, so --epsilon must be 1")
    count = len(texts) or integer("--count", options.count, 1)
    api.check_size(count, length)
    if watermark.undecided:
        print(f"Writing with the keying of {watermark.keying_name}; see --engine and --device", file=sys.stderr)
    source: Any = api.load_model(options.model)
    if getattr(source, "tokenizer", None) is None:
        raise InputError(f"{options.model} has no tokenizer, so it cannot write text")
    prompts = prompts_for(source, texts or count, length, seed)
    if isinstance(scheme, TransformersKeying):
        documents = scheme.write(options.model, key, watermark.context_width, prompts, length, sampling, seed)
    else:
        chosen = watermark.settings | vars(sampling)
        documents = list(
            api.generate(source, prompts, key=key, length=length, epsilon=epsilon, seed=seed, **chosen).tokens
        )
    return Written(source.tokenizer, prompts, documents)


def run(options: Namespace) -> int:
    tokenizer, prompts, documents = write_documents(options, *settings.watermark_from(options), options.epsilon)
    for prompt, tokens in zip(prompts, documents, strict=True):
        text = tokenizer.decode(tokens.tolist())
        as_json = options.json or len(documents) > 1
        print(json.dumps({"prompt": tokenizer.decode(prompt.tolist()), "text": text}) if as_json else text)
    return 0
