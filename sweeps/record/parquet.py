"""The two long tables of a record: a row for each cell, document and estimator, and one for each point of a curve."""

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

DOCUMENTS, CURVES = "documents.parquet", "curves.parquet"
# `cell` is the row of results.csv, counted from 0, and `tokens` the number of scored ones.
DOCUMENT_COLUMNS: dict[str, type] = {"cell": int, "document": int, "estimator": object, "tokens": int}
DOCUMENT_COLUMNS |= dict.fromkeys(["truth", "estimate", "low", "high", "p_value", "passage_truth"], float)
DOCUMENT_COLUMNS |= dict.fromkeys([*JUDGED, "extent"], float)
CURVE_COLUMNS: dict[str, type] = {"cell": int, "curve": object, "estimator": object, "x": float, "y": float}
ROWS_AT_A_TIME = 2**18

Part = dict[str, Any]
"""Some rows of a table. Each column is an array, or one value for them all."""


def documents_of(cell: int, evaluated: Result) -> list[Part]:
    of_text = {name: array for name, array in evaluated.arrays.items() if "/" not in name and name != "cdf"}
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


def joined(parts: list[Part], fixed: dict[str, type]) -> pd.DataFrame:
    """The `fixed` columns come first, and are always there. A part has NaN in a column that it lacks."""
    sizes = [max(map(np.size, part.values())) for part in parts]
    columns = {}
    for name, kind in (fixed | {name: float for part in parts for name in part if name not in fixed}).items():
        column: np.ndarray = np.empty(sum(sizes), kind)
        for part, end, size in zip(parts, np.cumsum(sizes), sizes, strict=True):
            column[end - size : end] = part.get(name, np.nan)
        columns[name] = column
    return pd.DataFrame(columns)


def write(path: Path, axes: pd.DataFrame, rows: pd.DataFrame) -> None:
    """Each row gets its cell's axes in front; a few rows at a time, because they may be most of the table."""
    of_cells = pa.Table.from_pandas(typed(axes.drop(columns=list(rows), errors="ignore")), preserve_index=False)
    own = pa.Table.from_pandas(rows, preserve_index=False)
    schema = pa.schema([*of_cells.schema, *own.schema])
    with pq.ParquetWriter(path, schema) as writer:
        for part in own.to_batches(ROWS_AT_A_TIME):
            leading = [column.take(part["cell"]) for column in of_cells.columns]
            writer.write_table(pa.table([*leading, *part.columns], schema=schema))


def read(path: Path, fixed: dict[str, type], params: list[str]) -> pd.DataFrame:
    """Without the axes. An older record may lack the file, or some `fixed` columns."""
    if not path.exists():
        return joined([], fixed)
    own = [name for name in pq.read_schema(path).names if name in fixed or name not in params]
    return pd.read_parquet(path, columns=own).reindex(columns=list(dict.fromkeys([*fixed, *own])))


def typed(params: pd.DataFrame) -> pd.DataFrame:
    """Params are text; a column of numbers becomes one."""
    for column in params:
        with suppress(ValueError):
            params[column] = pd.to_numeric(params[column])
    return params
