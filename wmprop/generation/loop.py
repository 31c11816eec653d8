"""The decode loop: one for every scheme, source and device."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from wmprop.generation.requests import Request
from wmprop.generation.source import Source, check_context
from wmprop.watermark import keyed, repeats
from wmprop.watermark.schemes.base import Scheme

COIN, NOISE = 0, 1  # purposes of private states
NO_TOKEN = ENDED = -1
# As torch's allocators and cuBLAS put it. "An illegal memory access" is no such thing: no smaller batch mends it.
OUT_OF_MEMORY = re.compile("out of memory|can't allocate memory|not enough memory|ALLOC_FAILED|bad_alloc")


@dataclass(frozen=True, eq=False)
class Decoded:
    """(documents, length) each, without the prompts. NO_TOKEN follows a document that ends sooner."""

    tokens: np.ndarray
    watermarked: np.ndarray

    def cut(self, matrix: np.ndarray) -> list[np.ndarray]:
        """Each row of a matrix of that shape, up to its document's end."""
        return [row[:length] for row, length in zip(matrix, (self.tokens != NO_TOKEN).sum(1), strict=True)]

    @property
    def documents(self) -> list[np.ndarray]:
        return self.cut(self.tokens)


@dataclass(frozen=True, eq=False)
class _Step:
    """What one token of every document is drawn from. Each array has a row for each document of the batch."""

    logits: Any
    """Of the documents that have not ended."""
    places: np.ndarray
    """Each document's row of the logits, or ENDED."""
    history: np.ndarray
    """The latest tokens; NO_TOKEN before the start of a short prompt."""
    coins: np.ndarray
    """Uniform; a token is watermarked where its coin is below epsilon."""
    noise: np.ndarray
    """States without the key."""


@dataclass(frozen=True, eq=False)
class _Draw:
    rows: np.ndarray
    tokens: Any
    """Still on the source's device."""
    watermarked: bool


