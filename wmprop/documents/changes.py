"""What editors, mail and PDFs do to a text, and how each such change is undone.

A model may have written any of these itself, so each has the chance that it was made afterwards. Those are judgements,
not measurements: a poor one costs a little power, and leaves p-values valid.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from wmprop.documents.wrapping import wraps

Edit = tuple[int, int, str]  # start, end, and what stood there before
Finder = Callable[[str], Iterator[Edit]]
UNLIKELY = 0.1


@dataclass(frozen=True)
class Change:
    name: str
    """As a result says what was undone."""
    chance: float
    edits: Finder
    against: tuple[str, ...] = ()
    """What the tool would seldom have left in a text."""

    def chance_in(self, text: str) -> float:
        return UNLIKELY if any(sign in text for sign in self.against) else self.chance


def _replacing(pattern: str, earlier: str | Callable[[str], str], *signs: str) -> Finder:
    """Only a text with one of the `signs` is searched, or without any, one that is not ASCII. That is far quicker."""
    compiled = re.compile(pattern, re.MULTILINE)

    def edits(text: str) -> Iterator[Edit]:
        if any(sign in text for sign in signs) if signs else not text.isascii():
            for match in compiled.finditer(text):
                if (old := earlier if isinstance(earlier, str) else earlier(match[0])) != match[0]:
                    yield match.start(), match.end(), old

    return edits


def _swapping(table: dict[str, str]) -> Finder:
    pairs = {character: old for characters, old in table.items() for character in characters}
    return _replacing(f"[{''.join(pairs)}]", pairs.__getitem__, *pairs)


def _decomposed(text: str) -> Iterator[Edit]:
    if not unicodedata.is_normalized("NFC", text):
        import regex

        # A character, and all after it that normalising could move or merge.
        for match in regex.finditer(r"(?s).?[\p{NFC_QC=N}\p{NFC_QC=M}\P{ccc=0}]+", text):
            if (composed := unicodedata.normalize("NFC", match[0])) != match[0]:
                yield match.start(), match.end(), composed


def _paragraph_breaks(text: str) -> Iterator[Edit]:
    """Word and PDF keep no blank line between paragraphs, and HTML always has one. A text with both is as it was."""
    if "\n\n" not in text:
        yield from ((*match.span(), "\n\n") for match in re.finditer(r"\n(?![-*•] )", text))
    elif text.count("\n") == 2 * text.count("\n\n"):
        yield from ((*match.span(), "\n") for match in re.finditer(r"\n\n", text))


# In the order in which they are undone.
CHANGES = (
    Change("line ends", 0.9, _replacing(r"\r{1,2}\n|[\r\v\f\x85\u2028\u2029]", "\n", *"\r\v\f\x85\u2028\u2029")),
    Change("mail quoting", 0.5, _replacing(r"^>(?: ?>)*+ ?", "", "\n>")),
    Change(
        "ligatures",  # and the other forms that fonts put for plain characters: Arabic shapes and Chinese radicals
        0.9,
        _replacing(r"[\ufb00-\ufdff\ufe70-\ufefc\u2f00-\u2fd5]", lambda form: unicodedata.normalize("NFKC", form)),
    ),
    Change("decomposed letters", 0.8, _decomposed),
    Change("no-break spaces", 0.7, _swapping({"\xa0\u2007\u2009\u202f": " "})),
    Change("hyphenation", 0.3, _replacing(r"-(?<=[^\W\d]-)(?=\n[ \t]*+[^\W\dA-Z])", "\xad", "-\n")),
    Change("wrapped lines", 0.6, wraps),
    Change("invisible characters", 0.8, _swapping({"\xad\u200b\u2060\ufeff": ""})),
    Change("spaces at line ends", 0.5, _replacing(r"(?<![ \t])[ \t]++(?=\r?\n)", "", " \n", "\t\n", " \r")),
    Change("double spaces", 0.2, _replacing(r" (?<=\S ) ++(?=\S)", " ", "  ")),
    Change("curly quotes", 0.25, _swapping({"‘’‚‛": "'", "“”„‟": '"'}), against=("'", '"', "**", "##")),  # noqa: RUF001
    Change("dashes and ellipses", 0.05, _swapping({"\u2013\u2010\u2011•": "-", "\u2014": "--", "…": "..."})),
    Change("paragraph breaks", 0.05, _paragraph_breaks),
)
