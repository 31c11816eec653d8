"""What another engine's keying may add to a `Scorer`."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from wmprop.watermark import keyed
from wmprop.watermark.schemes.base import Scheme, Scorer, binomial_levels, spread
from wmprop.watermark.schemes.synthid import SynthId

# Knuth's MMIX multiplier, with which DeepMind's SynthID hashes, and so transformers' and SGLang's.
MULTIPLIER = np.uint64(6364136223846793005)
DEEPEST_EQUIVALENT = 32


@dataclass(frozen=True)
class Keying(Scorer):
    marked_contexts: ClassVar[int | None] = None
    """The engine leaves an answer unwatermarked after this many distinct contexts."""

    @property
    @abstractmethod
    def name(self) -> str:
        """As a report says which keying matched."""

    def checked_key(self, key: Any) -> Any:
        """The key as the other methods take it, or an InputError that does not show it."""
        return key

    def null(self, key: Any) -> tuple[tuple[float, ...] | None, Scheme]:
        """`levels` and `equivalent()`, for a keying in which they depend on the key."""
        return self.levels, self.equivalent()


@dataclass(frozen=True)
class Tournament(Keying):
    """SynthID under any keying: each of the keys gives a token one bit."""

    depth: int = 30
    """The number of keys."""
    several_keys: ClassVar[bool] = True

    @property
    def levels(self) -> tuple[float, ...]:
        return tuple(binomial_levels(self.depth, 0.5).tolist())

    def equivalent(self) -> Scheme:
        return SynthId(min(self.depth, DEEPEST_EQUIVALENT))

    def pivots_of(self, bits: np.ndarray, levels: Any, contexts: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        """From the bits (positions, layers), and the null CDF of their count."""
        return spread(bits.sum(axis=1, dtype=int), np.asarray(levels), jitter(contexts, tokens))


def jitter(contexts: np.ndarray, tokens: np.ndarray) -> np.ndarray:
    """Uniforms that owe nothing to the key, to spread a discrete statistic with."""
    return keyed.uniforms(keyed.states(0, contexts), keyed.SPARE_TOKEN - tokens)


def hash_rows(start: int, rows: np.ndarray) -> np.ndarray:
    """SynthID's hash of each row of token ids: h <- (h + id) * MULTIPLIER + 1, in wrapping 64-bit arithmetic."""
    hashes = np.full(len(rows), start, np.uint64)
    for column in rows.T.astype(np.uint64):
        hashes = (hashes + column) * MULTIPLIER + np.uint64(1)
    return hashes


def chosen(logits: Any, tokens: np.ndarray) -> Any:
    """Tokens that were drawn on the host, as an array of the logits' own kind and device."""
    logits[np.arange(len(tokens)), tokens] = np.inf
    return logits.argmax(-1)
