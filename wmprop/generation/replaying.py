"""Runs the generating model over a text again, to learn how the keyed draw should have fallen at each position."""

from dataclasses import replace
from typing import Any

import numpy as np

from wmprop import ragged
from wmprop.checks import InputError
from wmprop.generation.api import load_model
from wmprop.generation.prompts import encode
from wmprop.generation.reading import Reading
from wmprop.watermark import keyed
from wmprop.watermark.pivots import REPLAY_TEMPERATURES, Pivots
from wmprop.watermark.scoring import Watermark

OVERLAP = 512  # a draw is reproduced only as well as the context that the model sees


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
    reading, ops, width = Reading(source, documents, prompts), source.ops, watermark.context_width
    tokens, scales = reading.tokens, (1 / REPLAY_TEMPERATURES).astype(np.float32)
    wanted = (tokens < source.vocabulary) & ~np.isin(tokens, source.end_tokens)
    for _, first, end in reading.bounds:
        wanted[first:end][:width] = False

    def rivals(logits: Any, rows: np.ndarray, places: np.ndarray) -> Any:
        ones = np.ones(len(rows), np.float32)
        prepared = ops.prepare(logits, rows, ones, source.vocabulary, source.end_tokens, 0, 1.0)
        states = keyed.states(watermark.key, tokens[places[:, None] + np.arange(-width, 0)])
        return ops.rivals(prepared, states, tokens[places], scales)

    return np.concatenate(reading.measure(rivals, np.full((len(scales), 2), np.nan, np.float32), wanted, OVERLAP))
