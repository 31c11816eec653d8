"""How good a corpus's text is: each measure of each document, and of all together."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sweeps.stages.base import Result
from wmprop import ragged
from wmprop.watermark import repeats

PHRASE = 4  # tokens, as in the usual seq-rep-4


def repetition(documents: list[np.ndarray]) -> tuple[np.ndarray, float]:
    """The share of a document's phrases that it has had before."""
    phrases = [
        repeats.fingerprints(sliding_window_view(one, PHRASE).astype(np.int64, order="C"))
        if len(one) >= PHRASE
        else np.empty(0, np.uint64)
        for one in documents
    ]
    offsets = ragged.offsets_of(phrases)
    counts, again = (
        np.diff(offsets),
        ragged.sums(repeats.earlier_occurrences(np.concatenate(phrases), offsets) > 0, offsets),
    )
    return np.divide(again, counts, np.full(len(counts), np.nan), where=counts > 0), again.sum() / max(counts.sum(), 1)


def perplexity(judged: list[Result]) -> tuple[np.ndarray, float]:
    surprisals, tokens = (np.concatenate([part.arrays[name] for part in judged]) for name in ("surprisal", "tokens"))
    return np.exp(surprisals), float(np.exp(np.nansum(surprisals * tokens) / tokens.sum()))
