"""The paper's simulated next-token distributions: a Zipf-like head on a flat tail, drawn anew for every token."""

from collections.abc import Sequence

import numpy as np
from numba import njit

from wmprop.checks import integer, number
from wmprop.generation.kernels import cpu
from wmprop.generation.source import Continuation, Source
from wmprop.watermark import keyed
from wmprop.watermark.keyed import to_uniform, vocabulary_words

DISTRIBUTION = 2  # the purpose of these private states
LONGEST_HEAD = 15


@njit(cache=True, nogil=True)
def _fill(logits: np.ndarray, states: np.ndarray, dominance: float) -> None:
    size, head = logits.shape[1], np.empty(LONGEST_HEAD)
    shuffled, picks = np.arange(size), np.empty(LONGEST_HEAD, np.int64)
    for row in range(len(logits)):
        words = vocabulary_words(states[row], 4 + LONGEST_HEAD)
        d = dominance + (0.999 - dominance) * to_uniform(words[0])
        a, b = 0.95 + 0.55 * to_uniform(words[1]), 0.01 + 0.09 * to_uniform(words[2])
        count, total = 5 + int(10.0 * to_uniform(words[3])), 0.0
        for rank in range(count):
            head[rank] = -a * np.log(rank + 1 + b)
            total += np.exp(head[rank])
        mass = (1 - d) * total / np.exp(head[0])
        shift = np.log((mass if mass <= 1 else d / 2) / total)
        for rank in range(count):
            head[rank] += shift
        if mass > 1:
            head[count], count, mass = np.log(1 - d), count + 1, 1 - d / 2
        target, tail = logits[row], np.float32(np.log((1 - mass) / (size - count)))
        for token in range(size):
            target[token] = tail
        # A partial shuffle places the head; it is undone so that a row does not depend on the rows before it.
        for rank in range(count):
            picks[rank] = rank + np.int64(words[4 + rank]) % (size - rank)
            shuffled[rank], shuffled[picks[rank]] = shuffled[picks[rank]], shuffled[rank]
            target[shuffled[rank]] = head[rank]
        for rank in range(count):
            shuffled[rank], shuffled[picks[rank]] = rank, picks[rank]


class Synthetic(Source):
    """No token's probability exceeds 1 - dominance, the paper's Δ."""

    ops = cpu
    end_tokens = np.empty(0, np.int64)

    def __init__(self, dominance: float = 0.3, vocabulary: int = 1000) -> None:
        self.dominance = number("dominance", dominance, 0, 0.999, exclusive=True)
        self.vocabulary = integer("vocabulary", vocabulary, 2 * LONGEST_HEAD, 1_000_000)
        self.batch_limit = min(1024, 2**25 // self.vocabulary)

    def start(self, prompts: Sequence[np.ndarray], seeds: np.ndarray, length: int) -> Continuation:
        return _Simulation(self, seeds)


class _Simulation(Continuation):
    """A distribution depends on the document's seed and the position, and not on the text."""

    def __init__(self, source: Synthetic, seeds: np.ndarray) -> None:
        self.dominance, self.seeds, self.position = source.dominance, seeds, 0
        self.buffer = np.empty((len(seeds), source.vocabulary), np.float32)

    def logits(self) -> np.ndarray:
        _fill(self.buffer, keyed.private_states(self.seeds, self.position, DISTRIBUTION), self.dominance)
        return self.buffer

    def append(self, tokens: np.ndarray) -> None:
        self.position += 1

    def keep(self, rows: np.ndarray) -> None:
        self.seeds, self.buffer = self.seeds[rows], self.buffer[: len(rows)]
