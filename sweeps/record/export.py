"""The folder that `export` writes. The sweep is planned again from its record, and its text is found in the cache."""

import shlex
import shutil
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from sweeps.config.command import Command
from sweeps.config.composer import PROGRAM
from sweeps.config.grid import expand
from sweeps.config.own_code import importing_from
from sweeps.config.repeat import Repeater
from sweeps.execution.cache import Cache
from sweeps.execution.exports import export_cell, export_references
from sweeps.execution.plan import Plan, PlannedCell, make_plan
from sweeps.record import results, wording
from sweeps.record.destination import Destination
from sweeps.record.stored import fetch
from sweeps.stages.estimate import RunEstimator
from wmprop.checks import InputError
from wmprop.watermark import secrets

COMMANDS, CONFIG = "commands.sh", "config.yaml"
HEADER = """#!/bin/sh
# Each command gives the numbers of one cell again. Cell N is row N of results.csv, counted from 0.
# Paths start at the folder in which the export ran.
set -e
"""
SECRET = "# The sweep had a secret key, which is not in this folder: give it in WMPROP_KEY.\n"
AGAIN = "run the sweep's command again, and export the run that it prints"


def export(destination: Destination, run_id: str, folder: Path, cache_dir: str | None, key_file: str | None) -> int:
    """Gives the number of cells. The folder gets its files only once all are written."""
    with TemporaryDirectory() as name:
        record = Path(name).resolve()
        parent = fetch(destination, run_id, [CONFIG], record)
        if parent.format == 1 or not (record / CONFIG).exists():
            raise InputError(f"the run {run_id} has no config to plan it from; {AGAIN}")
        grid = expand(Command([], config_path=name))
        cache, folders = Cache(cache_dir or grid.options.cache_dir), [one for one in grid.folders if one != record]
        with importing_from([Path.cwd(), *folders]):
            key = secrets.read_key(key_file or grid.options.key_file) if grid.needs_secret else None
            if (plan := make_plan(grid, cache, key)).id != parent.sweep:
                raise InputError(
                    "that is not the sweep's key, or " * grid.needs_secret
                    + f"an earlier version recorded the run; {AGAIN}"
                )
            cells = _finished(plan, record / results.FILE, parent.params)
            folder.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(prefix=".partial", dir=folder) as partial:
                for number, cell in cells.items():
                    export_cell(cell, cache, Path(partial, f"cell-{number}"))
                export_references(
                    replace(plan, cells=list(cells.values())), cache, Path(partial, "references"), say=lambda _: None
                )
                commands = _commands(folder, plan, cells, Repeater(folders))
                Path(partial, COMMANDS).write_text(commands, "utf-8", newline="\n")
                shutil.copy(record / results.FILE, partial)
                for path in list(Path(partial).iterdir()):
                    path.rename(folder / path.name)
    return len(cells)


def _finished(plan: Plan, table: Path, params: list[str]) -> dict[int, PlannedCell]:
    """By their rows in the table, whose order a plan from the record need not have."""
    frame = results.read_csv(table, params)
    if "scored_tokens" not in frame:
        raise InputError("no cell of this sweep finished")
    planned = {frozenset(item for item in cell.params.items() if item[1]): cell for cell in plan.cells}
    rows = frame.loc[frame.scored_tokens.notna(), params].iterrows()
    return {number: planned[frozenset(row.dropna().items())] for number, row in rows}


def _commands(folder: Path, plan: Plan, cells: dict[int, PlannedCell], repeater: Repeater) -> str:
    lines = [HEADER + SECRET * plan.has_secret]
    for number, cell in cells.items():
        # A replay needs the model that wrote the text, which an outside corpus does not have.
        estimates = zip(cell.stage.names, cell.stage.estimates, strict=True)
        names = [name for name, stage in estimates if not (isinstance(stage, RunEstimator) and stage.replays)]
        overrides = repeater.overrides(cell.params, names, str(folder / f"cell-{number}.npz"))
        overrides += ["reference.documents=0"] * (not cell.references)
        setting = wording.setting({axis: cell.params[axis] for axis in plan.axes if axis in cell.params})
        comment = " ".join(f"# Cell {number}. {setting}".split())  # on one line, whatever the user's names hold
        command = shlex.join([PROGRAM, *repeater.flags, *overrides])
        lines.append(f"{comment}\n{command if names else '# Its estimators all need the generating model.'}\n")
    return "\n".join(lines)
