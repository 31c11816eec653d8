"""Secret keys, from a file or the environment. No message here shows one."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from wmprop.checks import InputError

VARIABLE = "WMPROP_KEY"
# A shorter number is too common in ordinary text to be taken for the key wherever it stands.
TELLING_DIGITS = 7
MASK = "\N{FULL BLOCK}"


class TwoKeysError(InputError):
    pass


def read_key(file: str | None) -> int | None:
    """From the file if one is named, else from WMPROP_KEY, else None."""
    if file is None:
        return _parse(os.environ[VARIABLE], VARIABLE) if VARIABLE in os.environ else None
    try:
        with Path(file).expanduser().open(encoding="utf-8-sig", errors="replace") as opened:
            return _parse(opened.read(1000), "the key file")
    except OSError as error:  # the name is left out: it may be the key, given in the wrong place
        raise InputError(f"cannot read the key file: {error.strerror}") from None


def one_key(*keys: int | None) -> int | None:
    """The key on which all the places that name one agree."""
    given = [key for key in keys if key is not None]
    if any(key != given[0] for key in given):
        raise TwoKeysError(
            f"two different keys are given: keep only one of the config's, its key_file, --key-file and {VARIABLE}"
        )
    return given[0] if given else None


def as_key(text: str) -> int | None:
    """The number that a key file with this content would give."""
    text = text.removeprefix("\ufeff").strip().lower()
    if re.fullmatch(r"[0-9]{1,20}|0x[0-9a-f]{1,16}", text) and (key := int(text, 16 if "x" in text else 10)) < 2**64:
        return key
    return None


def _parse(text: str, origin: str) -> int:
    if (key := as_key(text)) is None:
        raise InputError(f"{origin} must hold one whole number from 0 to 2^64 - 1, in decimal or 0x hexadecimal")
    return key


class Guard:
    """Recognises a watermark's keys in users' files, so that they are neither shown nor overwritten."""

    def __init__(self, *watermarks: Sequence[int]) -> None:
        """Each argument is the keys of one watermark."""
        self._keys = [key for keys in watermarks for key in keys]
        forms = [form for keys in watermarks for form in _telling_forms(keys)]
        self._pattern = re.compile(rf"(?<![0-9a-z])(?:{'|'.join(forms) or '(?!)'})", re.IGNORECASE)

    def masked(self, text: str) -> str:
        """With the keys blacked out, character for character, so that offsets still hold."""
        return self._pattern.sub(lambda match: MASK * len(match[0]), text)

    def is_key(self, text: str) -> bool:
        """Whether the text is one of the keys and nothing else."""
        return len(text) < 1000 and (as_key(text) in self._keys or as_key(f"0x{text.strip()}") in self._keys)

    def finds(self, text: str) -> bool:
        return self.is_key(text) or self._pattern.search(text) is not None


def _telling_forms(keys: Sequence[int]) -> Iterator[str]:
    """Patterns of text that gives the keys away."""
    # In decimal, as a signed 64-bit number, or in hexadecimal.
    numbers = [rf"(?:{key}|{key - 2**64}|(?:0x)?0{{0,15}}{key:x})(?![0-9a-z])" for key in keys]
    if len(keys) > 2:  # SynthID's are often short, but telling as a list
        yield r"[\s,]+".join(numbers)
    for key, number in zip(keys, numbers, strict=True):
        if len(str(key)) >= TELLING_DIGITS:
            yield number
        elif len(keys) <= 2:
            yield rf"""key(?:_b)?["']?\s{{0,9}}[:=][\s"']{{0,9}}{number}"""
