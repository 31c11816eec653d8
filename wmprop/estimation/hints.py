"""What a text says about itself without the key: where evidence can be expected, and where a passage may well end.

Nothing here is evidence of a watermark. It only decides how much each token's pivot counts, so p-values stay valid.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import njit

from wmprop.estimation import constants
from wmprop.estimation.constants import fitted
from wmprop.watermark import repeats

# Of characters. `UNCASED` letters, as in Chinese or Arabic, form words in ways that the fit has not seen.
SPACE, LINE_END, STOP, MARK, DIGIT, LETTER, UNCASED = range(7)
STOPS, CLOSERS = ".!?:\u3002\uff01\uff1f\u061f\u0964\u2026", "\"')*\u201d\u2019\u00bb\u300d"
# Of tokens, beyond those: the rest of a word, a sentence's first word, and other words by length.
WORD_PART, OPENING, SHORT_WORD, MIDDLE_WORD, LONG_WORD = range(7, 12)
SHAPES, FAMILIARITIES = 12, 3
SCALING_ROUNDS = 20
PROXY_BINS = len(constants.PROXY_EDGES) + 1


@dataclass(frozen=True, eq=False)
class Hints:
    """Each array has an entry for each token."""

    break_odds: np.ndarray
    """How much likelier than on average a passage starts or has just ended here."""
    kinds: np.ndarray
    in_code: np.ndarray
    """Whether it stands in a stretch of signs, digits and blanks: code, a formula or a table."""
    table: str | None = None
    """The name of the fitted table that `kinds` index."""

    @classmethod
    def none(cls, tokens: int) -> "Hints":
        return cls(np.ones(tokens, np.float32), np.zeros(tokens, np.int64), np.zeros(tokens, bool))

    @classmethod
    def of_pieces(cls, pieces: list[str]) -> "Hints":
        """From each token's own text."""
        numbers: dict[str, int] = {}
        ids = np.array([numbers.setdefault(piece, len(numbers)) for piece in pieces])
        spellings = np.array([_spelling(piece) for piece in numbers], np.int8)
        shapes, opens = _shapes(spellings[ids], constants.LINE_END_ODDS)
        return cls.of(shapes, opens, ids, None)

    @classmethod
    def of(cls, shapes: np.ndarray, opens: np.ndarray, ids: np.ndarray, surprisals: np.ndarray | None) -> "Hints":
        """From what `Spellings.shapes` gives, and a proxy model's surprisals."""
        usual = max(opens.sum() / max(len(opens), 1), 1 / constants.LONG_SENTENCE)
        odds = 1 - constants.AT_BREAKS + constants.AT_BREAKS * opens / usual
        kinds = shapes * FAMILIARITIES + _familiarity(ids)
        if surprisals is not None:
            kinds += SHAPES * FAMILIARITIES * np.searchsorted(constants.PROXY_EDGES, surprisals)
        in_code = _in_code(shapes, constants.CODE_REACH, constants.CODE_SIGNS)
        return cls(odds.astype(np.float32), kinds, in_code, "text" if surprisals is None else "proxy")


def given_kind(grades: np.ndarray, table: str | None) -> np.ndarray:
    """From (rows, GRADES), the chances of the grades, to (variants, kinds, rows, GRADES), those for each kind of token.

    A table has one variant for each proxy that it was fitted with. Over the usual kinds, each row keeps its mean.
    """
    if table is None:
        return grades[None, None]
    variants = []
    for tilts, kinds in zip(fitted()[f"{table}_tilts"], fitted()[f"{table}_kinds"], strict=True):
        scaled = grades
        for _ in range(SCALING_ROUNDS):
            scaled = grades / ((kinds / (scaled @ tilts.T)) @ tilts)
        tilted = tilts[:, None] * scaled
        variants.append(tilted / tilted.sum(axis=2, keepdims=True))
    return np.array(variants)


def usual_kinds(table: str | None) -> np.ndarray:
    """How common each kind is in chat models' text."""
    return np.ones(1) if table is None else fitted()[f"{table}_kinds"][0]


