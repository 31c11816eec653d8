"""Runs the generating model over a text again, to learn how the keyed draw should have fallen at each position."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from wmprop import ragged
from wmprop.checks import InputError
from wmprop.generation.api import load_model
from wmprop.generation.prompts import encode
from wmprop.watermark import keyed
from wmprop.watermark.pivots import REPLAY_TEMPERATURES, Pivots
from wmprop.watermark.scoring import Watermark

WINDOW = 1024


def replay(model: Any, tokens: Any, method: str = "gumbel", *, key: Any, prompts: Any = None, **options: Any) -> Pivots:
    """Like `score`, with what `estimator="replay"` needs. Prompts help, but are not required."""
    watermark = Watermark.create(method, key=key, **options)
    check_replayable(watermark)
    pivots, source = watermark.score(tokens), load_model(model)
    documents = ragged.split(*ragged.flatten_tokens(tokens))
    prompts = None if prompts is None else encode(source, prompts)
    if prompts is not None and len(prompts) != len(documents):
        raise InputError(f"there are {len(prompts)} prompts for {len(documents)} documents")
    return replace(pivots, replayed=replay_documents(source, watermark, documents, prompts))


def can_replay(watermark: Watermark) -> bool:
    return (watermark.method, watermark.keying) == ("gumbel", "vllm")


def check_replayable(watermark: Watermark) -> None:
    if not can_replay(watermark):
        raise InputError("replay works with method=gumbel and keying=vllm only; use adaptive for other schemes")


def replay_documents(
    source: Any, watermark: Watermark, documents: list[np.ndarray], prompts: list[np.ndarray] | None = None
) -> np.ndarray:
    """(positions, temperatures, 2): the token's log-odds, and its best rival's Gumbel score. NaN without a context."""
    if not hasattr(source, "logits_after"):
        raise InputError("replay needs a language model")
    if max((document.max(initial=0) for document in documents), default=0) >= source.config.vocab_size:
        raise InputError("the text has token ids that this model lacks, so the model did not write it")
    prompts = prompts or [np.array([source.start_token])] * len(documents)
    return np.concatenate([_replay_one(source, watermark, *pair) for pair in zip(prompts, documents, strict=True)])


def _replay_one(source: Any, watermark: Watermark, prompt: np.ndarray, tokens: np.ndarray) -> np.ndarray:
    result = np.full((len(tokens), len(REPLAY_TEMPERATURES), 2), np.nan, np.float32)
    ops, width, whole = source.ops, watermark.context_width, np.concatenate([prompt, tokens])
    window, chunk = min(source.context or WINDOW, WINDOW), max(1, ops.CHUNK_LOGITS // source.vocabulary)
    scales, done = (1 / REPLAY_TEMPERATURES).astype(np.float32), width
    while done < len(tokens):
        # Past the first window, each one sees half a window of text that is already done.
        end = min(len(tokens), max(window + 1 - len(prompt), done + window // 2))
        logits = source.logits_after(whole[: len(prompt) + end - 1][-window:], end - done)
        for start in range(done, end, chunk):
            positions = np.arange(start, min(start + chunk, end))
            positions = positions[(tokens[positions] < source.vocabulary) & ~np.isin(tokens[positions], source.banned)]
            ones = np.ones(len(positions), np.float32)
            prepared = ops.prepare(logits, positions - done, ones, source.vocabulary, source.banned, 0, 1.0)
            states = keyed.states(watermark.key, sliding_window_view(tokens, width)[positions - width])
            result[positions] = ops.to_host([ops.rivals(prepared, states, tokens[positions], scales)])
        done = end
    return result
