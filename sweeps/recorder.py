"""Collects cells' outcomes into MLflow and into the sweep's report."""

import json
import platform
from collections import Counter
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from omegaconf import OmegaConf

import wmprop
from sweeps.cells import without
from sweeps.destination import Destination
from sweeps.grid import OF_THE_SWEEP, Grid, as_list
from sweeps.plan import Plan, PlannedCell
from sweeps.stages import Failure, Result

if TYPE_CHECKING:
    from sweeps.tracking import Tracker

FIGURES = ("error", "estimate", "documents", "cdf")
PACKAGES = ("numpy", "scipy", "numba", "torch", "transformers", "ray", "hydra-core", "mlflow")
MAX_PARAM, SHOWN_FAILURES = 500, 3


class Recorder:
    def __init__(self, grid: Grid, plan: Plan, destination: Destination, say: Callable[[str], None]) -> None:
        self.grid, self.plan, self.destination, self.say = grid, plan, destination, say
        self.rows: dict[str, dict[str, Any]] = {}
        self.cdfs: dict[str, np.ndarray] = {}
        self.failures: Counter[str] = Counter()
        self.tracker: Tracker | None = None
        self.outage: OSError | None = None
        self.complete = False

    def open(self) -> None:
        from sweeps.tracking import Tracker

        values: dict[str, dict[str, None]] = {}
        for cell in self.plan.cells:
            for key, value in cell.params.items():
                values.setdefault(key, {})[value] = None
        params = {key: ",".join(found)[:MAX_PARAM] for key, found in values.items()}
        name = f"{self.grid.name} {self.plan.id[:6]}" if self.grid.name != "none" else f"sweep {self.plan.id[:6]}"
        self.tracker = Tracker(self.destination, self.plan.id, name, params, {"wmprop.version": wmprop.__version__})
        self.complete = self.tracker.was_finished and all(self.tracker.has(cell.id) for cell in self.plan.cells)
        if not self.complete:
            self.tracker.reopen()

    def record(self, cell: PlannedCell, outcome: Result | Failure) -> None:
        name = " ".join(f"{axis}={cell.params[axis]}" for axis in self.plan.axes if axis in cell.params) or "cell"
        metrics: dict[str, float] = {}
        if isinstance(outcome, Failure):
            tags = {"error": outcome.message, "traceback": outcome.details[-4000:]}
            self.rows[cell.id] = cell.params | {"error": outcome.message}
            self.failures[outcome.message] += 1
            if self.failures[outcome.message] <= SHOWN_FAILURES:
                self.say(f"Failed: {name}: {outcome.message}")
        else:
            notes = outcome.notes
            tags = {f"{estimator}/status": status for estimator, status in notes["statuses"].items()}
            brief = {key: status.split(":")[0] for key, status in tags.items()}
            timings = {
                f"{estimator}/document_seconds": seconds for estimator, seconds in notes["document_seconds"].items()
            }
            self.rows[cell.id] = cell.params | notes["metrics"] | brief | timings
            self.cdfs[cell.id] = outcome.arrays["cdf"]
            tags |= {f"ran_on/{kind}": ",".join(ran["nodes"]) for kind, ran in notes["ran"].items()}
            metrics = notes["metrics"] | {f"seconds/{kind}": ran["seconds"] for kind, ran in notes["ran"].items()}
        assert self.tracker is not None
        if self.outage is None and not self.tracker.has(cell.id):
            try:
                self.tracker.record(cell.id, name[:250], cell.params, metrics, tags, isinstance(outcome, Failure))
            except OSError as error:
                self.outage = error
                self.say(f"{error}\nThe sweep goes on into the cache.")

    def finish(self, folder: Path) -> int:
        from sweeps.report import results, tables

        assert self.tracker is not None
        if self.outage:
            raise OSError(f"{self.outage}\nThe results are in the cache: the same command completes the record.")
        cells = [cell for cell in self.plan.cells if cell.id in self.rows]
        table = results.Results(
            [self.rows[cell.id] for cell in cells], self.plan.axes, [self.cdfs.get(cell.id) for cell in cells]
        )
        figures = as_list(self.grid.options["figures"])
        unfinished = len(self.plan.cells) - len(self.cdfs)
        if not (self.complete and self.tracker.has_report(figures)):
            from sweeps.report.figures import write_figures

            table.write_csv(folder / "results.csv")
            tables.write_tables(table, folder / "tables")
            write_figures(table, figures, folder / "figures")
            self._write_provenance(folder)
            self.tracker.attach(folder, table.overall(), tables.note(table), figures)
            self.tracker.close("FAILED" if unfinished else "FINISHED")
        drawn = [name for name in ("estimate", "error") if name in figures and table.has_truth]
        page = self.tracker.page(f"figures/{drawn[0]}.png" if drawn else "results.csv")
        print(f"\n{tables.for_terminal(table)}\n\n{self.destination.directions(page)}")
        if unfinished:
            self.say(f"\nError: {unfinished:,} of {len(self.plan.cells):,} cells did not finish; a rerun retries them.")
            for message, count in self.failures.most_common(SHOWN_FAILURES):
                self.say(f"  {count:,} × {message}")
        return int(unfinished > 0)

    def abandon(self, status: str) -> None:
        if self.tracker and not self.complete and not self.outage:
            self.tracker.abandon(status)

    def _write_provenance(self, folder: Path) -> None:
        # The sweep's own options stay out: addresses can hold passwords, and none of them changes a result.
        swept = {key: values for key, values in self.grid.swept.items() if key.split(".")[0] not in OF_THE_SWEEP}
        config = without(self.grid.points[0].config, *OF_THE_SWEEP) | {"grid": swept}
        OmegaConf.save(OmegaConf.create(config), folder / "config.yaml")
        models = {stage.model.name: stage.model.content for stage in self.plan.stages if stage.model}
        versions = {"wmprop": wmprop.__version__, "python": platform.python_version()}
        versions |= {package: version(package) for package in PACKAGES}
        (folder / "versions.json").write_text(json.dumps(versions | {"models": models}, indent=2), "utf-8")
