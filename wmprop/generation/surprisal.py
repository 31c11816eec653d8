"""How surprising a language model finds each token of a text."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from wmprop.generation.reading import Reading
from wmprop.generation.requests import Sampling
from wmprop.watermark import keyed

OVERLAP = 128


def surprisals_of(
    source: Any,
    documents: Sequence[np.ndarray],
    prompts: Sequence[np.ndarray] | None = None,
    sampling: Sampling | None = None,
) -> list[np.ndarray]:
    """-log p of each token of each document, after its prompt. Infinite where `sampling` could not have drawn it."""
    reading, ops, sampling = Reading(source, documents, prompts), source.ops, sampling or Sampling()
    truncation = source.vocabulary, np.empty(0, np.int64), int(sampling.top_k), float(sampling.top_p)

    def rivals(logits: Any, rows: np.ndarray, places: np.ndarray) -> Any:
        prepared = ops.prepare(logits, rows, np.full(len(rows), 1 / sampling.temperature, np.float32), *truncation)
        states = np.zeros((len(rows), keyed.STATE_WORDS), np.uint32)  # only the log-odds are wanted, so any serves
        return ops.rivals(prepared, states, reading.tokens[places], np.ones(1, np.float32))[:, 0, 0]

    log_odds = reading.measure(rivals, np.array(-np.inf, np.float32), reading.tokens < source.vocabulary, OVERLAP)
    return [np.logaddexp(0, -np.where(np.isnan(one), np.inf, one)) for one in log_odds]  # NaN: it had no rival left
