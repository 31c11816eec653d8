"""A corpus of Parquet files as tables: its texts in, and a row of results out for each."""

import json
import os
import uuid
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
from pyarrow import fs, parquet

from wmprop.checks import InputError
from wmprop.documents.records import Columns, from_fields, same_name
from wmprop.documents.subtotals import Subtotal
from wmprop.documents.texts import TextEstimator

SHARE, INTERVAL, SPANS = pa.float64(), pa.list_(pa.float64()), pa.list_(pa.list_(pa.int64()))
# Those of `TextEstimate.to_json`, and why a row has none.
RESULTS = pa.schema(
    {"passage_share": SHARE, "passage_interval": INTERVAL, "proportion": SHARE, "interval": INTERVAL}
    | {"p_value": pa.float64(), "scored_tokens": pa.int64(), "spans": SPANS, "unassessed": SPANS}
    | {"reading": pa.list_(pa.string())}
    | dict.fromkeys(["keying", "status", "message", "error"], pa.string())
)
ROWS_PER_GROUP = 2**16


class ParquetFiles(NamedTuple):
    system: Any
    paths: list[str]
    schema: pa.Schema
    """Of the columns to read, as the first file has them."""
    rows: int

    @classmethod
    def find(cls, names: Sequence[str], columns: Columns) -> "ParquetFiles":
        """From files, folders or URIs. Every file's footer is read, so that a bad one is refused before any work."""
        found = [_list(name) for name in names]
        system, paths = found[0][0], list(dict.fromkeys(path for _, own in found for path in own))
        if not all(system.equals(other) for other, _ in found):
            raise InputError("all the files must lie on one file system")
        schemas, rows = [], 0
        for path in paths:
            try:
                footer = parquet.read_metadata(path, filesystem=system)
            except pa.ArrowException:
                raise InputError(f"{path} is damaged, or not a Parquet file") from None
            schema = footer.schema.to_arrow_schema()
            schemas.append(pa.schema([field for field in schema if columns.wanted(field.name)]))
            if all(same_name(name, "id") for name in schemas[-1].names):
                raise InputError(f"{path} has no column named {columns.text!r} (--column); it has {schema.names[:20]}")
            if _kinds(schemas[-1]) != _kinds(schemas[0]):
                raise InputError(f"{path} has the columns {_kinds(schemas[-1])}, but {paths[0]} {_kinds(schemas[0])}")
            rows += footer.num_rows
        if not rows:
            raise InputError("there is no row to read")
        return cls(system, paths, schemas[0], rows)


def _kinds(schema: pa.Schema) -> dict[str, str]:
    """Writers differ in whether they call a string large."""
    return {field.name: str(field.type).replace("large_", "") for field in schema}


def _list(name: str) -> tuple[Any, list[str]]:
    try:
        system, path = fs.FileSystem.from_uri(name if "://" in name else Path(name).expanduser().absolute())
    except pa.ArrowException as error:
        raise InputError(f"cannot open a PATH: {str(error).partition(':')[0]}") from None  # a URI may hold a password
    if system.get_file_info(path).is_file:
        return system, [path]
    listed = system.get_file_info(fs.FileSelector(path, allow_not_found=True, recursive=True))
    # Spark and others keep unfinished files under such names.
    shown = [one for one in listed if not any(mark in one.path[len(path.rstrip("/")) :] for mark in ("/.", "/_"))]
    if paths := sorted(one.path for one in shown if one.is_file and one.extension.lower() == "parquet"):
        return system, paths
    raise InputError(f"{path} is neither a file nor a folder with .parquet files")


def estimate_table(estimator: TextEstimator, table: pa.Table, columns: Columns) -> tuple[pa.Table, Subtotal]:
    """The columns `path` and `id` are kept beside the results."""
    records = [from_fields("", row, columns) for row in table.drop_columns("path").to_pylist()]
    results, subtotal = estimator.estimate_part(record.text for record in records)
    rows = [
        {"status": "error", "error": record.error or str(result)}
        if isinstance(result, InputError)
        else result.to_json()
        for record, result in zip(records, results, strict=True)
    ]
    answers = pa.Table.from_pylist(rows, RESULTS)
    if name := next((name for name in table.column_names if same_name(name, "id")), None):
        answers = answers.add_column(0, "id", table[name])
    return answers.add_column(0, "source", table["path"]), subtotal


class ResultFile:
    """Takes what `estimate_table` gives, in the files' order. It stands under its name only once it is finished."""

    def __init__(self, path: Path, files: ParquetFiles) -> None:
        self._path, self._partial = path, path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
        ids = [field.with_name("id").with_nullable(True) for field in files.schema if same_name(field.name, "id")]
        self._schema = pa.schema([("source", pa.string()), ("row", pa.int64()), *ids[:1], *RESULTS])
        self._writer = parquet.ParquetWriter(self._partial, self._schema)
        self._rows: Counter[str] = Counter()
        self._waiting: list[pa.Table] = []

    def add(self, table: pa.Table) -> None:
        numbers = []
        for source in table["source"].to_pylist():
            numbers.append(self._rows[source])
            self._rows[source] += 1
        self._waiting.append(table.add_column(1, "row", pa.array(numbers, pa.int64())).cast(self._schema))
        if sum(map(len, self._waiting)) >= ROWS_PER_GROUP:
            self._flush()

    def _flush(self) -> None:
        if self._waiting:
            self._writer.write_table(pa.concat_tables(self._waiting))
        self._waiting = []

    def finish(self, total: dict[str, Any]) -> None:
        self._flush()
        self._writer.add_key_value_metadata({"total": json.dumps(total)})
        self._writer.close()
        os.replace(self._partial, self._path)

    def close(self) -> None:
        self._writer.close()
        self._partial.unlink(missing_ok=True)
