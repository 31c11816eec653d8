"""The decode loop: one for every scheme, source and device."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from wmprop.checks import integer, number
from wmprop.generation.source import Source
from wmprop.watermark import keyed, repeats
from wmprop.watermark.schemes.base import Scheme
from wmprop.watermark.scoring import Watermark

COIN, NOISE = 0, 1  # purposes of private states


@dataclass(frozen=True)
class Sampling:
    """Applied before the watermark, in this order. A `top_k` of 0 keeps every token."""

    temperature: float = 1.0
    top_k: int = 0
    top_p: float = 1.0

    def __post_init__(self) -> None:
        number("temperature", self.temperature, 0.001, 1000)
        integer("top_k", self.top_k, 0)
        number("top_p", self.top_p, 0.001, 1)


@dataclass(frozen=True, eq=False)
class Request:
    """One document. Its text depends on these fields alone, so unlike requests can share a batch."""

    prompt: np.ndarray
    seed: int
    sampling: Sampling
    watermark: Watermark | None = None
    epsilon: float = 0.0


@dataclass(frozen=True, eq=False)
class Corpus:
    """One row for each document, without the prompt."""

    tokens: np.ndarray
    watermarked: np.ndarray
    pivots: np.ndarray
    """As the generator saw them, with the prompt as context; NaN where a context was short."""


class _Group:
    """The rows of a batch that share a watermark and a truncation."""

    def __init__(self, rows: list[int], requests: Sequence[Request], length: int) -> None:
        self.rows = np.array(rows)
        self.watermark, self.sampling = requests[rows[0]].watermark, requests[rows[0]].sampling
        self.epsilons = np.array([requests[row].epsilon for row in rows])
        self.seen = np.zeros((len(rows), repeats.table_size(length)), np.uint64)

    def choose(self, history: np.ndarray, coins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The contexts, and which rows to watermark: those whose coin says so and whose context is full and new."""
        if self.watermark is None:
            return np.empty((len(self.rows), 1), np.int64), np.zeros(len(self.rows), bool)
        contexts = np.ascontiguousarray(history[self.rows, -self.watermark.context_width :])
        fresh = repeats.remember(self.seen, repeats.fingerprints(contexts)) & (contexts[:, 0] >= 0)
        return contexts, fresh & (coins[self.rows] < self.epsilons)

    def draw(
        self,
        source: Source,
        logits: Any,
        scales: np.ndarray,
        noise: np.ndarray,
        contexts: np.ndarray,
        marked: np.ndarray,
    ) -> Iterator[tuple[np.ndarray, Any]]:
        ops, chunk = source.ops, max(1, source.ops.CHUNK_LOGITS // source.vocabulary)
        truncation = int(self.sampling.top_k), float(self.sampling.top_p)
        for watermark, members in ((self.watermark, np.flatnonzero(marked)), (None, np.flatnonzero(~marked))):
            for start in range(0, len(members), chunk):
                part = members[start : start + chunk]
                rows = self.rows[part]
                prepared = ops.prepare(logits, rows, scales[rows], source.vocabulary, source.banned, *truncation)
                if watermark is None:
                    yield rows, ops.gumbel_argmax(prepared, noise[rows])
                else:
                    assert isinstance(watermark.scheme, Scheme)
                    yield rows, watermark.scheme.sample(ops, prepared, watermark.key, contexts[part], noise[rows])


def _decode_batch(source: Source, requests: Sequence[Request], length: int) -> tuple[np.ndarray, ...]:
    members = defaultdict(list)
    for row, request in enumerate(requests):
        members[request.watermark, request.sampling.top_k, request.sampling.top_p].append(row)
    groups = [_Group(rows, requests, length) for rows in members.values()]
    lead = max(group.watermark.context_width if group.watermark else 1 for group in groups)
    history = np.full((len(requests), lead + length), -1)
    for row, request in enumerate(requests):
        history[row, max(0, lead - len(request.prompt)) : lead] = request.prompt[-lead:]
    seeds = np.array([request.seed for request in requests])
    scales = np.array([1 / request.sampling.temperature for request in requests], np.float32)
    watermarked, pivots = np.zeros((len(requests), length), bool), np.full((len(requests), length), np.nan)

    steps = source.steps([request.prompt for request in requests], seeds, length)
    for step in range(length):
        logits = steps.send(history[:, lead + step - 1]) if step else next(steps)
        coins = keyed.uniforms(keyed.private_states(seeds, step, COIN), 0)
        noise = keyed.private_states(seeds, step, NOISE)
        choices = [(group, *group.choose(history[:, : lead + step], coins)) for group in groups]
        drawn = [part for group, *choice in choices for part in group.draw(source, logits, scales, noise, *choice)]
        tokens = history[:, lead + step]
        tokens[np.concatenate([rows for rows, _ in drawn])] = source.ops.to_host([part for _, part in drawn])
        for group, contexts, marked in choices:
            if group.watermark:
                values = group.watermark.scheme.pivots(group.watermark.key, contexts, tokens[group.rows])
                watermarked[group.rows, step] = marked
                pivots[group.rows, step] = np.where(contexts[:, 0] >= 0, values, np.nan)
    return history[:, lead:], watermarked, pivots


def in_batches(source: Source, count: int, size: int, run: Callable[[slice], None]) -> None:
    """Call `run` on even slices of at most `size`. When memory runs out, the source's batches shrink for good."""
    done = 0
    while done < count:
        batches = -(-(count - done) // min(size, source.batch_limit))
        batch = -(-(count - done) // batches)
        try:
            run(slice(done, done + batch))
            done += batch
        except (MemoryError, RuntimeError) as error:
            # torch raises a plain RuntimeError when the CPU's allocator fails.
            if batch == 1 or not (isinstance(error, MemoryError) or "memory" in str(error).lower()):
                raise
            source.batch_limit = batch // 2


def decode(source: Source, requests: Sequence[Request], length: int, batch_size: int | None = None) -> Corpus:
    shape = (len(requests), length)
    corpus = Corpus(np.empty(shape, np.int64), np.empty(shape, bool), np.empty(shape))
    lengths = np.array([len(request.prompt) for request in requests])
    order = np.argsort(lengths, kind="stable")  # prompts of like length need the least padding
    for rows in [order] if source.pads else [np.flatnonzero(lengths == one) for one in np.unique(lengths)]:

        def run(window: slice, rows: np.ndarray = rows) -> None:
            batch = rows[window]
            decoded = _decode_batch(source, [requests[row] for row in batch], length)
            corpus.tokens[batch], corpus.watermarked[batch], corpus.pivots[batch] = decoded

        in_batches(source, len(rows), batch_size or source.batch_size(int(lengths[rows].max()), length), run)
    return corpus
