"""Documents of different lengths, held as one flat array and the offsets that divide it."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from wmprop.checks import InputError

MAX_TOKEN = 2**31 - 1


def flatten(documents: Any, what: str) -> tuple[np.ndarray, np.ndarray]:
    """Accept one document, a matrix or a ragged list."""
    if hasattr(documents, "detach"):
        documents = documents.detach().cpu().numpy()
    try:
        if isinstance(documents, np.ndarray) and documents.ndim == 2:
            flat, offsets = documents.reshape(-1), np.arange(len(documents) + 1) * documents.shape[1]
        else:
            single = len(documents) == 0 or np.ndim(documents[0]) == 0
            rows = [np.asarray(row) for row in ([documents] if single else documents)]
            flat, offsets = np.concatenate([row for row in rows if row.size] or [np.empty(0, int)]), offsets_of(rows)
        if flat.ndim == 1 and flat.dtype.kind in "iuf":
            return flat, offsets
    except (TypeError, ValueError, KeyError):
        pass
    raise InputError(f"{what} must be numbers: one document, a matrix or a list of documents")


def flatten_tokens(documents: Any, what: str = "tokens") -> tuple[np.ndarray, np.ndarray]:
    flat, offsets = flatten(documents, what)
    if flat.size and (flat.dtype.kind == "f" or flat.min() < 0 or flat.max() > MAX_TOKEN):
        raise InputError(f"{what} must be token ids: whole numbers from 0 to {MAX_TOKEN:,}")
    return flat.astype(np.int64), offsets


def offsets_of(documents: Sequence[Any]) -> np.ndarray:
    return np.cumsum([0, *map(len, documents)], dtype=np.int64)


def split(flat: np.ndarray, offsets: np.ndarray) -> list[np.ndarray]:
    return [flat[start:end] for start, end in pairwise(offsets)]


def sums(flat: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The sum over each document; 0 for an empty one."""
    filled, totals = np.diff(offsets) > 0, np.zeros(len(offsets) - 1, np.result_type(flat, np.int64))
    totals[filled] = np.add.reduceat(flat[: offsets[-1]], offsets[:-1][filled], dtype=totals.dtype)
    return totals
