"""The two long tables of a record: a row for each cell, document and estimator, and one for each point of a curve."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from sweeps.stages.base import Result
from sweeps.stages.detection import ROC_RATES
from sweeps.stages.evaluate import CDF_EDGES, JUDGED

Columns = dict[str, type]
ARROW = {int: pa.int64(), float: pa.float64(), object: pa.string()}

DOCUMENTS, CURVES = "documents.parquet", "curves.parquet"
# `cell` is the row of results.csv, counted from 0, and `tokens` the number of scored ones.
DOCUMENT_COLUMNS: Columns = {"cell": int, "document": int, "estimator": object, "tokens": int}
DOCUMENT_COLUMNS |= dict.fromkeys(["truth", "estimate", "low", "high", "p_value", "passage_truth"], float)
DOCUMENT_COLUMNS |= dict.fromkeys([*JUDGED, "extent", "repetition", "perplexity"], float)
CURVE_COLUMNS: Columns = {"cell": int, "curve": object, "estimator": object, "x": float, "y": float}
ROWS_AT_A_TIME = 2**18
# A row takes about 0.3 KB. A longer table is written but not held, and the cells' own means stand in for its documents.
MOST_ROWS_HELD = 6_000_000

Part = dict[str, Any]
"""Some rows of a table. Each column is an array, or one value for them all."""


def documents_of(cell: int, evaluated: Result) -> list[Part]:
    of_text = {name: array for name, array in evaluated.arrays.items() if name in DOCUMENT_COLUMNS}
    shared = {"cell": cell, "document": np.arange(len(of_text["tokens"]))} | of_text
    return [
        shared | {"estimator": name} | {field: answers[field] for field in answers.dtype.names or ()}
        for name, answers in _under("answers/", evaluated).items()
    ]


def curves_of(cell: int, evaluated: Result) -> list[Part]:
    cdf = {"cell": cell, "curve": "cdf", "estimator": "", "x": CDF_EDGES, "y": np.append(0, evaluated.arrays["cdf"])}
    rocs = _under("roc/", evaluated).items()
    return [cdf, *({"cell": cell, "curve": "roc", "estimator": name, "x": ROC_RATES, "y": y} for name, y in rocs)]


def _under(prefix: str, result: Result) -> dict[str, np.ndarray]:
    return {name.removeprefix(prefix): array for name, array in result.arrays.items() if name.startswith(prefix)}


def joined(parts: list[Part], columns: Columns) -> pd.DataFrame:
    """A part has NaN in a column that it lacks."""
    sizes = list(map(size_of, parts))
    arrays: dict[str, np.ndarray] = {name: np.empty(sum(sizes), kind) for name, kind in columns.items()}
    for part, end, size in zip(parts, np.cumsum(sizes), sizes, strict=True):
        for name, array in arrays.items():
            array[end - size : end] = part.get(name, np.nan)
    return pd.DataFrame(arrays, copy=False)


def size_of(part: Part) -> int:
    return len(part["document"] if "document" in part else part["x"])


def write(path: Path, axes: pd.DataFrame, parts: Iterable[Part], columns: Columns) -> None:
    """Each row gets its cell's axes in front. Only a few rows are in memory at a time."""
    of_cells = pa.Table.from_pandas(typed(axes.drop(columns=list(columns), errors="ignore")), preserve_index=False)
    own = pa.schema([(name, ARROW[kind]) for name, kind in columns.items()])
    with pq.ParquetWriter(path, schema := pa.schema([*of_cells.schema, *own])) as writer:
        for group in _grouped(parts):
            rows = pa.Table.from_pandas(joined(group, columns), own, preserve_index=False)
            leading = [column.take(rows["cell"]) for column in of_cells.columns]
            writer.write_table(pa.table([*leading, *rows.columns], schema=schema))


def _grouped(parts: Iterable[Part]) -> Iterator[list[Part]]:
    group, rows = [], 0
    for part in parts:
        group.append(part)
        if (rows := rows + size_of(part)) >= ROWS_AT_A_TIME:
            yield group
            group, rows = [], 0
    yield from [group] if group else []


def read(path: Path, columns: Columns) -> pd.DataFrame:
    """Without the axes. An older record may lack the file, or some columns."""
    if not path.exists() or pq.read_metadata(path).num_rows > MOST_ROWS_HELD:
        return joined([], columns)
    stored = pq.read_schema(path).names
    return pd.read_parquet(path, columns=[name for name in columns if name in stored]).reindex(columns=list(columns))


def typed(params: pd.DataFrame) -> pd.DataFrame:
    """Params are text; a column of numbers becomes one."""
    for column in params:
        with suppress(ValueError):
            params[column] = pd.to_numeric(params[column])
    return params
