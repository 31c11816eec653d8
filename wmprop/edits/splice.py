"""Pastes spans of unwatermarked text over the document."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from wmprop.checks import InputError, number
from wmprop.edits.base import FOREIGN, Edit, count_of
from wmprop.edits.text import prose
from wmprop.edits.text.decoding import decoded


@dataclass(frozen=True)
class Splice(Edit):
    span: float = 100
    """The mean length of a pasted span, in tokens."""
    sentences: bool = False
    """Whether whole sentences take the place of whole sentences."""
    needs_filler: ClassVar[bool] = True

    def __post_init__(self) -> None:
        number("span", self.span, 1)
        if not isinstance(self.sentences, bool):
            raise InputError(f"sentences must be true or false, not {self.sentences!r}")

    def origins(self, length: int, count: int, rng: np.random.Generator) -> np.ndarray:
        if count in (0, length):
            return np.full(length, FOREIGN) if count else np.arange(length)
        spans = int(np.clip(count / self.span + rng.random(), 1, min(count, length - count)))
        # Kept and pasted spans alternate round a circle, which is then cut at a random place.
        sizes = np.column_stack([_partition(total, spans, rng) for total in (length - count, count)]).ravel()
        pasted = np.roll(np.repeat(np.arange(2 * spans) % 2 == 1, sizes), rng.integers(length))
        return np.where(pasted, FOREIGN, np.arange(length))

    def apply_to_sentences(
        self, tokens: np.ndarray, rate: float, rng: np.random.Generator, tokenizer: Any, filler: Iterator[str]
    ) -> tuple[np.ndarray, np.ndarray]:
        """As `apply`. The filler gives sentences without end."""
        if not len(tokens):
            return tokens, np.arange(0)
        covered = self.origins(len(tokens), count_of(rate, len(tokens), rng), rng) == FOREIGN
        edges = _sentence_edges(tokens, tokenizer)
        # A sentence goes with its middle token, which keeps the rate right on average.
        pasted = covered[(edges[:-1] + edges[1:]) // 2]
        edited, origins = tokens.tolist(), list(range(len(tokens)))
        stretches = edges[np.flatnonzero(np.diff(pasted, prepend=False, append=False))].reshape(-1, 2)
        for start, end in stretches[::-1]:
            new = _in_place_of(edited[start:end], tokenizer, filler)
            edited[start:end], origins[start:end] = new, [FOREIGN] * len(new)
        return np.array(edited), np.array(origins)


def _sentence_edges(tokens: np.ndarray, tokenizer: Any) -> np.ndarray:
    """In tokens: the start, each sentence's end, and the end."""
    text, starts = decoded(tokenizer, tokens)
    return np.union1d([0, len(tokens)], np.searchsorted(starts, [sentence.end for sentence in prose.sentences(text)]))


def _in_place_of(old: list[int], tokenizer: Any, filler: Iterator[str]) -> list[int]:
    """The number of sentences that comes nearest to the old length, within the old white space."""

    def encode(text: str) -> list[int]:
        return tokenizer.encode(text, add_special_tokens=False).ids

    sentences = [next(filler)]
    missing = len(old) - len(encode(sentences[0]))
    while (size := len(encode(sentence := next(filler)))) < 2 * missing:
        sentences.append(sentence)
        missing -= max(size, 1)
    text = tokenizer.decode(old)
    return encode(text.removesuffix(text.lstrip()) + " ".join(sentences) + text.removeprefix(text.rstrip()))


def _partition(total: int, parts: int, rng: np.random.Generator) -> np.ndarray:
    cuts = np.sort(rng.choice(total - 1, parts - 1, replace=False)) + 1
    return np.diff(cuts, prepend=0, append=total)
