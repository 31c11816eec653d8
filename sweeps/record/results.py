"""A sweep's results as tables of cells, documents and curves, with the groupings that tables and figures share."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from sweeps.record import parquet
from sweeps.stages.base import Result
from sweeps.stages.evaluate import TUNED

FILE = "results.csv"
REPLICATES = ("seed", "public_key")
SHARES = ("epsilon", "edit_rate")
FORMULA = r"[=+\-@\t\r]"
ORDER = ("wpl", "winmax", "wiser", "mle", "ini", "ind", "opt", "adaptive", "replay")
# An error means something else for each kind of text, and for a lower bound, so no mean is taken across them.
KIND, BOUNDS = "kind of text", "lower bound from"
WATERMARKED, UNWATERMARKED, UNKNOWN = "watermarked", "unwatermarked", "no truth"

Labels = dict[str, str]


@dataclass(frozen=True)
class Groups:
    of_cells: pd.Series
    """The number of each finished cell's group."""
    labels: list[Labels]


@dataclass(frozen=True, eq=False)
class Results:
    frame: pd.DataFrame
    """A row for each cell: its params as text, and its metrics."""
    params: list[str]
    axes: list[str]
    documents: pd.DataFrame
    curves: pd.DataFrame

    @classmethod
    def of(cls, cells: Iterable[tuple[Labels, Result | str]], axes: list[str]) -> Self:
        """Each cell is its params, with the result of its evaluation or the reason for its failure."""
        params: Labels = {}
        rows, documents, curves, count = [], [], [], 0
        for cell, (own, outcome) in enumerate(cells):
            params |= own
            if isinstance(outcome, str):
                rows.append(own | {"error": outcome})
                continue
            notes = outcome.notes
            statuses = {f"{name}/status": status.split(":")[0] for name, status in notes["statuses"].items()}
            timings = {f"{name}/document_seconds": seconds for name, seconds in notes["document_seconds"].items()}
            rows.append(own | notes["metrics"] | statuses | timings)
            documents += (parts := parquet.documents_of(cell, outcome))
            if (count := count + sum(map(parquet.size_of, parts))) > parquet.MOST_ROWS_HELD:
                documents.clear()
            curves += parquet.curves_of(cell, outcome)
        tables = parquet.joined(documents, parquet.DOCUMENT_COLUMNS), parquet.joined(curves, parquet.CURVE_COLUMNS)
        return cls(pd.DataFrame(rows), list(params), [axis for axis in axes if axis in params], *tables)

    def column(self, name: str) -> pd.Series:
        """Of the finished cells; NaN where they have none of this name."""
        return self.finished.get(name, pd.Series(np.nan, self.finished.index))

    @cached_property
    def finished(self) -> pd.DataFrame:
        return self.frame[self.frame.get("scored_tokens", pd.Series(np.nan, self.frame.index)).notna()]

    @property
    def has_truth(self) -> bool:
        return bool(self.column("truth").notna().any())

    @cached_property
    def estimators(self) -> list[str]:
        found = [column.split("/")[0] for column in self.frame if column.endswith("/estimate")]
        return sorted(found, key=lambda name: ((*ORDER, base := name.removesuffix(TUNED)).index(base), name))

    @cached_property
    def kinds(self) -> pd.Series:
        """Text whose watermark an edit has wiped out still counts as watermarked: to miss it is no success."""
        truth = self.column("truth")
        plain = self.column("epsilon").astype(float).fillna(truth) == 0
        return pd.Series(np.where(truth.isna(), UNKNOWN, np.where(plain, UNWATERMARKED, WATERMARKED)), truth.index)

    @cached_property
    def corpora(self) -> pd.Series:
        """A number for each finished cell. Cells that differ only in their list of estimators share one."""
        return numbered(self.finished[[axis for axis in self.axes if axis != "estimator"]])

    @cached_property
    def seeds(self) -> pd.Series:
        """A number for each finished cell. Cells that share one have the same prompt and randomness for a document.
        A file's documents recur under every seed."""
        return numbered(self.column("seed").mask(self.column("corpus") == "file", "").to_frame("seed"))

    @cached_property
    def answers(self) -> pd.DataFrame:
        """A row for each corpus and estimator: `cell`, `estimator`, `lower_bound`, and the estimator's metrics beside
        the cell's `truth` and `scored_share`."""
        always = dict.fromkeys(["abs_error", "low", "high", "document_declined", "document_seconds"], np.nan)
        parts = [pd.DataFrame({"cell": pd.Series(dtype=int), "estimator": "", "lower_bound": False} | always)]
        for name in self.estimators:
            own = self.finished[[column for column in self.frame if column.startswith(f"{name}/")]].dropna(how="all")
            own = own[~self.corpora[own.index].duplicated()].rename(columns=lambda column: column.split("/")[1])
            bounds = self.column(f"{name.removesuffix(TUNED)}/status")[own.index] == "lower_bound"
            parts.append(own.assign(cell=own.index, estimator=name, lower_bound=bounds))
        rows = pd.concat(parts, ignore_index=True)
        return rows.assign(**{name: rows.cell.map(self.column(name)) for name in ("truth", "scored_share")})

    @cached_property
    def bounds(self) -> pd.Series:
        """Of the estimators that give estimates elsewhere, those that give each cell's corpus only a lower bound."""
        rows = self.answers[self.answers.groupby("estimator").lower_bound.transform("nunique") > 1]
        rows = rows[rows.lower_bound & ~rows.estimator.isin([name + TUNED for name in self.estimators])]
        names = rows.groupby(rows.cell.map(self.corpora)).estimator.agg(", ".join)
        return pd.Series([names.get(corpus, np.nan) for corpus in self.corpora], self.corpora.index, object)

    def groups(self, merged: Sequence[str], apart: Sequence[str] = (KIND, BOUNDS)) -> Groups:
        """The finished cells, by every axis but the merged ones. What is kept `apart` is a label where it divides."""
        axes = [axis for axis in self.axes if axis not in (*merged, "estimator")]
        if "case" in axes:  # a case names its own fixed settings
            axes = [axis for axis in axes if axis == "case" or self.frame.groupby("case")[axis].nunique().max() > 1]
        keys = self.finished[axes]
        numbers = numbered(keys)
        for name in apart:
            more = keys.assign(**{name: self.kinds if name == KIND else self.bounds})
            if (divided := numbered(more)).nunique() > numbers.nunique():
                keys, numbers = more, divided
        firsts = keys.loc[numbers.drop_duplicates().sort_values().index].to_dict("index").values()
        return Groups(numbers, [{axis: value for axis, value in row.items() if not pd.isna(value)} for row in firsts])

    def write(self, folder: Path, evaluated: Callable[[int], Result]) -> None:
        """`evaluated` gives a finished cell's result. Timings stay out, so that any cluster gives the same files."""
        leading = [*self.axes, "truth", *(f"{name}/estimate" for name in self.estimators)]
        metrics = [column for column in self.frame if column not in self.params and not column.endswith("_seconds")]
        columns = [column for column in dict.fromkeys([*leading, *metrics, *self.params]) if column in self.frame]
        self.frame[columns].map(_as_text).to_csv(folder / FILE, index=False, float_format="%.9g")
        for name, parts_of, own in (
            (parquet.DOCUMENTS, parquet.documents_of, parquet.DOCUMENT_COLUMNS),
            (parquet.CURVES, parquet.curves_of, parquet.CURVE_COLUMNS),
        ):
            parts = (part for cell in self.finished.index for part in parts_of(cell, evaluated(cell)))
            parquet.write(folder / name, self.frame[self.axes], parts, own)


def numbered(keys: pd.DataFrame) -> pd.Series:
    """Equal rows get the same number. They are sorted by columns, each with its values in their order of appearance."""
    if keys.empty:
        return pd.Series(0, keys.index)
    codes = np.column_stack([pd.factorize(keys[column], use_na_sentinel=False)[0] for column in keys])
    return pd.Series(np.unique(codes, axis=0, return_inverse=True)[1].ravel(), keys.index)


def read_csv(path: Path, as_text: Iterable[str] = ()) -> pd.DataFrame:
    # An edit may be called "none" or "NA".
    frame = pd.read_csv(path, keep_default_na=False, na_values=[""], dtype=dict.fromkeys(as_text, str))
    return frame.map(lambda value: value[1:] if isinstance(value, str) and re.match(f"'{FORMULA}", value) else value)


def _as_text(value: Any) -> Any:
    """A spreadsheet must not take a user's name or path for a formula."""
    return f"'{value}" if isinstance(value, str) and re.match(FORMULA, value) else value
