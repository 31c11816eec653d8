"""Secret keys, from a file or the environment. No message here shows one."""

import os
import re
from pathlib import Path

from wmprop.checks import InputError

VARIABLE = "WMPROP_KEY"


def read_key(file: str | None) -> int | None:
    """From the file if one is named, else from WMPROP_KEY, else None."""
    if file is None:
        return _parse(os.environ[VARIABLE], VARIABLE) if VARIABLE in os.environ else None
    try:
        with Path(file).expanduser().open(encoding="utf-8-sig", errors="replace") as opened:
            return _parse(opened.read(1000), "the key file")
    except OSError as error:  # the name is left out: it may be the key, given in the wrong place
        raise InputError(f"cannot read the key file: {error.strerror}") from None


def _parse(text: str, origin: str) -> int:
    text = text.strip().lower()
    if re.fullmatch(r"[0-9]{1,20}|0x[0-9a-f]{1,16}", text) and (key := int(text, 16 if "x" in text else 10)) < 2**64:
        return key
    raise InputError(f"{origin} must hold one whole number from 0 to 2^64 - 1, in decimal or 0x hexadecimal")
