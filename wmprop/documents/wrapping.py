"""Tells the line breaks that mail, an editor or a typesetter made from those that the writer did."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

BREAK = re.compile(r"\n[ \t]*+(?=(\S{1,200}))")
MAYBE_MID_SENTENCE = re.compile(r"\n[ \t]*+[^\W\dA-Z]")
LIST_MARK = re.compile(r"[-*+•]|#+|\d{1,2}[.)]")
SENTENCE_ENDS = '.!?:"”*。！？：」؟।'  # noqa: RUF001
WRAPPED_LENGTHS = range(20, 200)
# In a proportional font, full lines differ in length by about this factor.
SLACK = 0.8
NEIGHBOURS = 4


class Break(NamedTuple):
    start: int
    end: int
    """With the spaces on both sides."""
    length: int
    """Of the line before."""
    last: str
    """That line's last character."""
    word: str
    """The next line's first."""

    @property
    def reach(self) -> int:
        """The line's length, had the next word stood on it."""
        return self.length + (1 if _unspaced(self.word[0]) else 1 + len(self.word))

    @property
    def mid_sentence(self) -> bool:
        return self.last not in SENTENCE_ENDS and self.word[0].isalpha() and not self.word[0].isupper()


def wraps(text: str) -> Iterator[tuple[int, int, str]]:
    """Each break that only the line's width explains, and what stood there before."""
    if len(list(islice(MAYBE_MID_SENTENCE.finditer(text), 2))) < 2:  # as in most texts, and far quicker to tell
        return
    breaks = list(_breaks(text))
    sure = [one for one in breaks if one.length in WRAPPED_LENGTHS and one.mid_sentence]
    # Wrapped lines have neighbours of their own length, as those of code or verse seldom do.
    sure = [one for one, other in zip(sure, sure[1:] + sure[-2:-1], strict=False) if _alike(one.length, other.length)]
    for one in breaks if sure else []:
        place = bisect_left(sure, one)
        near = sure[max(place - NEIGHBOURS, 0) : place + NEIGHBOURS]
        # A paragraph may end with a sentence, so there the next word must really not have fitted.
        width = min(other.reach for other in near) * (0.98 if one.last in SENTENCE_ENDS else SLACK)
        if one.reach >= width and SLACK * one.length <= max(other.length for other in near):
            yield _joined(one, text)


def _breaks(text: str) -> Iterator[Break]:
    for match in BREAK.finditer(text):
        first = text.rfind("\n", 0, match.start()) + 1
        if (line := text[first : match.start()].rstrip()) and not LIST_MARK.fullmatch(match[1]):
            yield Break(first + len(line), match.end(), len(line), line[-1], match[1][:40])


def _alike(length: int, other: int) -> bool:
    return min(length, other) >= SLACK * max(length, other)


def _joined(one: Break, text: str) -> tuple[int, int, str]:
    if one.last == "\xad":
        return one.start - 1, one.end, ""
    inside_word = one.last in "-—" and not text[one.start - 2].isspace()
    return one.start, one.end, "" if inside_word or _unspaced(one.last) or _unspaced(one.word[0]) else " "


def _unspaced(character: str) -> bool:
    """Of a script that puts no spaces between its words."""
    name = "" if character.isascii() else unicodedata.name(character, "")
    return name.startswith(("CJK", "IDEOGRAPHIC", "FULLWIDTH", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER"))
