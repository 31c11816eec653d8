"""`wmprop generate`."""

import json
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

from wmprop.checks import InputError, integer, number
from wmprop.cli import common
from wmprop.documents.files import read_texts
from wmprop.generation import api
from wmprop.generation.prompts import prompts_for
from wmprop.generation.requests import Sampling
from wmprop.watermark.scoring import Watermark


def write_documents(
    options: Namespace, watermark: Watermark, epsilon: float = 1.0
) -> tuple[Any, list[np.ndarray], list[np.ndarray]]:
    """The model's tokenizer, the prompts and the documents."""
    sampling, length = (
        Sampling(options.temperature, options.top_k, options.top_p),
        integer("--length", options.length, 1),
    )
    texts = [*(options.prompt or []), *(read_texts(Path(options.prompts)) if options.prompts else [])]
    if options.prompts and not texts:
        raise InputError(f"{options.prompts} holds no prompts")
    if number("--epsilon", epsilon, 0, 1) < 1 and watermark.keying != "vllm":
        raise InputError("transformers watermarks every token, so --epsilon must be 1")
    count = len(texts) or integer("--count", options.count, 1)
    api.check_size(count, length)
    source: Any = api.load_model(options.model)
    if getattr(source, "tokenizer", None) is None:
        raise InputError(f"{options.model} has no tokenizer, so it cannot write text")
    prompts = prompts_for(source, texts or count, length, options.seed)
    if watermark.keying == "transformers":
        scorer: Any = watermark.scheme
        return (
            source.tokenizer,
            prompts,
            scorer.write(
                options.model, watermark.key, watermark.context_width, prompts, length, sampling, options.seed
            ),
        )
    corpus = api.generate(
        source,
        prompts,
        **{name: value for name, value in watermark.settings.items() if name != "keying"},
        key=watermark.key,
        length=length,
        epsilon=epsilon,
        seed=options.seed,
        **vars(sampling),
    )
    return source.tokenizer, prompts, list(corpus.tokens)


def run(options: Namespace) -> int:
    tokenizer, prompts, documents = write_documents(options, common.watermark_from(options), options.epsilon)
    for prompt, tokens in zip(prompts, documents, strict=True):
        text = tokenizer.decode(tokens.tolist())
        as_json = options.json or len(documents) > 1
        print(json.dumps({"prompt": tokenizer.decode(prompt.tolist()), "text": text}) if as_json else text)
    return 0
