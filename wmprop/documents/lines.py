"""The lines of a file that may have been made to inflate without end."""

from collections.abc import Iterator
from typing import TextIO

from wmprop.documents import records

# JSON may spell one character in six, and a record has other fields too.
CHARACTERS_PER_LINE = 8 * records.MAX_CHARACTERS
MAX_BLANK_LINES = 1_000_000


def bounded_lines(file: TextIO) -> Iterator[str]:
    """With their line ends, and without the BOM that starts a file or each of several joined ones."""
    blank = 0
    for number, line in enumerate(iter(lambda: file.readline(CHARACTERS_PER_LINE), ""), 1):
        if len(line) == CHARACTERS_PER_LINE:
            raise records.UnreadableError(
                f"line {number:,} passes the limit of {CHARACTERS_PER_LINE:,} characters, and reading stopped there"
            )
        if (blank := blank + 1 if line.isspace() else 0) > MAX_BLANK_LINES:
            raise records.UnreadableError(f"it has over {MAX_BLANK_LINES:,} blank lines, and reading stopped there")
        yield line.removeprefix("\ufeff")


def numbered(lines: Iterator[str], name: str) -> Iterator[tuple[str, str]]:
    """Each line that is not blank, after its source."""
    return ((f"{name}:{number}", line) for number, line in enumerate(lines, 1) if line.strip())
