"""The readings of a text: as it was given, or with some changes undone; and the way back to its characters."""

import io
from array import array
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from wmprop.documents.changes import CHANGES, Edit
from wmprop.documents.tokens import tokenize

LIKELIEST = frozenset(change.name for change in CHANGES if change.chance >= 0.5)


@dataclass(frozen=True, eq=False)
class Reading:
    text: str
    undone: tuple[str, ...]
    seen: tuple[str, ...]
    """The changes of which the text shows signs, undone or not."""
    weight: float
    """Each of those is a fork, taken by its chance, so the weights of all the readings of one text sum to 1."""
    margin: int
    """Characters of BOM and blank space that were dropped from the start."""
    steps: tuple[np.ndarray, ...]
    """For each change undone, (4, edits): the start and end of each edit in the text before it, then in that after."""

    @classmethod
    def of(cls, given: str, undo: Collection[str] = ()) -> "Reading":
        text = given.removeprefix("\ufeff").lstrip()
        margin, text = len(given) - len(text), text.rstrip()
        undone, seen, steps, weight = [], [], [], 1.0
        for change in CHANGES:
            edits = change.edits(text)
            if (first := next(edits, None)) is None:
                continue
            seen.append(change.name)
            weight *= change.chance_in(text) if change.name in undo else 1 - change.chance_in(text)
            if change.name in undo:
                text, step = _apply(text, chain([first], edits))
                undone.append(change.name)
                steps.append(step)
        return cls(text, tuple(undone), tuple(seen), weight, margin, tuple(steps))

    def tokenize(self, tokenizer: Any) -> tuple[np.ndarray, np.ndarray]:
        """Ids, and (tokens, 2): each token's start and end in the text as it was given."""
        return tokenize(tokenizer, self.text, self._as_given)

    def sites(self, change: str) -> np.ndarray:
        """Where in the text as given this change was undone."""
        place = self.undone.index(change)
        return self._as_given(self.steps[place][:2, 1:].T, place)[:, 0]

    def _as_given(self, offsets: np.ndarray, steps: int | None = None) -> np.ndarray:
        """From the text after so many steps, or after all."""
        for old_starts, old_ends, new_starts, new_ends in reversed(self.steps[:steps]):
            starts, ends = offsets.T
            # The last edit that begins by the token's first character, and by its last.
            first, last = np.searchsorted(new_starts, [starts, np.maximum(ends - 1, starts)], "right") - 1
            starts = np.where(starts < new_ends[first], old_starts[first], old_ends[first] + starts - new_ends[first])
            offsets = np.column_stack([starts, old_ends[last] + np.maximum(ends - new_ends[last], 0)])
        return offsets + self.margin


def _apply(text: str, edits: Iterable[Edit]) -> tuple[str, np.ndarray]:
    result, bounds, done = io.StringIO(newline=""), array("i", [0, 0, 0, 0]), 0
    for start, end, earlier in edits:
        result.write(text[done:start])
        bounds.extend((start, end, result.tell(), result.tell() + len(earlier)))
        result.write(earlier)
        done = end
    result.write(text[done:])
    return result.getvalue(), np.array(bounds, np.int32).reshape(-1, 4).T.copy()
