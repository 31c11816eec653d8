"""`sweeps.run` and `sweeps.load`, for scripts and notebooks."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from sweeps import signals
from sweeps.config.command import redact
from sweeps.config.composer import quote, read_command_line
from sweeps.config.grid import expand
from sweeps.config.own_code import default_name
from sweeps.record import parquet, results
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
    words = shlex.split(overrides) if isinstance(overrides, str) else list(overrides)
    flags = {"--config-dir": config_dir, "--config-path": config_path, "--config-name": config_name}
    words += [f"{flag}={os.fspath(value)}" for flag, value in flags.items() if value is not None]
    objects = {}
    for group, given in {"method": method, "edit": edit, "estimator": estimator}.items():
        if given is not None:
            if any(word.startswith(f"{group}=") for word in words):
                raise InputError(f"{group} is given twice; the keyword also takes names, as in [Mine(), 'opt']")
            named = _named(group, given)
            objects[group] = {name: one for name, one in named.items() if not isinstance(one, str)}
            names = ",".join(map(quote, named))
            words.append(f"{group}=[{names}]" if group == "estimator" else f"{group}={names}")
    if (command := read_command_line("sweeps.run", ["-m", *words])) is None:
        raise InputError("sweeps.run takes no --help")
    with signals.caught():
        grid = expand(replace(command, objects=objects, text=f"sweeps.run({list(map(redact, words))})"))
        ending = run_sweep(grid)
    if ending.run_id is None:
        return Sweep(None, parquet.typed(pd.DataFrame([cell.params for cell in ending.plan.cells])), _no_documents())
    return load(ending.run_id, grid.options.tracking.uri)


def load(run: str | Sweep, tracking_uri: str | None = None) -> Sweep:
    """A recorded sweep, by the id of its parent run. `tracking_uri` is the sweep's `tracking.uri`."""
    from sweeps.record.stored import fetch

    run_id = str(run.run_id if isinstance(run, Sweep) else run)
    with TemporaryDirectory() as name:
        folder = Path(name)
        fetch(Destination(tracking_uri), run_id, [parquet.DOCUMENTS], folder)
        table = pd.read_parquet(path) if (path := folder / parquet.DOCUMENTS).exists() else _no_documents()
        return Sweep(run_id, results.read_csv(folder / results.FILE), table)


def _no_documents() -> pd.DataFrame:
    return parquet.joined([], parquet.DOCUMENT_COLUMNS)


def _named(group: str, given: Any) -> dict[str, Any]:
    if isinstance(given, dict):
        if bad := [name for name in given if not str(name).isidentifier()]:
            raise InputError(f"the name {bad[0]!r} must be letters, digits and underscores")
        return {name: plugins.build(group, one, {}) for name, one in given.items()}
    items = list(given) if isinstance(given, list | tuple) else [given]
    named: dict[str, Any] = {}
    for item in items:
        name = item if isinstance(item, str) else default_name(plugins.build(group, item, {}))
        if not isinstance(item, str) and (name in named or name in items):
            name = f"{name}_{len(named) + 1}"
        named[name] = item
    return named