class _Group:
    """The rows of a batch that share a watermark, a truncation and their end tokens."""

    def __init__(self, source: Source, rows: list[int], requests: Sequence[Request], length: int) -> None:
        self.source, self.rows = source, np.array(rows)
        self.watermark, self.sampling = requests[rows[0]].watermark, requests[rows[0]].sampling
        ends = requests[rows[0]].ends
        self.banned = source.end_tokens if ends is None else np.empty(0, np.int64)
        self.ends = None if ends is None else np.union1d(source.end_tokens, ends)
        self.epsilons = np.array([requests[row].epsilon for row in rows])
        self.scales = np.array([1 / request.sampling.temperature for request in requests], np.float32)
        self.seen = np.zeros((len(rows), repeats.table_size(length)), np.uint64)
        # An engine that remembers only so many contexts of a document marks no more after them.
        self.contexts_left = np.full(len(rows), (self.watermark and self.watermark.marked_contexts) or length)

    def draw(self, step: _Step) -> list[_Draw]:
        marked, going = self._to_watermark(step), step.places[self.rows] != ENDED
        plain = [self._draw_plain(step, rows) for rows in self._chunks(self.rows[going & ~marked])]
        return plain + [self._draw_watermarked(step, rows) for rows in self._chunks(self.rows[going & marked])]

    def ending(self, tokens: np.ndarray) -> np.ndarray:
        """The rows whose token, of one for each row of the batch, is an end."""
        return self.rows[:0] if self.ends is None else self.rows[(tokens[self.rows, None] == self.ends).any(1)]

    def _to_watermark(self, step: _Step) -> np.ndarray:
        """The rows whose coin says so, and whose context is full and new."""
        if self.watermark is None:
            return np.zeros(len(self.rows), bool)
        contexts = np.ascontiguousarray(step.history[self.rows, -self.watermark.context_width :])
        new = repeats.remember(self.seen, repeats.fingerprints(contexts)) & (contexts[:, 0] != NO_TOKEN)
        self.contexts_left -= new
        return new & (self.contexts_left >= 0) & (step.coins[self.rows] < self.epsilons)

    def _chunks(self, rows: np.ndarray) -> list[np.ndarray]:
        size = max(1, self.source.ops.CHUNK_LOGITS // self.source.vocabulary)
        return [rows[start : start + size] for start in range(0, len(rows), size)]

    def _prepared(self, step: _Step, rows: np.ndarray) -> Any:
        source, top_k, top_p = self.source, int(self.sampling.top_k), float(self.sampling.top_p)
        places, scales = step.places[rows], self.scales[rows]
        return source.ops.prepare(step.logits, places, scales, source.vocabulary, self.banned, top_k, top_p)

    def _draw_plain(self, step: _Step, rows: np.ndarray) -> _Draw:
        return _Draw(rows, self.source.ops.gumbel_argmax(self._prepared(step, rows), step.noise[rows]), False)

    def _draw_watermarked(self, step: _Step, rows: np.ndarray) -> _Draw:
        watermark = self.watermark
        assert watermark is not None and isinstance(watermark.scheme, Scheme)
        contexts = np.ascontiguousarray(step.history[rows, -watermark.context_width :])
        logits = self._prepared(step, rows)
        return _Draw(
            rows, watermark.scheme.sample(self.source.ops, logits, watermark.key, contexts, step.noise[rows]), True
        )


def _groups(source: Source, requests: Sequence[Request], length: int) -> list[_Group]:
    members = defaultdict(list)
    for row, request in enumerate(requests):
        members[request.watermark, request.sampling.top_k, request.sampling.top_p, request.ends].append(row)
    return [_Group(source, rows, requests, length) for rows in members.values()]


def _decode_batch(source: Source, requests: Sequence[Request], length: int) -> Decoded:
    groups, seeds = _groups(source, requests, length), np.array([request.seed for request in requests])
    lead = max(group.watermark.context_width if group.watermark else 1 for group in groups)
    history = np.full((len(requests), lead + length), NO_TOKEN)
    for row, request in enumerate(requests):
        history[row, max(0, lead - len(request.prompt)) : lead] = request.prompt[-lead:]
    decoded = Decoded(history[:, lead:], np.zeros((len(requests), length), bool))

    limits = np.array([request.limit or length for request in requests])
    going, places = np.arange(len(requests)), np.arange(len(requests))  # the row in each place, and the reverse

    continuation = source.start([request.prompt for request in requests], seeds, length)
    for position in range(length):
        logits = continuation.logits()  # first, so that a GPU works while the host does the rest
        coins = keyed.uniforms(keyed.private_states(seeds, position, COIN), 0)
        noise = keyed.private_states(seeds, position, NOISE)
        step = _Step(logits, places, history[:, position : position + lead], coins, noise)
        draws = [draw for group in groups for draw in group.draw(step)]
        for draw in draws:
            decoded.watermarked[draw.rows, position] = draw.watermarked
        tokens, rows = decoded.tokens[:, position], np.concatenate([draw.rows for draw in draws])
        tokens[rows] = source.ops.to_host([draw.tokens for draw in draws])  # the one wait for a GPU
        continuation.append(tokens[going])
        for group in groups:
            tokens[group.ending(tokens)] = NO_TOKEN
        goes_on = (tokens[going] != NO_TOKEN) & (limits[going] > position + 1)
        if not goes_on.any():
            break
        if not goes_on.all():
            continuation.keep(kept := _closing_gaps(goes_on))
            going, places = going[kept], np.full(len(requests), ENDED)
            places[going] = np.arange(len(going))
    return decoded


def _closing_gaps(stays: np.ndarray) -> np.ndarray:
    """The indices that stay. The last fill the places of those that go, so that the fewest move."""
    kept = np.arange(count := stays.sum())
    kept[~stays[:count]] = count + np.flatnonzero(stays[count:])
    return kept


def decode(source: Source, requests: Sequence[Request], length: int, batch_size: int | None = None) -> Decoded:
    """Writes up to `length` tokens for each request, in even batches. When memory runs out, batches shrink for good."""
    lengths = np.array([len(request.prompt) for request in requests])
    check_context(source.context, lengths.max(), length)
    decoded = Decoded(np.empty((len(requests), length), np.int64), np.empty((len(requests), length), bool))
    order = np.argsort(lengths, kind="stable")  # prompts of like length need the least padding
    for left in [order] if source.pads else [np.flatnonzero(lengths == one) for one in np.unique(lengths)]:
        size = batch_size or source.batch_size(int(lengths[left].max()), length)
        while len(left):
            rows = np.array_split(left, -(-len(left) // min(size, source.batch_limit)))[0]
            try:
                batch = _decode_batch(source, [requests[row] for row in rows], length)
            except (MemoryError, RuntimeError) as error:
                if len(rows) == 1 or not _is_out_of_memory(error):
                    raise
                source.batch_limit = len(rows) // 2
            else:
                decoded.tokens[rows], decoded.watermarked[rows] = batch.tokens, batch.watermarked
                left = left[len(rows) :]
    return decoded


def _is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, MemoryError) or bool(OUT_OF_MEMORY.search(str(error)))
