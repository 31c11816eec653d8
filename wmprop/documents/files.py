"""Users' text files: JSON Lines, JSON, CSV and plain text, all in UTF-8."""

import csv
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from wmprop.checks import InputError

MAX_CHARACTERS = 10_000_000
MAX_JSON_BYTES = 2**30
JSON_LINES, TABLES = (".jsonl", ".ndjson"), (".csv", ".tsv")
RECORD_FILES = (*JSON_LINES, *TABLES, ".json")
TOO_LONG = f"it is longer than the limit of {MAX_CHARACTERS:,} characters"


@dataclass(frozen=True)
class Record:
    source: str
    text: str = ""
    id: Any = None
    error: str | None = None

    @property
    def name(self) -> str:
        return self.source if self.id is None else f"{self.source} (id {str(self.id)[:80]})"


def read_records(path: Path, column: str = "text", *, by_line: bool = False) -> Iterator[Record]:
    """Plain text is one record, or one to a line. A bad record carries its error, and reading goes on."""
    try:
        with path.open(encoding="utf-8", errors="surrogateescape", newline="") as file:
            yield from read_stream(file, str(path), path.suffix.lower(), column, by_line=by_line)
    except OSError as error:
        yield Record(str(path), error=error.strerror)


def read_stream(file: TextIO, name: str, suffix: str, column: str, *, by_line: bool = False) -> Iterator[Record]:
    if suffix in JSON_LINES:
        yield from _json_lines(file, name, column)
    elif suffix in TABLES:
        yield from _table(file, name, column)
    elif suffix == ".json":
        yield from _json_list(file, name, column)
    elif by_line:
        yield from (checked(place, line.rstrip("\r\n")) for place, line in _lines(file, name))
    else:  # a whole text keeps its BOM and line ends, so that offsets count the characters as they were given
        yield checked(name, file.read(MAX_CHARACTERS + 1))


def read_texts(path: Path, column: str = "text") -> Iterator[str]:
    """For prompts and references, where empty records are passed over and any other fault stops the work."""
    for record in read_records(path, column, by_line=True):
        if record.error not in (None, "it is empty"):
            raise InputError(f"cannot read {record.source}: {record.error}")
        if record.error is None:
            yield record.text.removeprefix("\ufeff").replace("\r\n", "\n")


def checked(source: str, text: str, id: Any = None) -> Record:
    if len(text) > MAX_CHARACTERS:
        return Record(source, id=id, error=TOO_LONG)
    if problem := _not_text(text):
        return Record(source, id=id, error=problem)
    return Record(source, text, id, None if text.removeprefix("\ufeff").strip() else "it is empty")


def _not_text(text: str) -> str | None:
    try:
        if b"\0" not in text.encode():
            return None
    except UnicodeEncodeError:
        pass
    return "it is binary, or text in another encoding; save it as UTF-8 text"


def _lines(file: TextIO, name: str) -> Iterator[tuple[str, str]]:
    for number, line in enumerate(iter(lambda: file.readline(8 * MAX_CHARACTERS), ""), 1):
        if line.removeprefix("\ufeff").strip():
            yield f"{name}:{number}", line


def _from_fields(source: str, fields: Any, column: str) -> Record:
    if isinstance(fields, str):
        return checked(source, fields)
    named = {name.strip().lower(): value for name, value in fields.items()} if isinstance(fields, dict) else {}
    text = fields[column] if named and column in fields else named.get(column.lower())
    if not isinstance(text, str):
        return Record(source, id=named.get("id"), error=f"it has no text under {column!r}; it has {list(named)[:20]}")
    return checked(source, text, named.get("id"))


def _json_lines(file: TextIO, name: str, column: str) -> Iterator[Record]:
    for source, line in _lines(file, name):
        try:
            yield _from_fields(source, json.loads(line.removeprefix("\ufeff")), column)
        except (ValueError, RecursionError) as error:
            yield Record(source, error=_not_text(line) or f"it is not one JSON object on one line ({error})")


def _json_list(file: TextIO, name: str, column: str) -> Iterator[Record]:
    if Path(name).stat().st_size > MAX_JSON_BYTES:
        yield Record(name, error="it is larger than 1 GiB; use JSON Lines")
        return
    try:
        content = json.loads(file.read().removeprefix("\ufeff"))
    except (ValueError, RecursionError):
        file.seek(0)  # JSON Lines often go by this suffix too
        yield from _json_lines(file, name, column)
        return
    for number, fields in enumerate(content if isinstance(content, list) else [content], 1):
        yield _from_fields(f"{name}:{number}", fields, column)


def _table(file: TextIO, name: str, column: str) -> Iterator[Record]:
    """The header is the first line that names the column, and its separator is the file's."""
    csv.field_size_limit(8 * MAX_CHARACTERS)
    for skipped, line in enumerate(iter(lambda: file.readline(2**16), "")):
        if (problem := _not_text(line)) or skipped > 100:
            break
        for separator in ",;\t|":
            header = next(csv.reader([line.removeprefix("\ufeff")], delimiter=separator, skipinitialspace=True), [])
            if column.lower() in (field.strip().lower() for field in header):
                yield from _rows(file, name, column, header, separator, skipped + 1)
                return
    else:
        problem = None
    yield Record(name, error=problem or f"it has no header with a column named {column!r}")


def _rows(
    lines: Iterator[str], name: str, column: str, header: list[str], separator: str, skipped: int
) -> Iterator[Record]:
    rows = csv.reader(lines, delimiter=separator, strict=True)
    while True:
        source = f"{name}:{skipped + rows.line_num + 1}"
        try:
            row = next(rows)
        except StopIteration:
            return
        except csv.Error as error:
            yield Record(source, error=f"its quoting is broken ({error})")
            continue
        if any(field.strip() for field in row[len(header) :]):
            yield Record(source, error=f"it has more fields than the header; put text with {separator!r} in quotes")
        elif any(field.strip() for field in row):
            yield _from_fields(source, dict(zip(header, row, strict=False)), column)
