"""Pivots: the per-token evidence that scoring gives and estimators take."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from wmprop import ragged
from wmprop.checks import InputError
from wmprop.watermark.schemes.base import Scheme

T = TypeVar("T")

# Text further apart than this is taken to have an entropy of its own, as another document has.
BLOCK_TOKENS = 2048
PER_POSITION = ("flat", "flat_scored", "phrases", "layers", "replayed")
REPLAY_TEMPERATURES = np.array([0.4, 0.55, 0.7, 0.85, 1.0, 1.2, 1.5])


@dataclass(frozen=True, eq=False)
class Pivots:
    """`values[i]` and `scored[i]` are aligned with the tokens of document i. A position with no context holds NaN."""

    flat: np.ndarray
    flat_scored: np.ndarray
    offsets: np.ndarray
    settings: dict[str, Any] | None = None
    """The scheme and its options, without the key. None for plain arrays."""
    levels: tuple[float, ...] | None = None
    """Of a discrete scheme: the edges between which a pivot's exact value is mere noise."""
    phrases: np.ndarray | None = None
    """Fingerprints of what seeds each pivot. Equal ones are not independent evidence."""
    layers: np.ndarray | None = None
    """Of a tournament: (positions, bytes), the token's bit in each layer, the first layer lowest. Without a watermark
    they are independent flips of one coin, and `levels` is the CDF of their count. None where that does not hold."""
    scheme: Scheme | None = None
    """Tells estimators how watermarked pivots are distributed. It holds no key, and is not stored."""
    replayed: np.ndarray | None = None
    """What `wmprop.replay` learned of each position from the generating model."""
    _memos: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, pivots: Any, what: str = "pivots") -> "Pivots":
        """Plain arrays count as pivots that are all scored."""
        if isinstance(pivots, Pivots):
            return pivots
        if isinstance(pivots, list | tuple) and pivots and all(isinstance(part, Pivots) for part in pivots):
            return cls.join(pivots)
        flat, offsets = ragged.flatten(pivots, what)
        if flat.size and not (flat.min() >= 0 and flat.max() <= 1):
            problem = "NaN" if np.isnan(flat).any() else "values outside [0, 1]"
            raise InputError(f"found {problem} in the {what}; pass numbers from 0 to 1, or what `wmprop.score` returns")
        return cls(np.array(flat, np.float64), np.ones(len(flat), bool), offsets)

    @classmethod
    def join(cls, parts: Sequence["Pivots"]) -> "Pivots":
        if len(parts) == 1:
            return parts[0]
        if any(part.settings and parts[0].settings and part.settings != parts[0].settings for part in parts):
            raise InputError("these pivots come from different watermark settings, so they cannot be joined")
        arrays: dict[str, Any] = {}
        for name in PER_POSITION:
            columns = [getattr(part, name) for part in parts]
            arrays[name] = None if any(column is None for column in columns) else np.concatenate(columns)
        lengths = np.concatenate([[0], *(np.diff(part.offsets) for part in parts)])
        return replace(parts[0], offsets=np.cumsum(lengths), **arrays)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, documents: int | slice) -> "Pivots":
        chosen = range(len(self))[documents]
        if isinstance(chosen, int):  # the same object each time, so that what is worked out of it is kept
            return self.memo(("document", chosen), lambda: self[chosen : chosen + 1])
        if chosen.step != 1:
            return Pivots.join([self[index] for index in chosen] or [self[:0]])
        return self.cut(self.offsets[chosen.start : chosen.start + len(chosen) + 1])

    def cut(self, offsets: np.ndarray) -> "Pivots":
        """The positions from the first of `offsets` to the last, as the documents that they divide."""
        window = slice(offsets[0], offsets[-1])
        arrays = {name: array[window] for name in PER_POSITION if (array := getattr(self, name)) is not None}
        return replace(self, offsets=offsets - offsets[0], **arrays)

    @property
    def context_width(self) -> int:
        """0 where it is not known."""
        return (self.settings or {}).get("context_width", 0)

    @cached_property
    def values(self) -> list[np.ndarray]:
        return ragged.split(self.flat, self.offsets)

    @cached_property
    def scored(self) -> list[np.ndarray]:
        return ragged.split(self.flat_scored, self.offsets)

    @cached_property
    def scored_tokens(self) -> int:
        return int(np.count_nonzero(self.flat_scored))

    @cached_property
    def blocks(self) -> np.ndarray:
        """Like `offsets`, with each long document cut into equal blocks and empty ones left out."""
        if len(self) == 1 and 0 < len(self.flat) <= BLOCK_TOKENS:
            return self.offsets
        lengths = np.diff(self.offsets)
        cuts = [
            np.linspace(start, start + length, -(-length // BLOCK_TOKENS) + 1).astype(np.int64)
            for start, length in zip(
                self.offsets[:-1][lengths > BLOCK_TOKENS], lengths[lengths > BLOCK_TOKENS], strict=True
            )
        ]
        return np.unique(np.concatenate([self.offsets, *cuts]))

    def memo(self, name: Hashable, compute: Callable[[], T]) -> T:
        """Work out a summary once: one reference serves many estimates."""
        if name not in self._memos:
            self._memos[name] = compute()
        return self._memos[name]

    def to_arrays(self) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        arrays = {name: array for name in (*PER_POSITION, "offsets") if (array := getattr(self, name)) is not None}
        return arrays, {"settings": self.settings, "levels": self.levels}

    @classmethod
    def from_arrays(
        cls, arrays: dict[str, np.ndarray], notes: dict[str, Any], scheme: Scheme | None = None
    ) -> "Pivots":
        own: dict[str, Any] = {name: arrays.get(name) for name in (*PER_POSITION, "offsets")}
        return cls(**own, settings=notes["settings"], levels=notes["levels"] and tuple(notes["levels"]), scheme=scheme)
