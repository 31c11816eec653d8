"""Tokenizes a text of any length in bounded memory."""

from array import array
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
    ids, offsets = array("i"), array("i")  # these grow in place, where joining pieces would take twice the memory
    for start in range(0, len(text), WINDOW):
        first, end = max(start - MARGIN, 0), start + WINDOW
        encoding = tokenizer.encode(text[first : end + MARGIN], add_special_tokens=False)
        bounds = first + np.fromiter(chain.from_iterable(encoding.offsets), np.int32).reshape(-1, 2)
        own = (bounds[:, 0] >= start) & (bounds[:, 0] < end)
        ids.frombytes(np.array(encoding.ids, np.int32)[own].tobytes())
        offsets.frombytes((place(bounds[own]) if place else bounds[own]).astype(np.int32).tobytes())
    return np.asarray(ids, np.int32), np.asarray(offsets, np.int32).reshape(-1, 2)
