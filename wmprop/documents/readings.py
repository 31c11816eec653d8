"""From a document as it was saved to the tokens that were written, and back to the document's characters."""

import re
import unicodedata
from typing import Any

import numpy as np

# What editors and web pages add: line ends with any spaces before them, and accents apart from their letters.
ARTEFACTS = re.compile(r"(?<![ \t])[ \t]++(?:\r\n?|\n)|\r\n?|(?P<accented>\w[\u0300-\u036f\u3099\u309a]{1,4})")


def clean(text: str) -> tuple[str, np.ndarray]:
    """The text without those, a BOM, no-break spaces or blank space around it; and each character's former bounds."""
    text = text.replace("\xa0", " ").rstrip()
    done = len(text) - len(text.removeprefix("\ufeff").lstrip())
    bounds = np.arange(len(text), dtype=np.int32)[:, None] + np.array([0, 1], np.int32)
    pieces, kept = [], np.arange(len(text)) >= done
    for match in ARTEFACTS.finditer(text, done):
        start, end = match.span()
        new = unicodedata.normalize("NFC", match[0]) if match["accented"] else "\n"
        if len(new) < end - start or not match["accented"]:
            pieces += [text[done:start], new]
            bounds[start : start + len(new)], kept[start + len(new) : end], done = (start, end), False, end
    return "".join([*pieces, text[done:]]), bounds[kept]


def tokenize(tokenizer: Any, text: str) -> tuple[list[int], np.ndarray]:
    """Ids, and each token's start and end in `text`."""
    cleaned, bounds = clean(text)
    encoding = tokenizer.encode(cleaned, add_special_tokens=False)
    starts, ends = np.array(encoding.offsets, int).reshape(-1, 2).T
    return encoding.ids, np.column_stack([bounds[starts.clip(max=len(bounds) - 1), 0], bounds[(ends - 1).clip(0), 1]])
