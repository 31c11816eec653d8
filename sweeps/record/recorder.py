"""Collects cells' outcomes into MLflow and into the sweep's report."""

import shutil
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Self

import wmprop
from sweeps import signals
from sweeps.config.figures import check_x_axis
from sweeps.config.grid import Grid
from sweeps.digests import digest
from sweeps.execution.cache import Cache
from sweeps.execution.plan import Plan, PlannedCell
from sweeps.execution.work import Failure, Outcome
from sweeps.record import provenance, wording
from sweeps.record.destination import Destination
from sweeps.stages.base import Result

if TYPE_CHECKING:
    from sweeps.record.results import Results
    from sweeps.record.summary import Summary
    from sweeps.record.tracking import Tracker

MAX_PARAM, SHOWN_FAILURES, NAMING_AXES = 500, 3, 3
REPORT_VERSION = 2  # raise it when the artifacts change, and a rerun writes them again
KEPT_AS_HISTORY = ("results.csv", "versions.json")


class Recorder:
    """MLflow, pandas and matplotlib load as they are needed, so that Ray starts first and a dry run is quick."""

    def __init__(
        self, grid: Grid, plan: Plan, cache: Cache, destination: Destination, say: Callable[[str], None]
    ) -> None:
        self.grid, self.plan, self.cache, self.destination, self.say = grid, plan, cache, destination, say
        check_x_axis(grid.options.x_axis, (cell.params for cell in plan.cells))
        self.numbers = {cell.id: number for number, cell in enumerate(plan.cells)}
        self.rows: dict[str, str | None] = {}
        """The cells that have ended, each with the reason for its failure."""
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
        return len(self.plan.cells) - list(self.rows.values()).count(None)

    @property
    def name(self) -> str:
        """Its experiment's, or else its axes'."""
        axes = " × ".join(self.plan.axes[:NAMING_AXES]) or "sweep"
        return f"{axes if self.grid.name == 'none' else self.grid.name} {self.plan.id[:6]}"

    def open(self, has_work: bool) -> None:
        from sweeps.record.tracking import Tracker

        values: dict[str, dict[str, None]] = {}
        for cell in self.plan.cells:
            for key, value in cell.params.items():
                values.setdefault(key, {})[value] = None
        params = {key: ",".join(found)[:MAX_PARAM] for key, found in values.items()}
        tags = provenance.tags_of(self.grid, self.plan)
        self._tracker = Tracker(self.destination, self.plan.id, self.name, params, tags)
        if has_work:
            self.tracker.reopen()

    def record(self, cell: PlannedCell, outcome: Outcome) -> None:
        from sweeps.record.tracking import CellRecord

        labels = {axis: cell.params[axis] for axis in self.plan.axes if axis in cell.params}
        name = wording.run_name(self.numbers[cell.id], labels)
        if isinstance(outcome, Failure):
            record = CellRecord(
                cell.id, name, cell.params, {}, {"error": outcome.message, "traceback": outcome.details[-4000:]}
            )
            self.rows[cell.id] = outcome.message
            self.failures[outcome.message] += 1
            if self.failures[outcome.message] <= SHOWN_FAILURES:
                setting = " ".join(f"{axis}={value}" for axis, value in labels.items()) or "cell"
                self.say(f"Failed: {setting}: {outcome.message}")
        else:
            notes = outcome.notes
            statuses = {f"{estimator}/status": status for estimator, status in notes["statuses"].items()}
            self.rows[cell.id] = None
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
        """Prints the summary, brings the report up to date, and gives the parent run's id."""
        from sweeps.record import pages, results
        from sweeps.record.summary import Summary

        if self.outage:
            raise OSError(f"{self.outage}\nThe results are in the cache: the same command completes the record.")
        table = results.Results.of(((cell.params, self._outcome(cell)) for cell in self.plan.cells), self.plan.axes)
        summary = Summary.of(table)
        # Figures that were drawn before are drawn again, so that none is left with old numbers.
        figures = list(dict.fromkeys([*self.grid.options.figures, *self.tracker.figures]))
        shown = [REPORT_VERSION, wmprop.__version__, sorted(figures), self.grid.options.x_axis]
        content = digest([shown, [cell.stage.key for cell in self.plan.cells], table.frame.to_csv()])
        with suppress(BrokenPipeError):  # the record is completed even if nobody reads on
            print(f"\n{summary.for_terminal()}\n", flush=True)
        if not self.tracker.has_report(content):
            if figures:
                self.say("Drawing the figures...")
            self._write_report(table, summary, figures, content)
        self.tracker.close("FAILED" if self.unfinished else "FINISHED")
        print(f"Run: {self.tracker.parent}")
        print(f"Summary: {self.tracker.address_of(pages.SUMMARY)}\nResults: {self.tracker.address_of(results.FILE)}")
        print(self.destination.directions(self.tracker.page(pages.SUMMARY)))
        if self.unfinished:
            self.say(
                f"\nError: {self.unfinished:,} of {len(self.plan.cells):,} cells did not finish; a rerun retries them."
            )
            for message, count in self.failures.most_common(SHOWN_FAILURES):
                self.say(f"  {count:,} × {message}")
        return self.tracker.parent

    def _outcome(self, cell: PlannedCell) -> Result | str:
        failure = self.rows.get(cell.id, "the sweep stopped before this cell")
        return self.cache.require(cell.stage) if failure is None else failure

    def _evaluated(self, row: int) -> Result:
        return self.cache.require(self.plan.cells[row].stage)

    def _write_report(self, table: "Results", summary: "Summary", figures: list[str], content: str) -> None:
        from sweeps.record import comparison, pages, tables

        with TemporaryDirectory() as name:
            folder = Path(name)
            table.write(folder, self._evaluated)
            tables.write_tables(all_tables := tables.all_tables(table), folder / "tables")
            drawn = []
            if figures:  # Matplotlib takes half a second to import
                from sweeps.record.figures import write_figures

                drawn = write_figures(table, figures, folder / "figures", self.grid.options.x_axis)
            notes = {row: self._evaluated(row).notes for row in pages.sampled_cells(table)}
            pages.write_samples(folder, self.name, table, {row: own.get("samples", []) for row, own in notes.items()})
            provenance.write_provenance(self.grid, self.plan, folder)
            pages.write_summary(folder, self.name, self.grid.command.text, summary, all_tables, drawn)
            (history := folder / "history" / str(self.tracker.revision)).mkdir(parents=True)
            for file in KEPT_AS_HISTORY:
                shutil.copy(folder / file, history)
            self.tracker.attach(folder, content, comparison.overall(table), summary.note(), figures)
