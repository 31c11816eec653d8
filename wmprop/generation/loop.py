"""The decode loop: one for every scheme, source and device."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from wmprop.generation.requests import Request
from wmprop.generation.source import Source
from wmprop.watermark import keyed, repeats
from wmprop.watermark.schemes.base import Scheme

COIN, NOISE = 0, 1  # purposes of private states
NO_TOKEN = -1


@dataclass(frozen=True, eq=False)
class Decoded:
    """(documents, length) each, without the prompts."""

    tokens: np.ndarray
    watermarked: np.ndarray


@dataclass(frozen=True, eq=False)
class _Step:
    """What one token of every document is drawn from. Each array has a row for each document of the batch."""

    logits: Any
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
    """The rows of a batch that share a watermark and a truncation."""

    def __init__(self, source: Source, rows: list[int], requests: Sequence[Request], length: int) -> None:
        self.source, self.rows = source, np.array(rows)
        self.watermark, self.sampling = requests[rows[0]].watermark, requests[rows[0]].sampling
        self.epsilons = np.array([requests[row].epsilon for row in rows])
        self.scales = np.array([1 / request.sampling.temperature for request in requests], np.float32)
        self.seen = np.zeros((len(rows), repeats.table_size(length)), np.uint64)
        # An engine that remembers only so many contexts of a document marks no more after them.
        self.contexts_left = np.full(len(rows), (self.watermark and self.watermark.marked_contexts) or length)

    def draw(self, step: _Step) -> list[_Draw]:
        marked = self._to_watermark(step)
        plain = [self._draw_plain(step, rows) for rows in self._chunks(self.rows[~marked])]
        return plain + [self._draw_watermarked(step, rows) for rows in self._chunks(self.rows[marked])]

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
        return source.ops.prepare(step.logits, rows, self.scales[rows], source.vocabulary, source.banned, top_k, top_p)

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
        members[request.watermark, request.sampling.top_k, request.sampling.top_p].append(row)
    return [_Group(source, rows, requests, length) for rows in members.values()]


def _decode_batch(source: Source, requests: Sequence[Request], length: int) -> Decoded:
    groups, seeds = _groups(source, requests, length), np.array([request.seed for request in requests])
    lead = max(group.watermark.context_width if group.watermark else 1 for group in groups)
    history = np.full((len(requests), lead + length), NO_TOKEN)
    for row, request in enumerate(requests):
        history[row, max(0, lead - len(request.prompt)) : lead] = request.prompt[-lead:]
    decoded = Decoded(history[:, lead:], np.zeros((len(requests), length), bool))

    continuation = source.start([request.prompt for request in requests], seeds, length)
    for position in range(length):
        coins = keyed.uniforms(keyed.private_states(seeds, position, COIN), 0)
        noise = keyed.private_states(seeds, position, NOISE)
        step = _Step(continuation.logits(), history[:, position : position + lead], coins, noise)
        draws = [draw for group in groups for draw in group.draw(step)]
        rows = np.concatenate([draw.rows for draw in draws])
        decoded.tokens[rows, position] = source.ops.to_host([draw.tokens for draw in draws])  # one wait for a GPU
        for draw in draws:
            decoded.watermarked[draw.rows, position] = draw.watermarked
        continuation.append(decoded.tokens[:, position])
    return decoded


def decode(source: Source, requests: Sequence[Request], length: int, batch_size: int | None = None) -> Decoded:
    """Writes `length` tokens for each request, in even batches. When memory runs out, batches shrink for good."""
    decoded = Decoded(np.empty((len(requests), length), np.int64), np.empty((len(requests), length), bool))
    lengths = np.array([len(request.prompt) for request in requests])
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
    # torch raises a plain RuntimeError when the CPU's allocator fails.
    return isinstance(error, MemoryError) or "memory" in str(error).lower()