class Spellings:
    """How a tokenizer's tokens are spelled, looked up as they are met."""

    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        # Some tokenizers drop a text's first space, so each token is decoded after this one.
        self.lead = tokenizer.encode("a", add_special_tokens=False).ids[-1:]
        self.rows = np.full((0, len(_spelling(""))), -1, np.int8)

    def _look_up(self, ids: np.ndarray) -> np.ndarray:
        if (missing := int(ids.max(initial=0)) + 1 - len(self.rows)) > 0:
            self.rows = np.pad(self.rows, ((0, missing), (0, 0)), constant_values=-1)
        if new := set(ids[self.rows[ids, 0] < 0].tolist()):
            skip = len(self.tokenizer.decode(self.lead))
            for token in new:
                self.rows[token] = _spelling(self.tokenizer.decode([*self.lead, token], False)[skip:])
        return self.rows.take(ids, 0)

    def shapes(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each token's shape, and how strong a break stands just before it: 0 within a sentence."""
        return _shapes(self._look_up(ids), constants.LINE_END_ODDS)


@njit(cache=True, nogil=True)
def _shapes(spellings: np.ndarray, line_end_odds: float) -> tuple[np.ndarray, np.ndarray]:
    shapes, opens = np.empty(len(spellings), np.int64), np.empty(len(spellings))
    # What the text so far ends in; and the same, past any tokens that are only spaces, quotation marks and brackets.
    before = ended = SPACE
    for token in range(len(spellings)):
        first, spaced, length, last, closing = spellings[token]
        apart = spaced or first in (LINE_END, UNCASED) or before == SPACE
        opens[token] = line_end_odds if ended == LINE_END else ended == STOP and apart
        if first != LETTER:
            shapes[token] = first
        elif before == LETTER and not spaced:
            shapes[token] = WORD_PART
        else:
            shapes[token] = OPENING if opens[token] else SHORT_WORD + length
        before, ended = last, ended if closing == SPACE else closing
    return shapes, opens


def _spelling(piece: str) -> tuple[int, int, int, int, int]:
    """The class of its first character past a space, whether it has that space, its length from 0 to 2, the class of
    its last character, and that of the last one before any spaces and closing marks."""
    word, open_end = piece.removeprefix(" "), piece.rstrip(f" {CLOSERS}")
    length = (len(word) > 3) + (len(word) > 6)
    return _class_of(word[:1]), word != piece, length, _class_of(piece[-1:]), _class_of(open_end[-1:])


def _class_of(character: str) -> int:
    if not character.strip():
        return LINE_END if character in ("\n", "\r") else SPACE
    if character.isalpha() or character == "\ufffd":  # which stands for part of a character's bytes
        return LETTER if character.lower() != character.upper() else UNCASED
    return DIGIT if character.isdigit() else STOP if character in STOPS else MARK


@njit(cache=True, nogil=True)
def _in_code(shapes: np.ndarray, reach: int, least_share: float) -> np.ndarray:
    signs, in_code = np.zeros(len(shapes) + 1, np.int64), np.empty(len(shapes), np.bool_)
    for token, shape in enumerate(shapes):
        signs[token + 1] = signs[token] + (shape in (SPACE, LINE_END, MARK, DIGIT))
    for token in range(len(shapes)):
        first, last = max(token - reach, 0), min(token + reach + 1, len(shapes))
        in_code[token] = signs[last] - signs[first] > least_share * (last - first)
    return in_code


def _familiarity(ids: np.ndarray) -> np.ndarray:
    """0 for a new token, 1 for one that the text has had, and 2 if it has had it after the same token."""
    pairs, whole = np.empty((len(ids), 2), np.int64), np.array([0, len(ids)])
    pairs[:1, 0], pairs[1:, 0], pairs[:, 1] = ids[-1:], ids[:-1], ids
    alone, paired = (
        repeats.earlier_occurrences(repeats.fingerprints(rows), whole) > 0
        for rows in (ids[:, None].astype(np.int64), pairs)
    )
    return np.add(alone, paired, dtype=np.int64)
