"""Seeks the reading and keying under which a text shows a watermark, without trying every one.

Each reading and keying has a weight that the text alone decides, the weights sum to 1, and a p-value is divided by its
weight. That keeps it valid however the search has gone, so the search may be rough and stop early.
"""

import math
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numba import njit

from wmprop.documents.readings import LIKELIEST, Reading
from wmprop.documents.scored import ScoredText
from wmprop.watermark.pivots import Pivots
from wmprop.watermark.scoring import Watermark

# In standard deviations. A text that shows less than the first gets no further readings, which would restore too little
# to matter. Chance does not reach the second.
PROMISING, CLEAR = 1.25, 5.0
BLOCK = 32
# Of a longer text, one reading is in memory at a time, and is tokenized again if it is needed again.
LONGEST_KEPT = 500_000


@dataclass(frozen=True, eq=False)
class Candidate(ScoredText):
    reading: tuple[str, ...] = ()
    """The changes that were undone."""


@dataclass(frozen=True)
class Trial:
    reading: Reading
    keying: Watermark
    weight: float
    strength: float
    checksum: int
    """Of the tokens."""

    @property
    def merit(self) -> float:
        """Roughly the log of its posterior odds."""
        return max(self.strength, 0) ** 2 / 2 + math.log(self.weight)


class Search:
    def __init__(self, text: str, tokenizer: Any, keyings: Sequence[Watermark]) -> None:
        self.text, self.tokenizer, self.keyings = text, tokenizer, keyings
        self.likeliest, self.is_long = Reading.of(text, LIKELIEST), len(text) > LONGEST_KEPT
        self._tokens: dict[Reading, tuple[np.ndarray, np.ndarray]] = {}
        self._candidates: dict[tuple[Reading, Watermark], Candidate] = {}

    def candidates(self) -> Iterator[tuple[Candidate, float]]:
        """With their weights: the likeliest reading under each keying, then the best if that is another.

        A total needs the former, since the best of several tries is biased. A long text gets one or the other.
        """
        best = self.best() if self.likeliest.seen or (self.is_long and len(self.keyings) > 1) else None
        if best and self.is_long and best.strength >= CLEAR:
            yield self.candidate(best.reading, best.keying), best.weight
            return
        for keying in self.keyings:
            is_best = best and best.reading is self.likeliest and best.keying is keying
            weight = best.weight if best and is_best else self.likeliest.weight / len(self.keyings)
            yield self.candidate(self.likeliest, keying), weight
        if best and best.reading is not self.likeliest and not self.is_long:
            yield self.candidate(best.reading, best.keying), best.weight

    def best(self) -> Trial:
        """Starts from the likeliest reading or the text as given, and tries each change the other way once."""
        starts = [self.likeliest, *([Reading.of(self.text)] if self.likeliest.undone else [])]
        best, *others = (
            max((self._try(reading, keying) for keying in self.keyings), key=lambda trial: trial.strength)
            for reading in starts
        )
        for other in others:
            best = _better(best, other)
        if best.strength < PROMISING:
            return best
        tried, flipped = {reading.undone for reading in starts}, set()
        while name := next((name for name in best.reading.seen if name not in flipped), None):
            flipped.add(name)
            reading = Reading.of(self.text, {name} ^ {*best.reading.undone})
            if reading.undone not in tried and (self.is_long or self._may_gain(best, reading, name)):
                tried.add(reading.undone)
                best = _better(best, self._try(reading, best.keying))
        return best

    def candidate(self, reading: Reading, keying: Watermark) -> Candidate:
        if known := self._candidates.get((reading, keying)):
            return known
        ids, offsets = self.tokens(reading)
        candidate = Candidate(keying.score(ids), offsets, self.text, ids, keying, self.tokenizer, reading.undone)
        if not self.is_long:
            self._candidates[reading, keying] = candidate
        return candidate

    def tokens(self, reading: Reading) -> tuple[np.ndarray, np.ndarray]:
        if reading not in self._tokens:
            if self.is_long:
                self._tokens.clear()
            self._tokens[reading] = reading.tokenize(self.tokenizer)
        return self._tokens[reading]

    def _may_gain(self, best: Trial, other: Reading, change: str) -> bool:
        """Whether `other` would win if it made the tokens at the change's sites as strong as the rest are."""
        candidate = self.candidate(best.reading, best.keying)
        sites = (other if change in other.undone else best.reading).sites(change)
        places = np.searchsorted(candidate.offsets[:, 1], sites)[:, None] + np.arange(best.keying.context_width + 2)
        touched, scored = np.zeros(len(candidate.offsets), bool), candidate.pivots.flat_scored
        touched[places[places < len(touched)]] = True
        rest, count = candidate.pivots.flat[scored & ~touched], candidate.pivots.scored_tokens
        if 2 * len(rest) <= count or (now := _deviations(candidate.pivots.flat[scored], count)) < best.strength / 2:
            return True  # too little is untouched to tell, or the watermark lies in one stretch of a longer text
        hoped = _deviations(rest, count)
        return (max(hoped, 0) ** 2 - now**2) / 2 > math.log(best.reading.weight / other.weight)

    def _try(self, reading: Reading, keying: Watermark) -> Trial:
        candidate = self.candidate(reading, keying)
        assert candidate.ids is not None
        weight = reading.weight / len(self.keyings)
        return Trial(reading, keying, weight, strength(candidate.pivots), zlib.crc32(candidate.ids.data))


def _better(best: Trial, other: Trial) -> Trial:
    if (other.checksum, other.keying) == (best.checksum, best.keying):  # one try, not two: a tokenizer may normalise
        return replace(best, weight=best.weight + other.weight)
    return other if other.merit > best.merit else best


def _deviations(values: np.ndarray, count: int) -> float:
    """How far so many pivots with this mean lie above chance."""
    return float(values.mean() - 0.5) * math.sqrt(12 * count)


def strength(pivots: Pivots) -> float:
    """How far the pivots lie above chance, in standard deviations: in the whole text, or in a stretch of it."""
    return _strength(pivots.flat, pivots.flat_scored) if pivots.scored_tokens else 0.0


@njit(cache=True, nogil=True)
def _strength(values: np.ndarray, scored: np.ndarray) -> float:
    edges = -(-len(values) // BLOCK) + 1
    sums, counts, total, count = np.zeros(edges), np.zeros(edges), 0.0, 0
    for position in range(len(values)):
        if scored[position]:
            total, count = total + values[position] - 0.5, count + 1
        sums[position // BLOCK + 1], counts[position // BLOCK + 1] = total, count
    best, width = total / math.sqrt(count / 12), 2
    while 2 * width < edges:
        luck = math.sqrt(2 * math.log(edges / width))  # the best of so many stretches stands about this high by chance
        for start in range(edges - width):
            spread = math.sqrt(max(counts[start + width] - counts[start], 1) / 12)
            best = max(best, (sums[start + width] - sums[start]) / spread - luck)
        width *= 4
    return best
