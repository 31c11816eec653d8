"""`sweeps.run` and `sweeps.load`, for scripts and notebooks."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from sweeps import signals
from sweeps.config.command import Command, redact
from sweeps.config.composer import quote
from sweeps.config.grid import expand
from sweeps.config.own_code import default_name
from sweeps.record import documents, results
from sweeps.record.destination import Destination
from sweeps.sweep import run_sweep
from wmprop import plugins
from wmprop.checks import InputError

Folder = str | os.PathLike[str] | None


@dataclass(frozen=True, eq=False)
class Sweep:
    run_id: str | None
    """Of the parent run in MLflow. None after a dry run."""
    cells: pd.DataFrame = field(repr=False)
    """results.csv: a row for each cell. One that failed has its `error`."""
    documents: pd.DataFrame = field(repr=False)
    """documents.parquet: a row for each cell, document and estimator."""


def run(
    overrides: str | Sequence[str] = (),
    *,
    method: Any = None,
    edit: Any = None,
    estimator: Any = None,
    config_dir: Folder = None,
    config_path: Folder = None,
    config_name: str | None = None,
) -> Sweep:
    """Does what `python sweep.py -m OVERRIDES` does. `overrides` is a list, or one string as a shell would split it.

    `method`, `edit` and `estimator` each take an object of your own, a list of objects and names, or a dict of
    objects by the names to record. Several methods or edits make an axis; several estimators all run in each cell.
    """
    lines = shlex.split(overrides) if isinstance(overrides, str) else list(overrides)
    lines = [line for line in lines if line not in ("-m", "--multirun")]
    if flags := [line for line in lines if line.startswith("-")]:
        raise InputError(f"{flags[0]} is no override; use the keywords config_dir, config_path and config_name")
    objects = {}
    for group, given in {"method": method, "edit": edit, "estimator": estimator}.items():
        if given is not None:
            if any(line.startswith(f"{group}=") for line in lines):
                raise InputError(f"{group} is given twice; the keyword also takes names, as in [Mine(), 'opt']")
            named = _named(group, given)
            objects[group] = {name: one for name, one in named.items() if not isinstance(one, str)}
            names = ",".join(map(quote, named))
            lines.append(f"{group}=[{names}]" if group == "estimator" else f"{group}={names}")
    folders = {"config_dir": config_dir, "config_path": config_path, "config_name": config_name}
    keywords = {name: os.fspath(value) for name, value in folders.items() if value is not None}
    arguments = [repr(list(map(redact, lines))), *(f"{name}={value!r}" for name, value in keywords.items())]
    text = f"sweeps.run({', '.join(arguments)})"
    with signals.caught():
        grid = expand(Command(lines, objects=objects, text=text, multirun=True, **keywords))
        ending = run_sweep(grid)
    if ending.run_id is None:
        return Sweep(None, results.typed(pd.DataFrame([cell.params for cell in ending.plan.cells])), documents.empty())
    return load(ending.run_id, grid.options.tracking.uri)


def load(run: str | Sweep, tracking_uri: str | None = None) -> Sweep:
    """A recorded sweep, by the id of its parent run. `tracking_uri` is the sweep's `tracking.uri`."""
    from sweeps.record.tracking import download

    run_id = str(run.run_id if isinstance(run, Sweep) else run)
    with TemporaryDirectory() as name:
        folder = Path(name)
        found = download(Destination(tracking_uri), run_id, [results.FILE, documents.FILE], folder)
        if results.FILE not in found:
            raise InputError(f"the run {run_id} has no {results.FILE}; running the same sweep again writes it")
        table = pd.read_parquet(folder / documents.FILE) if documents.FILE in found else documents.empty()
        return Sweep(run_id, results.read_csv(folder / results.FILE), table)


def _named(group: str, given: Any) -> dict[str, Any]:
    if isinstance(given, dict):
        if bad := [name for name in given if not str(name).isidentifier()]:
            raise InputError(f"the name {bad[0]!r} must be letters, digits and underscores")
        return {name: plugins.build(group, one, {}) for name, one in given.items()}
    items = list(given) if isinstance(given, list | tuple) else [given]
    taken, named = {item for item in items if isinstance(item, str)}, {}
    for item in items:
        name = item
        if not isinstance(item, str):
            first = default_name(plugins.build(group, item, {}))
            name = next(
                one for number in count(1) if (one := f"{first}_{number}" if number > 1 else first) not in taken
            )
            taken.add(name)
        named[name] = item
    return named
