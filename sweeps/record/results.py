"""A sweep's results as one table, with the groupings that tables and figures share."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sweeps.stages.evaluate import TUNED

FILE = "results.csv"
REPLICATES = ("seed", "public_key")
SHARES = ("epsilon", "edit_rate")
FORMULA = r"[=+\-@\t\r]"
ORDER = ("wpl", "mle", "ini", "ind", "opt", "adaptive", "replay")


def display_name(estimator: str) -> str:
    name = estimator.removesuffix(TUNED)
    return (name.upper() if len(name) == 3 else name) + (" (tuned on truth)" if estimator.endswith(TUNED) else "")


class Results:
    def __init__(self, rows: list[dict[str, Any]], axes: list[str], cdfs: list[np.ndarray | None]) -> None:
        self.frame, self.cdfs = pd.DataFrame(rows), cdfs
        self.axes = [axis for axis in axes if axis in self.frame]
        found = [column.split("/")[0] for column in self.frame if column.endswith("/estimate")]
        self.estimators = sorted(found, key=lambda name: ((*ORDER, base := name.removesuffix(TUNED)).index(base), name))
        self.has_truth = "truth" in self.frame
        self.finished = self.frame[[cdf is not None for cdf in cdfs]]

    def groups(self, merged: tuple[str, ...]) -> Iterator[tuple[dict[str, str], pd.DataFrame]]:
        """The finished cells, by every axis but the merged ones."""
        axes = [axis for axis in self.axes if axis not in merged]
        if "case" in axes:  # a case names its own fixed settings
            axes = [axis for axis in axes if axis == "case" or self.frame.groupby("case")[axis].nunique().max() > 1]
        if not axes:
            yield from [({}, self.finished)] if len(self.finished) else []
            return
        for values, cells in self.finished.groupby(axes, sort=False, dropna=False):
            yield {axis: value for axis, value in zip(axes, values, strict=True) if not pd.isna(value)}, cells

    def overall(self) -> dict[str, float]:
        columns = [f"{name}/abs_error" for name in self.estimators if self.has_truth]
        return {
            column.replace("/", "/mean_"): float(self.frame[column].mean())
            for column in columns
            if column in self.frame
        }

    def write_csv(self, path: Path) -> None:
        """Timings stay out, so that the same sweep gives the same file on any cluster."""
        frame = self.frame[[column for column in self.frame if not column.endswith("_seconds")]]
        frame.map(_as_text).to_csv(path, index=False, float_format="%.9g")


def read_csv(path: Path) -> pd.DataFrame:
    frame = pd.read_csv(path, keep_default_na=False, na_values=[""])  # an edit may be called "none" or "NA"
    return frame.map(lambda value: value[1:] if isinstance(value, str) and re.match(f"'{FORMULA}", value) else value)


def typed(params: pd.DataFrame) -> pd.DataFrame:
    """Params are text; a column of numbers becomes one."""
    for column in params:
        with suppress(ValueError):
            params[column] = pd.to_numeric(params[column])
    return params


def _as_text(value: Any) -> Any:
    """A spreadsheet must not take a user's name or path for a formula."""
    return f"'{value}" if isinstance(value, str) and re.match(FORMULA, value) else value
