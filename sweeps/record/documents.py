"""documents.parquet: a row for each cell, document and estimator."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from sweeps.record.results import typed
from sweeps.stages.base import Result
from sweeps.stages.estimate import NUMBERS

FILE = "documents.parquet"
# `cell` is the row of results.csv, counted from 0, and `tokens` the number of scored ones.
COLUMNS = pa.schema(
    [
        ("cell", pa.int64()),
        ("document", pa.int64()),
        ("estimator", pa.string()),
        ("tokens", pa.int64()),
        *((name, pa.float64()) for name in ("truth", *NUMBERS)),
    ]
)
ROWS_AT_A_TIME = 2**18


def empty() -> pd.DataFrame:
    return COLUMNS.empty_table().to_pandas()


def write_documents(path: Path, axes: pd.DataFrame, evaluated: Iterable[tuple[int, Result]]) -> None:
    """`axes` has a row for each cell, and `evaluated` the result of each that finished, after its row's number."""
    of_cells = pa.Table.from_pandas(typed(axes.reset_index(drop=True)), preserve_index=False)
    schema = pa.schema([*of_cells.schema, *(column for column in COLUMNS if column.name not in axes)])
    with parquet.ParquetWriter(path, schema) as writer:
        for parts in _grouped(part for cell, result in evaluated for part in _parts(cell, result)):
            own = {name: np.concatenate([part[name] for part in parts]) for name in COLUMNS.names}
            writer.write_table(pa.table(own | {axis: of_cells[axis].take(own["cell"]) for axis in axes}, schema))


def _parts(cell: int, result: Result) -> Iterator[dict[str, np.ndarray]]:
    count = len(result.arrays["tokens"])
    shared = {"cell": np.full(count, cell), "document": np.arange(count)} | {
        name: result.arrays[name] for name in ("tokens", "truth")
    }
    for name, answers in result.arrays.items():
        if name.startswith("answers/"):
            estimator = np.full(count, name.removeprefix("answers/"), object)
            yield shared | {"estimator": estimator} | {column: answers[column] for column in NUMBERS}


def _grouped(parts: Iterable[dict[str, np.ndarray]]) -> Iterator[list[dict[str, np.ndarray]]]:
    group, rows = [], 0
    for part in parts:
        group.append(part)
        if (rows := rows + len(part["cell"])) >= ROWS_AT_A_TIME:
            yield group
            group, rows = [], 0
    yield from [group] if group else []
