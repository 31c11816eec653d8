"""Tables: CSV with any common separator, and Parquet."""

import csv
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from wmprop.documents.lines import CHARACTERS_PER_LINE, MAX_LINES_IN_VAIN
from wmprop.documents.records import (
    Columns,
    Record,
    UnreadableError,
    fields_of,
    from_fields,
    not_text,
    same_name,
    too_long,
)

SEPARATORS = ",;\t|"
MOST_TITLE_LINES, SAMPLED_ROWS = 100, 5


def read_csv(lines: Iterator[str], name: str, columns: Columns) -> Iterator[Record]:
    csv.field_size_limit(CHARACTERS_PER_LINE)
    head, size = [], 0
    for line in lines:
        head.append(line)
        if len(head) > 2 * MOST_TITLE_LINES or (size := size + len(line)) > 2**22:
            break
    skipped, separator, header = _find_header(head, columns.required)
    for number, row in _rows(chain(head[skipped:], lines), separator, len(header)):
        source = f"{name}:{skipped + number}"
        if isinstance(row, csv.Error):
            advice = 'put the text in quotes, and write each quote inside it as ""'
            yield Record(source, error=f"its quoting is broken ({row}); {advice}")
        elif any(field.strip() for field in row[len(header) :]):
            yield Record(source, error=f"it has more fields than the header; put text with {separator!r} in quotes")
        elif any(field.strip() for field in row) and [field.strip() for field in row] != header:
            yield from_fields(source, fields_of(zip(header, row, strict=False)), columns)


def _find_header(head: list[str], column: str) -> tuple[int, str, list[str]]:
    """The number of lines down to the header, the separator and the names.

    A title can mention the column too, so of the lines that name it, the one that the next rows fit best is taken.
    """
    found = []
    for number, line in enumerate(head[: MOST_TITLE_LINES + 1], 1):
        for separator in SEPARATORS if column.lower() in line.lower() else "":
            header = [name.strip() for name in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
            if any(same_name(name, column) for name in header):
                rows = (row for _, row in _rows(iter(head[number:]), separator, len(header)) if row)
                fits = [isinstance(row, list) and len(row) == len(header) for row in islice(rows, SAMPLED_ROWS)]
                fit = sum(fits) / len(fits) if fits else 0
                found.append(((fit, len(header) > 1), (number, separator, header)))
    if not found:
        raise UnreadableError(not_text("".join(head)) or f"it has no header with a column named {column!r}")
    # A row that holds the column's name is no header, although the rows above it may be broken.
    first = found[0][1]
    rivals = [one for one in found if one[1] is first or (one[1][1], len(one[1][2])) != (first[1], len(first[2]))]
    return max(rivals, key=lambda one: one[0])[1]


def _rows(lines: Iterator[str], separator: str, width: int) -> Iterator[tuple[int, list[str] | csv.Error]]:
    """Each row's first line, counted from 1, and its fields."""
    taken: list[str] = []

    def recorded() -> Iterator[str]:
        for line in lines:
            if len(taken) == MAX_LINES_IN_VAIN:
                raise UnreadableError(f"a quote is still open after {len(taken):,} lines, and reading stopped there")
            taken.append(line)
            yield line

    reader = csv.reader(recorded(), delimiter=separator, strict=True)
    while True:
        number = reader.line_num + 1
        taken.clear()
        row: list[str] | csv.Error
        try:
            row = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            row = error
        if len(taken) > 1 or isinstance(row, csv.Error):
            bare = {at: line.rstrip("\r\n").split(separator) for at, line in enumerate(taken, number) if line.strip()}
            if _are_rows(list(bare.values()), separator, width):
                yield from bare.items()
                continue
        yield number, row


def _are_rows(lines: list[list[str]], separator: str, width: int) -> bool:
    """Whether a quote that seemed to open a field is just the text's own, in a table that quotes nothing.

    Prose has commas, so lines that are not divided by tabs must also start with a number.
    """
    return width > 1 and all(
        len(fields) == width and (fields[0].strip() if separator == "\t" else fields[0].isdigit()) for fields in lines
    )


def read_parquet(stream: Any, name: str, columns: Columns) -> Iterator[Record]:
    import pyarrow
    from pyarrow import parquet

    try:
        with parquet.ParquetFile(stream, buffer_size=2**20, pre_buffer=False) as file:
            names = file.schema_arrow.names
            if not (wanted := list(filter(columns.wanted, dict.fromkeys(names)))) or wanted == ["id"]:
                raise UnreadableError(f"it has no column named {columns.required!r}; it has {names[:20]}")
            number = 0
            for group in range(file.num_row_groups):
                for batch in file.iter_batches(_batch_size(file.metadata.row_group(group), wanted), [group], wanted):
                    for row in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                        number += 1
                        fields = fields_of(zip(batch.schema.names, row, strict=True))
                        yield from_fields(f"{name}:{number}", fields, columns)
    except (pyarrow.ArrowException, UnicodeDecodeError) as error:
        raise UnreadableError(f"it is damaged, or not a Parquet file ({str(error).splitlines()[0]})") from None


def _batch_size(group: Any, wanted: list[str]) -> int:
    """Rows to decode at a time. The header gives a group's inflated size, so an overlong text need not be read."""
    chunks = [group.column(index) for index in range(group.num_columns)]
    size = sum(chunk.total_uncompressed_size for chunk in chunks if chunk.path_in_schema.split(".")[0] in wanted)
    if size > CHARACTERS_PER_LINE * max(group.num_rows, 1):
        raise UnreadableError(too_long())
    # A dictionary holds a repeated text once, so any row may be as large as the whole group.
    return int(min(max(2**30 // max(size, 1), 8), 256))
