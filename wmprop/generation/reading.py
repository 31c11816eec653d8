"""A model reads texts that are already written: in windows, of which many share a forward pass."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from wmprop import ragged
from wmprop.checks import InputError

WINDOW = 1024
# Windows that share a forward pass are padded to the longest, so none is shorter than this share of it.
LEAST_FILL = 0.8


@dataclass(frozen=True)
class _Window:
    """Places in all texts, laid end to end. The model reads from `start`, to predict from `first` up to `end`."""

    start: int
    first: int
    end: int

    @property
    def size(self) -> int:
        return self.end - 1 - self.start


class Reading:
    def __init__(self, source: Any, documents: Sequence[np.ndarray], prompts: Sequence[np.ndarray] | None) -> None:
        """A document without a prompt follows the model's start token."""
        if not hasattr(source, "logits_after"):
            raise InputError("only a language model can read a text")
        start = np.array([source.start_token])
        prompts = [start] * len(documents) if prompts is None else [one if len(one) else start for one in prompts]
        parts = [part for pair in zip(prompts, documents, strict=True) for part in pair]
        offsets = ragged.offsets_of(parts)
        self.source = source
        self.tokens = np.concatenate([start[:0], *parts]).astype(np.int64)
        """Each prompt and then its document, all end to end. A `place` is an index of these."""
        self.bounds = np.column_stack([offsets[:-1:2], offsets[1::2], offsets[2::2]])
        """(documents, 3): where the prompt starts, where the document starts, and where it ends."""
        if self.tokens.max(initial=0) >= source.config.vocab_size:
            raise InputError("the text has token ids that this model lacks, so the model did not write it")

    def measure(
        self, kernel: Callable[[Any, np.ndarray, np.ndarray], Any], blank: np.ndarray, wanted: np.ndarray, overlap: int
    ) -> list[np.ndarray]:
        """For each document, (tokens, *blank.shape): what `kernel` gives at the `wanted` places, and else `blank`.

        `kernel(logits, rows, places)` is given the rows of the logits that predict those places. Past a text's first
        window, each starts with `overlap` tokens that the last one has done.
        """
        ops, found = self.source.ops, np.full((len(self.tokens), *blank.shape), blank)
        chunk = max(1, ops.CHUNK_LOGITS // self.source.vocabulary)
        for batch in self._batches(overlap):
            size = batch[0].size
            keep = size + 1 - min(window.first - window.start for window in batch)
            ids, each_places, each_rows = np.full((len(batch), size), self.source.start_token), [], []
            for row, window in enumerate(batch):  # padding on the right needs no mask: no earlier token sees it
                ids[row, : window.size] = self.tokens[window.start : window.end - 1]
                each_places.append(window.first + np.flatnonzero(wanted[window.first : window.end]))
                each_rows.append((row + 1) * keep - size + each_places[-1] - 1 - window.start)
            places, rows = np.concatenate(each_places), np.concatenate(each_rows)
            if len(places):
                logits, starts = self.source.logits_after(ids, keep), range(0, len(places), chunk)
                parts = [kernel(logits, rows[at : at + chunk], places[at : at + chunk]) for at in starts]
                found[places] = ops.to_host(parts)  # the one wait for a GPU
        return [found[first:end] for _, first, end in self.bounds]

    def _windows(self, overlap: int) -> Iterator[_Window]:
        size = min(self.source.context or WINDOW, WINDOW)
        for start, first, end in self.bounds.tolist():
            while first < end:
                start = start if first - start <= size // 2 else first - min(overlap, size // 2)
                yield (window := _Window(start, first, min(start + size + 1, end)))
                first = window.end

    def _batches(self, overlap: int) -> list[list[_Window]]:
        """Each with its longest window first."""
        batches: list[list[_Window]] = []
        for window in sorted(self._windows(overlap), key=lambda window: -window.size):
            size = batches[-1][0].size if batches else np.inf
            if window.size < LEAST_FILL * size or (len(batches[-1]) + 1) * size > self.source.read_limit:
                batches.append([])
            batches[-1].append(window)
        return batches
