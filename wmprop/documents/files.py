"""From a user's file to its records. A bad record carries its error, and reading goes on."""

import gzip
import hashlib
import io
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from wmprop.checks import InputError
from wmprop.documents import json_files, records, tables
from wmprop.documents.extraction import EXTRACTORS, MAX_FILE_BYTES
from wmprop.documents.lines import bounded_lines, numbered, read_rest
from wmprop.documents.records import EMPTY, Columns, Record, UnreadableError, checked

JSON_LINES, TABLES = (".jsonl", ".ndjson"), (".csv", ".tsv")
RECORD_FILES = (*JSON_LINES, *TABLES, ".json", ".parquet")
OTHER_EDITORS = (".doc", ".odt", ".rtf", ".pages")
# Of a .json file that holds one value, which must be read whole.
MAX_JSON_BYTES, MAX_INFLATED_JSON_BYTES = 2**30, 2**28


def format_of(path: Path) -> str:
    """The suffix, or that before .gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def read_records(path: Path, columns: Columns, *, by_line: bool = False) -> Iterator[Record]:
    """Plain text is one record, or with `by_line` one to a line."""
    try:
        with path.open("rb") as file:
            sha256 = hashlib.file_digest(file, "sha256").hexdigest() if path.is_file() else None
            if sha256:
                file.seek(0)
            stream = gzip.GzipFile(fileobj=file) if is_gzipped(path) else file
            for record in read_stream(stream, str(path), format_of(path), columns, by_line=by_line):
                yield replace(record, sha256=sha256 or record.sha256)
    except OSError as error:
        yield Record(str(path), error=error.strerror)


def read_stream(stream: Any, name: str, suffix: str, columns: Columns, *, by_line: bool = False) -> Iterator[Record]:
    """`stream` gives bytes. There is at least one record."""
    empty = True
    try:
        for record in _read(stream, name, suffix, columns, by_line):
            empty = False
            yield record
        if empty:
            raise UnreadableError(EMPTY)
    except UnreadableError as error:
        yield Record(name, error=str(error))
    except (gzip.BadGzipFile, zlib.error, EOFError):
        yield Record(name, error="it is cut short, damaged, or not a gzip file")


def _read(stream: Any, name: str, suffix: str, columns: Columns, by_line: bool) -> Iterator[Record]:
    if columns.scores and suffix not in RECORD_FILES:
        raise UnreadableError("only JSON, CSV and Parquet files can bring scores")
    if suffix in OTHER_EDITORS:
        raise UnreadableError("its format cannot be read; save it as .docx, .pdf or UTF-8 text")
    if suffix == ".parquet":
        yield from tables.read_parquet(stream, name, columns)
    elif suffix in EXTRACTORS:
        yield checked(name, EXTRACTORS[suffix](read_rest(stream, MAX_FILE_BYTES)), extracted=True)
    else:
        with io.TextIOWrapper(stream, "utf-8", "surrogateescape", newline="") as file:
            if suffix in JSON_LINES:
                yield from json_files.read_lines(bounded_lines(file), name, columns)
            elif suffix in TABLES:
                yield from tables.read_csv(bounded_lines(file), name, columns)
            elif suffix == ".json":
                limit = MAX_INFLATED_JSON_BYTES if isinstance(stream, gzip.GzipFile) else MAX_JSON_BYTES
                yield from json_files.read_whole(file, name, columns, limit)
            elif by_line:
                yield from (checked(at, line.rstrip("\r\n")) for at, line in numbered(bounded_lines(file), name))
            else:  # a whole text keeps its BOM and line ends, so that offsets count the characters as they were given
                record = checked(name, file.read(records.MAX_CHARACTERS + 1))
                yield replace(record, sha256=record.text_sha256)


def read_texts(path: Path, column: str = "text") -> Iterator[str]:
    """For prompts and references, where empty records are passed over and any other fault stops the work."""
    for record in read_records(path, Columns(column), by_line=True):
        if record.error not in (None, EMPTY):
            raise InputError(f"cannot read {record.source}: {record.error}")
        if record.error is None:
            yield record.text.removeprefix("\ufeff").replace("\r\n", "\n")
