"""Finds the words and sentences of a text that an edit may touch. Code, tables, markup and white space are none."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

FENCE = re.compile(r"\s*(```|~~~)")
NO_PROSE = re.compile(r"\s*\||( {4}|\t)(?!\s*([-*+•]|\d+[.)])\s)")  # a table's row, or indented code
# Marks of quotes and lists, and a bold lead such as "**Step 1:**".
LEAD = re.compile(r"\s*((>|[-*+•]|\d+[.)])\s+)*(\*\*[^*]{1,80}\*\*(:|(?<=[:.]\*\*)|\s*$))?\s*")
VERBATIM = re.compile(r"`[^`\n]*`|https?://\S*[\w/]")
PLAIN_WORD = r"[^\W\d_]++(['’][^\W\d_]+)*+(?!\w|[.@/\\(]\w|\(\))"  # noqa: RUF001
IDENTIFIER = r"\w+(['’.@/\\(]\w+)*"  # noqa: RUF001
"""Whatever else has a digit or a sign among its letters, such as an address or a name in a program."""
WORD = re.compile(f"{VERBATIM.pattern}|(?P<word>{PLAIN_WORD})|{IDENTIFIER}")
SENTENCE_END = re.compile(r"[.!?][\"'”’)*]*$")  # noqa: RUF001
ABBREVIATION = re.compile(r"\W*(([A-Za-z]\.)+|(Mr|Mrs|Ms|Dr|Prof|St|Jr|Sr|Mt|Gen|Sen|Rep|Gov|Fig|No|vs)\.)")
SHORTEST_SENTENCE, LONGEST_SENTENCE = 3, 60
"""In words. A base model can run on without a full stop, for longer than an editing model reads."""


class Span(NamedTuple):
    start: int
    end: int

    def of(self, text: str) -> str:
        return text[self.start : self.end]


class Change(NamedTuple):
    span: Span
    replacement: str


def changed(text: str, changes: Iterable[Change]) -> str:
    pieces, done = [], 0
    for span, replacement in sorted(changes):
        pieces += [text[done : span.start], replacement]
        done = span.end
    return "".join([*pieces, text[done:]])


def words(text: str) -> list[Span]:
    return [word for line in _lines(text) for word in words_in(text, line)]


def words_in(text: str, span: Span) -> list[Span]:
    return [Span(*found.span()) for found in WORD.finditer(text, *span) if found["word"]]


def sentences(text: str) -> list[Span]:
    """None crosses a line's end, and a heading is none."""
    found = (sentence for line in _lines(text) for sentence in _sentences_in(text, line))
    return [sentence for sentence in found if len(words_in(text, sentence)) >= SHORTEST_SENTENCE]


def is_whole(sentence: str) -> bool:
    return sentence[0].isalpha() and not sentence[0].islower() and bool(SENTENCE_END.search(sentence))


def distinct(texts: Iterable[str], spans: Iterable[list[Span]]) -> list[str]:
    """What each text's spans hold, with nothing twice: a model need not read a loop's every round."""
    return list(dict.fromkeys(span.of(text) for text, own in zip(texts, spans, strict=True) for span in own))


def _lines(text: str) -> Iterator[Span]:
    in_code = False
    for line in re.finditer(r"[^\r\n]+", text):
        if FENCE.match(line[0]):
            in_code = not in_code
        elif not in_code and not NO_PROSE.match(line[0]):
            yield Span(*line.span())


def _sentences_in(text: str, line: Span) -> Iterator[Span]:
    lead = LEAD.match(text, *line)
    assert lead is not None
    if text.startswith("#", lead.end()):
        return
    pieces, first = list(re.compile(r"\S+").finditer(text, lead.end(), line.end)), 0
    for index, piece in enumerate(pieces, 1):
        if index == len(pieces) or index - first == LONGEST_SENTENCE or _ends_sentence(piece[0], pieces[index][0]):
            yield Span(pieces[first].start(), piece.end())
            first = index


def _ends_sentence(piece: str, following: str) -> bool:
    return bool(SENTENCE_END.search(piece)) and not ABBREVIATION.fullmatch(piece) and not following[0].islower()
