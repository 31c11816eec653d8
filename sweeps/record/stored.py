"""Finished sweeps, read back from their records."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from sweeps.record import parquet
from sweeps.record.destination import Destination
from sweeps.record.results import FILE, REPLICATES, Results, numbered, read_csv
from sweeps.record.tracking import Parent, download
from wmprop.checks import InputError


@dataclass(frozen=True)
class Stored:
    parent: Parent
    results: Results


def fetch(destination: Destination, run_id: str, names: list[str], folder: Path) -> Parent:
    """Copies results.csv into the folder, and those of the named artifacts that the record has."""
    parent = download(destination, run_id, [FILE, *names], folder)
    if not (folder / FILE).exists():
        raise InputError(f"the run {run_id} has no {FILE}; running the same sweep again writes it")
    return parent


def read(destination: Destination, run_id: str) -> Stored:
    """A record of format 1 has neither documents nor curves."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        parent = fetch(destination, run_id, [parquet.DOCUMENTS, parquet.CURVES], folder)
        frame = read_csv(folder / FILE, parent.params)
        documents = parquet.read(folder / parquet.DOCUMENTS, parquet.DOCUMENT_COLUMNS)
        curves = parquet.read(folder / parquet.CURVES, parquet.CURVE_COLUMNS)
    # The file leads with the axes, so they are the first to be tried.
    params = [column for column in frame if column in parent.params]
    return Stored(parent, Results(frame, params, _axes(frame, params), documents, curves))


def overlay(sweeps: Sequence[Stored]) -> tuple[Results, list[str]]:
    """Several sweeps as one, and the axes that tell only the sweeps apart."""
    if len(sweeps) == 1:
        return sweeps[0].results, []
    parts = [one.results for one in sweeps]
    names = [one.parent.name for one in sweeps]
    names = names if len(set(names)) == len(names) else [one.parent.id[:8] for one in sweeps]
    frame = pd.concat([part.frame for part in parts], ignore_index=True)
    frame["run"] = np.repeat(names, [len(part.frame) for part in parts])
    params = list(dict.fromkeys(key for part in parts for key in part.params))
    # A sweep without some estimator has none of its options, and an older one lacks the later settings.
    varying = [key for key in params if key != "estimator" and frame[key].nunique() > 1]
    axes = _axes(frame, [*(axis for part in parts for axis in part.axes if axis != "estimator"), *varying])
    # All that sets the sweeps apart is named, but for the options of a group whose member is.
    constant = [key for key in varying if frame.groupby("run")[key].nunique().max() == 1]
    axes += [key for key in constant if key not in axes and ("." not in key or key.split(".")[0] not in varying)]
    estimates = frame[[column for column in frame if column.endswith("/estimate")]]
    axes += ["run"] * bool((estimates.groupby(numbered(frame[axes])).nunique() > 1).to_numpy().any())
    firsts = np.cumsum([0, *(len(part.frame) for part in parts)])[:-1]

    def joined(tables: list[pd.DataFrame]) -> pd.DataFrame:
        return pd.concat(
            [own.assign(cell=own.cell + first) for own, first in zip(tables, firsts, strict=True)], ignore_index=True
        )

    # Documents of only some sweeps would leave the others out of every figure.
    documents = joined([part.documents for part in parts])
    documents = documents if all(len(part.documents) for part in parts) else documents.iloc[:0]
    between = [axis for axis in axes if axis not in REPLICATES and frame.groupby("run")[axis].nunique().max() == 1]
    return Results(frame, params, axes, documents, joined([part.curves for part in parts])), between


def select(results: Results, wanted: dict[str, list[str]]) -> Results:
    """The cells whose settings have these values, or for `estimator` the numbers of those estimators."""
    frame, tables = results.frame, [results.documents, results.curves]
    for key, values in wanted.items():
        if key not in results.params:
            raise InputError(f"the sweep has no setting {key!r}; its axes are {', '.join(results.axes) or 'none'}")
        known = results.estimators if key == "estimator" else list(results.frame[key].dropna().unique())
        if missing := [value for value in values if _plain(value) not in map(_plain, known)]:
            raise InputError(f"the sweep has no {key}={missing[0]}, only {', '.join(known)}")
        if key == "estimator":
            frame = frame[[column for column in frame if "/" not in column or column.split("/")[0] in values]]
            tables = [table[table.estimator.isin([*values, ""])] for table in tables]
        else:
            frame = frame[frame[key].map(_plain).isin(list(map(_plain, values)))]
    if frame.empty:
        raise InputError("no cell has all of these values")
    axes = [axis for axis in results.axes if frame[axis].nunique(dropna=False) > 1]
    return replace(results, frame=frame, axes=axes, documents=tables[0], curves=tables[1])


def _plain(value: str) -> float | str:
    """1 and 1.0 are the same setting."""
    try:
        return float(value)
    except ValueError:
        return value


def _axes(frame: pd.DataFrame, candidates: list[str]) -> list[str]:
    """Those that tell apart cells which the ones before them do not."""
    axes: list[str] = []
    for key in sorted(dict.fromkeys(candidates), key=lambda key: key != "case"):
        if numbered(frame[[*axes, key]]).nunique() > numbered(frame[axes]).nunique():
            axes.append(key)
    return axes
