"""JSON Lines, and JSON as a list of records, one record, a chat, or a table that pandas wrote."""

import io
import json
from collections.abc import Iterator
from itertools import chain
from typing import Any, TextIO

from wmprop.documents.lines import CHARACTERS_PER_LINE, bounded_lines, numbered, read_rest
from wmprop.documents.records import (
    Columns,
    Record,
    UnreadableError,
    fields_of,
    from_fields,
    is_chat,
    not_text,
    same_name,
)

_decode = json.JSONDecoder(object_pairs_hook=fields_of).decode


def read_lines(lines: Iterator[str], name: str, columns: Columns) -> Iterator[Record]:
    for source, line in numbered(lines, name):
        try:
            yield from_fields(source, _decode(line), columns)
        except (ValueError, RecursionError) as error:
            yield Record(source, error=not_text(line) or f"it is not one JSON object on one line ({error})")


def read_whole(file: TextIO, name: str, columns: Columns, limit: int) -> Iterator[Record]:
    """JSON Lines often go by this suffix too, and for them the `limit` does not hold."""
    head = file.read(2**20).removeprefix("\ufeff")
    head += file.readline(CHARACTERS_PER_LINE) + file.readline(CHARACTERS_PER_LINE)
    if _has_a_record_a_line(head):
        yield from read_lines(chain(io.StringIO(head, newline=""), bounded_lines(file)), name, columns)
        return
    rest = read_rest(file, limit, " for one JSON value; use JSON Lines")
    try:
        content = _decode(head + rest)
    except (ValueError, RecursionError) as error:
        raise UnreadableError(not_text(head) or f"it is not valid JSON ({error})") from None
    for number, fields in enumerate(_rows(content, columns), 1):
        yield from_fields(f"{name}:{number}", fields, columns)


def _has_a_record_a_line(head: str) -> bool:
    first, _, rest = head.lstrip().partition("\n")
    if not rest.strip():
        return False
    try:
        _decode(first)
    except (ValueError, RecursionError):  # either a broken record, or the start of one value of many lines
        return first.startswith('{"') and rest.startswith('{"') and not first.rstrip().endswith((",", "["))
    return True


def _rows(content: Any, columns: Columns) -> list[Any]:
    if not isinstance(content, dict):
        return content if isinstance(content, list) and not _is_one_chat(content, columns) else [content]
    own = next((value for name, value in content.items() if same_name(name, columns.required)), None)
    if isinstance(own, dict):  # pandas' default: {column: {row: value}}
        tables = {name: values for name, values in content.items() if isinstance(values, dict)}
        return [{name: values.get(row) for name, values in tables.items()} for row in own]
    if isinstance(own, list) and not columns.scores and not is_chat(own):  # {column: [values]}
        lists = {
            name: values for name, values in content.items() if isinstance(values, list) and len(values) == len(own)
        }
        return [{name: values[row] for name, values in lists.items()} for row in range(len(own))]
    if own is None and isinstance(data := content.get("data"), list):  # pandas' "table" and "split"
        names = list(map(str, content["columns"])) if isinstance(content.get("columns"), list) else []
        return [fields_of(zip(names, row, strict=False)) if isinstance(row, list) else row for row in data]
    if own is None and content and all(isinstance(row, dict) for row in content.values()):  # pandas' "index"
        return [{"id": index} | row for index, row in content.items()]
    return [content]


def _is_one_chat(rows: list[Any], columns: Columns) -> bool:
    return is_chat(rows) and not any(same_name(name, columns.required) for name in rows[0])
