"""Collects cells' outcomes into MLflow and into the sweep's report."""

import shutil
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Self

import numpy as np

import wmprop
from sweeps import signals
from sweeps.config.grid import Grid
from sweeps.digests import digest
from sweeps.execution.cache import Cache
from sweeps.execution.plan import Plan, PlannedCell
from sweeps.execution.work import Failure, Outcome
from sweeps.record import provenance
from sweeps.record.destination import Destination

if TYPE_CHECKING:
    from sweeps.record.results import Results
    from sweeps.record.tracking import Tracker

MAX_PARAM, SHOWN_FAILURES = 500, 3
KEPT_AS_HISTORY = ("results.csv", "versions.json")


class Recorder:
    """MLflow, pandas and matplotlib load as they are needed, so that Ray starts first and a dry run is quick."""

    def __init__(
        self, grid: Grid, plan: Plan, cache: Cache, destination: Destination, say: Callable[[str], None]
    ) -> None:
        self.grid, self.plan, self.cache, self.destination, self.say = grid, plan, cache, destination, say
        self.rows: dict[str, dict[str, Any]] = {}
        self.cdfs: dict[str, np.ndarray] = {}
        self.failures: Counter[str] = Counter()
        self.outage: OSError | None = None
        self._tracker: Tracker | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind and self._tracker and not self.outage:
            self._tracker.abandon("KILLED" if signals.received() else "FAILED")

    @property
    def tracker(self) -> "Tracker":
        assert self._tracker is not None
        return self._tracker

    @property
    def has_all_cells(self) -> bool:
        return all(cell.id in self.tracker.children for cell in self.plan.cells)

    @property
    def unfinished(self) -> int:
        return len(self.plan.cells) - len(self.cdfs)

    def open(self, has_work: bool) -> None:
        from sweeps.record.tracking import Tracker

        values: dict[str, dict[str, None]] = {}
        for cell in self.plan.cells:
            for key, value in cell.params.items():
                values.setdefault(key, {})[value] = None
        params = {key: ",".join(found)[:MAX_PARAM] for key, found in values.items()}
        name = f"{'sweep' if self.grid.name == 'none' else self.grid.name} {self.plan.id[:6]}"
        self._tracker = Tracker(self.destination, self.plan.id, name, params, provenance.tags_of(self.grid, self.plan))
        if has_work:
            self.tracker.reopen()

    def record(self, cell: PlannedCell, outcome: Outcome) -> None:
        from sweeps.record.tracking import CellRecord

        name = " ".join(f"{axis}={cell.params[axis]}" for axis in self.plan.axes if axis in cell.params) or "cell"
        if isinstance(outcome, Failure):
            record = CellRecord(
                cell.id, name, cell.params, {}, {"error": outcome.message, "traceback": outcome.details[-4000:]}
            )
            self.rows[cell.id] = cell.params | {"error": outcome.message}
            self.failures[outcome.message] += 1
            if self.failures[outcome.message] <= SHOWN_FAILURES:
                self.say(f"Failed: {name}: {outcome.message}")
        else:
            notes = outcome.notes
            statuses = {f"{estimator}/status": status for estimator, status in notes["statuses"].items()}
            brief = {key: status.split(":")[0] for key, status in statuses.items()}
            timings = {
                f"{estimator}/document_seconds": seconds for estimator, seconds in notes["document_seconds"].items()
            }
            self.rows[cell.id] = cell.params | notes["metrics"] | brief | timings
            self.cdfs[cell.id] = outcome.arrays["cdf"].copy()
            seconds = {f"seconds/{kind}": ran["seconds"] for kind, ran in notes["ran"].items()}
            nodes = {f"ran_on/{kind}": ",".join(ran["nodes"]) for kind, ran in notes["ran"].items()}
            record = CellRecord(cell.id, name, cell.params, notes["metrics"] | seconds, statuses | nodes)
        if self.outage is None:
            try:
                self.tracker.record(record)
            except OSError as error:
                self.outage = error
                self.say(f"{error}\nThe sweep goes on into the cache.")

    def finish(self) -> str:
        """Brings the report up to date, prints its summary, and gives the parent run's id."""
        from sweeps.record import results, tables

        if self.outage:
            raise OSError(f"{self.outage}\nThe results are in the cache: the same command completes the record.")
        cells = [cell for cell in self.plan.cells if cell.id in self.rows]
        table = results.Results(
            [self.rows[cell.id] for cell in cells], self.plan.axes, [self.cdfs.get(cell.id) for cell in cells]
        )
        # Figures that were drawn before are drawn again, so that none is left with old numbers.
        figures = list(dict.fromkeys([*self.tracker.figures, *self.grid.options.figures]))
        content = digest([wmprop.__version__, figures, [[cell.stage.key, self.rows[cell.id]] for cell in cells]])
        if not self.tracker.has_report(content):
            self._write_report(cells, table, figures, content)
        self.tracker.close("FAILED" if self.unfinished else "FINISHED")
        drawn = [name for name in ("estimate", "error") if name in figures and table.has_truth]
        page = self.tracker.page(f"figures/{drawn[0]}.png" if drawn else results.FILE)
        print(f"\n{tables.for_terminal(table)}\n\nResults: {self.tracker.address_of(results.FILE)}")
        print(self.destination.directions(page))
        if self.unfinished:
            self.say(
                f"\nError: {self.unfinished:,} of {len(self.plan.cells):,} cells did not finish; a rerun retries them."
            )
            for message, count in self.failures.most_common(SHOWN_FAILURES):
                self.say(f"  {count:,} × {message}")
        return self.tracker.parent

    def _write_report(self, cells: list[PlannedCell], table: "Results", figures: list[str], content: str) -> None:
        from sweeps.record import documents, results, tables
        from sweeps.record.figures import write_figures

        with TemporaryDirectory() as name:
            folder = Path(name)
            table.write_csv(folder / results.FILE)
            evaluated = (
                (row, self.cache.require(cell.stage)) for row, cell in enumerate(cells) if cell.id in self.cdfs
            )
            documents.write_documents(folder / documents.FILE, table.frame[table.axes], evaluated)
            tables.write_tables(table, folder / "tables")
            write_figures(table, figures, folder / "figures")
            provenance.write_provenance(self.grid, self.plan, folder)
            (history := folder / "history" / str(self.tracker.revision)).mkdir(parents=True)
            for file in KEPT_AS_HISTORY:
                shutil.copy(folder / file, history)
            self.tracker.attach(folder, content, table.overall(), tables.note(table), figures)
