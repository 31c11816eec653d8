"""Tokenizes a text of any length in bounded memory."""

from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np

# A tokenizer needs hundreds of bytes for each token, so it sees one window at a time, with a margin on either side in
# which its cuts fall into step with those of the whole text.
WINDOW, MARGIN = 2**16, 2**9


def tokenize(
    tokenizer: Any, text: str, place: Callable[[np.ndarray], np.ndarray] | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Ids, and (tokens, 2): each token's start and end in `text`, or where `place` puts them."""
    ids, offsets = [np.empty(0, np.int32)], [np.empty((0, 2), np.int32)]
    for start in range(0, len(text), WINDOW):
        first, end = max(start - MARGIN, 0), start + WINDOW
        encoding = tokenizer.encode(text[first : end + MARGIN], add_special_tokens=False)
        bounds = first + np.fromiter(chain.from_iterable(encoding.offsets), np.int32).reshape(-1, 2)
        own = (bounds[:, 0] >= start) & (bounds[:, 0] < end)
        ids.append(np.array(encoding.ids, np.int32)[own])
        offsets.append(place(bounds[own]) if place else bounds[own])
    return np.concatenate(ids), np.concatenate(offsets)
