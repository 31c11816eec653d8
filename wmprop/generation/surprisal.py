"""How surprising a language model finds each token of a text."""

from typing import Any

import numpy as np

from wmprop.generation.requests import Sampling
from wmprop.watermark import keyed

# A long text is read in windows of this many tokens, each starting with some that the last one has done.
WINDOW, OVERLAP = 1024, 128


def surprisals(source: Any, tokens: np.ndarray, first: int = 1, sampling: Sampling | None = None) -> np.ndarray:
    """-log p of `tokens[first:]`, each after those before it. Infinite where `sampling` could not have drawn it."""
    sampling, ops = sampling or Sampling(), source.ops
    window, chunk = min(source.context or WINDOW, WINDOW), max(1, ops.CHUNK_LOGITS // source.vocabulary)
    log_odds, done, no_bans = np.zeros(len(tokens), np.float32), first, np.empty(0, np.int64)
    while done < len(tokens):
        start = max(done - min(OVERLAP, window // 2), 0) if done > window // 2 else 0
        end = min(start + window + 1, len(tokens))
        logits = source.logits_after(tokens[start : end - 1], end - done)
        for positions in np.array_split(np.arange(done, end), -(-(end - done) // chunk)):
            scales = np.full(len(positions), 1 / sampling.temperature, np.float32)
            prepared = ops.prepare(
                logits, positions - done, scales, source.vocabulary, no_bans, sampling.top_k, sampling.top_p
            )
            # Only the token's log-odds are wanted, so any state serves.
            states = np.zeros((len(positions), keyed.STATE_WORDS), np.uint32)
            found = ops.rivals(prepared, states, tokens[positions], np.ones(1, np.float32))
            log_odds[positions] = ops.to_host([found])[:, 0, 0]
        done = end
    return np.logaddexp(0, -np.nan_to_num(log_odds[first:], nan=np.inf))  # NaN: the token had no rival left
