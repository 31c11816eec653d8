"""Reads, within limits, a file that may have been made to inflate without end."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, AnyStr, TextIO

from wmprop.documents import records

# JSON may spell one character in six, and a record has other fields too.
CHARACTERS_PER_LINE = 8 * records.MAX_CHARACTERS
MAX_LINES_IN_VAIN = 1_000_000  # in a row, blank or inside one field
PIECE = 2**20


def read_rest(file: IO[AnyStr], limit: int, advice: str = "") -> AnyStr:
    size, pieces = 0, [file.read(0)]
    with suppress(OSError):  # only a real file tells its size
        size = os.fstat(file.fileno()).st_size
    while max(size, (len(pieces) - 1) * PIECE) <= limit and (piece := file.read(PIECE)):
        pieces.append(piece)
    if max(size, sum(map(len, pieces))) > limit:
        raise records.UnreadableError(f"it is larger than the limit of {limit // 2**20:,} MiB{advice}")
    return pieces[0].join(pieces)


def bounded_lines(file: TextIO) -> Iterator[str]:
    """With their line ends, and without the BOM that starts a file or each of several joined ones."""
    blank = 0
    for number, line in enumerate(iter(lambda: file.readline(CHARACTERS_PER_LINE), ""), 1):
        if len(line) == CHARACTERS_PER_LINE:
            raise records.UnreadableError(
                f"line {number:,} passes the limit of {CHARACTERS_PER_LINE:,} characters, and reading stopped there"
            )
        if (blank := blank + 1 if line.isspace() else 0) > MAX_LINES_IN_VAIN:
            raise records.UnreadableError(f"it has over {MAX_LINES_IN_VAIN:,} blank lines, and reading stopped there")
        yield line.removeprefix("\ufeff")


def numbered(lines: Iterator[str], name: str) -> Iterator[tuple[str, str]]:
    """Each line that is not blank, after its source."""
    return ((f"{name}:{number}", line) for number, line in enumerate(lines, 1) if line.strip())
