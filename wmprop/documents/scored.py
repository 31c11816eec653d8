"""A document together with its pivots."""

from dataclasses import dataclass
from itertools import pairwise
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
    """As it was given. A record that brings its own scores may lack it, and always lacks the next three."""
    ids: np.ndarray | None = None
    watermark: Watermark | None = None
    tokenizer: Any = None

    def pieces(self, window: slice) -> list[str]:
        """The text of each of some tokens, with what lies before it: some tokenizers' offsets leave out the space."""
        assert self.text is not None
        first = self.offsets[window.start - 1, 1] if window.start else self.offsets[0, 0]
        ends = np.maximum.accumulate(np.append(first, self.offsets[window, 1]))
        return [self.text[start:end] for start, end in pairwise(ends.tolist())]


def sizes_of(offsets: np.ndarray) -> np.ndarray:
    """For how many characters each of a document's tokens stands. Those between two count with the later one."""
    ends = np.concatenate([offsets[:1, 0], np.maximum.accumulate(offsets[:, 1])])
    return ends[1:] - ends[:-1]
