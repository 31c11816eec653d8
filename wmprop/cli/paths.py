"""The files that a command reads and writes, and those that it must leave alone."""

import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from wmprop.checks import InputError
from wmprop.cli.settings import Secrets
from wmprop.documents.extraction import EXTRACTORS
from wmprop.documents.files import JSON_LINES, TABLES, format_of, is_gzipped, read_records, read_stream
from wmprop.documents.records import EMPTY, Columns, Record
from wmprop.watermark.secrets import as_key

IN_FOLDERS = (".txt", ".md", ".markdown", *EXTRACTORS, *JSON_LINES, *TABLES, ".parquet")
HEAD_BYTES = 2**16
RESULT = re.compile(r'\{"source": ".*, ("interval": \[.*\], "p_value": |"status": "error", "error": )')
HOLDS_KEY, OWN_OUTPUT = "holds the key", "wmprop's own output"


class Inputs:
    """The documents that the command line names. Folders are listed at once, before anything is written."""

    def __init__(self, names: list[str], secrets: Secrets) -> None:
        if not names and sys.stdin.isatty():
            raise InputError("name the documents, or pipe a text in")
        self.secrets = secrets
        self.files: list[Path | None] = []
        """None stands for standard input."""
        self.skipped: dict[str, list[str]] = defaultdict(list)
        """Names, by the reason."""
        self._reasons = dict.fromkeys(_identities(_redirections()), OWN_OUTPUT)
        self._reasons |= dict.fromkeys(_identities(secrets.files), HOLDS_KEY)
        for name in names or ["-"]:
            if name == "-":
                self.files.append(None)
            elif Path(name).is_dir():
                self._scan(Path(name))
            elif not Path(name).exists() and (as_key(name) is not None or secrets.guard.finds(name)):
                raise InputError("one PATH is no file, and may be a key; a key goes in --key-file")
            else:
                self._add(Path(name), self._reason_to_skip(Path(name)))
        if not self.files:
            advice = f"In a folder, documents end in {', '.join(IN_FOLDERS)}; name any other file itself"
            raise InputError("\n".join(["there is no document to read", *self.skipped_lines(), advice]))
        # A file that is empty now may be filling with our own output, by way of `tee`.
        self._empty = {path for path in self.files if path and _is_empty(path)}

    def records(self, columns: Columns, stdin_format: str) -> Iterator[Record]:
        for path in self.files:
            if path in self._empty:
                yield Record(str(path), error=EMPTY)
            elif path:
                yield from read_records(path, columns)
            else:
                yield from read_stream(sys.stdin.buffer, "stdin", f".{stdin_format}", columns)

    def skipped_lines(self) -> list[str]:
        return [
            f"Skipped ({reason}): {printable(', '.join(names[:10]))}"
            + f" and {len(names) - 10:,} more" * (len(names) > 10)
            for reason, names in self.skipped.items()
        ]

    def _add(self, path: Path, reason: str | None) -> None:
        if reason:
            self.skipped[reason].append(self.secrets.guard.masked(str(path)))
        else:
            self.files.append(path)

    def _scan(self, folder: Path) -> None:
        try:
            paths = sorted(folder.iterdir())
        except OSError as error:
            return self._add(folder, str(error.strerror).lower())
        for path in paths:
            if path.name.startswith((".", "~$")):  # the second is Word's lock on an open document
                self._add(path, "hidden")
            elif path.is_dir() and not path.is_symlink():
                self._scan(path)
            elif not path.is_file():
                self._add(path, "not an ordinary file or folder")
            elif format_of(path) in IN_FOLDERS or (format_of(path) == ".json" and is_gzipped(path)):
                no_document = "empty" if _is_empty(path) else OWN_OUTPUT if _is_report(path) else None
                self._add(path, self._reason_to_skip(path) or no_document)
            else:
                self._add(path, self._reason_to_skip(path) or "not a document's suffix; name the file to read it")

    def _reason_to_skip(self, path: Path) -> str | None:
        known = next((self._reasons.get(identity) for identity in _identities([path])), None)
        return known or (HOLDS_KEY if self.secrets.guard.is_key(_head(path, 1000)) else None)


def check_writable(name: str, inputs: Iterable[Path | str | None], secrets: Secrets) -> Path:
    path, kept = Path(name), [Path(one) for one in inputs if one]
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"cannot write {name}: it must be a file in a folder that exists")
    own = _identities([path])
    if own & _identities(secrets.files) or (not _is_report(path) and secrets.guard.finds(_head(path, HEAD_BYTES))):
        raise InputError(f"{name} holds the key; write to another file")
    if own & _identities(kept) or path in kept:
        raise InputError(f"{name} is one of the inputs; write to another file")
    return path


def printable(text: str) -> str:
    """A name from a user's file must not steer the terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def _identities(files: Iterable[Path | int]) -> set[tuple[int, int]]:
    """Of those that exist. A link, or another spelling of the path, gives the same."""
    found = set()
    for file in files:
        with suppress(OSError, ValueError):
            found.add(((status := os.stat(file)).st_dev, status.st_ino))
    return found


def _redirections() -> list[int]:
    """Standard output and error, unless they are the terminal, from which one may type a document too."""
    return [descriptor for descriptor in (1, 2) if not os.isatty(descriptor)]


def _head(path: Path, size: int) -> str:
    with suppress(OSError):  # reading it in earnest will say why
        if path.is_file():  # a pipe can be read only once
            with path.open("rb") as file:
                return file.read(size).decode(errors="replace")
    return ""


def _is_empty(path: Path) -> bool:
    return path.is_file() and not path.stat().st_size


def _is_report(path: Path) -> bool:
    """A page, or the output of --json, from an earlier run."""
    head = _head(path, 1000)
    is_page = head.startswith("<!doctype html>") and "<title>Watermarked share" in head
    return is_page or RESULT.match(head) is not None
