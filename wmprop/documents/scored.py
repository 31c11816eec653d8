"""A document together with its pivots."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from wmprop.watermark.pivots import Pivots
from wmprop.watermark.scoring import Watermark


@dataclass(frozen=True, eq=False)
class ScoredText:
    """One document, as one reading and one keying score it."""

    pivots: Pivots
    offsets: np.ndarray
    """(tokens, 2): each token's start and end, in characters of the text as it was given."""
    text: str | None = None
    """As it was given. It is None, like the next three, where a record brought its own scores."""
    ids: np.ndarray | None = None
    watermark: Watermark | None = None
    tokenizer: Any = None


def sizes_of(offsets: np.ndarray) -> np.ndarray:
    """For how many characters each of a document's tokens stands. Those between two count with the later one."""
    ends = np.concatenate([offsets[:1, 0], np.maximum.accumulate(offsets[:, 1])])
    return ends[1:] - ends[:-1]
