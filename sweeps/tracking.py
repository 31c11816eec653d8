"""MLflow's part: a parent run for the sweep and a child run for each cell, written by the driver alone."""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from sweeps import signals
from sweeps.destination import Destination
from wmprop.checks import InputError

os.environ |= {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}  # read on import
# MLflow's own retries would stall the sweep for minutes; the cache makes giving up cheap.
for _name, _value in {"MAX_RETRIES": "2", "BACKOFF_FACTOR": "1", "TIMEOUT": "30"}.items():
    os.environ.setdefault(f"MLFLOW_HTTP_REQUEST_{_name}", _value)
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")

from mlflow import MlflowClient  # noqa: E402
from mlflow.entities import Metric, Param, RunTag  # noqa: E402

logging.getLogger("mlflow").setLevel(logging.ERROR)
logging.getLogger("alembic").setLevel(logging.ERROR)

RECORD_FORMAT = "1"
PARENT, SWEEP, CELL, FIGURES = "mlflow.parentRunId", "wmprop.sweep", "wmprop.cell", "wmprop.figures"
MAX_TAG = 5000


class TrackingError(OSError):
    pass


class Tracker:
    def __init__(
        self, destination: Destination, sweep_id: str, name: str, params: dict[str, str], tags: dict[str, str]
    ) -> None:
        self.destination = destination
        with self._reaching():
            with destination.opening():
                self.client = MlflowClient(destination.uri)
                self.experiment = self._open_experiment()
            parent = next(self._search(SWEEP, sweep_id), None)
            self.was_finished = parent is not None and parent.info.status == "FINISHED"
            own = tags | {SWEEP: sweep_id, "wmprop.format": RECORD_FORMAT}
            parent = parent or self.client.create_run(self.experiment, tags=own, run_name=name)
            self.drawn = parent.data.tags.get(FIGURES)
            self.parent: str = parent.info.run_id
            self.runs = {
                run.data.tags.get(CELL): (run.info.run_id, run.info.status) for run in self._search(PARENT, self.parent)
            }
            if not parent.data.params:
                self.client.log_batch(self.parent, params=[Param(*item) for item in params.items()])

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            # An interrupted transaction would keep the database locked against the clean-up that follows.
            with nullcontext() if self.destination.uri.startswith("http") else signals.deferred():
                yield
        except InputError:
            raise
        except Exception as error:  # each of MLflow's stores raises its own kinds
            reason = self.destination.redact(str(error)).splitlines()[0][:300] if str(error) else type(error).__name__
            raise TrackingError(f"cannot record to {self.destination.shown}: {reason}") from None

    def _open_experiment(self) -> str:
        name = self.destination.experiment
        if (experiment := self.client.get_experiment_by_name(name)) is None:
            # Without this tag the UI opens on a page of traces, which shows no runs.
            tags = {"mlflow.experimentKind": "custom_model_development"}
            try:
                return self.client.create_experiment(name, self.destination.artifact_root, tags)
            except Exception:
                if (experiment := self.client.get_experiment_by_name(name)) is None:  # else another sweep was first
                    raise
        if experiment.lifecycle_stage == "deleted":
            raise InputError(
                f"the MLflow experiment {name!r} was deleted. Add tracking.experiment=NEW_NAME, or restore it with: "
                f"MLFLOW_TRACKING_URI={self.destination.shown} mlflow experiments restore -x {experiment.experiment_id}"
            )
        self.destination.follow_move(experiment.artifact_location)
        return experiment.experiment_id

    def _search(self, tag: str, value: str) -> Iterator[Any]:
        token = None
        while True:
            page = self.client.search_runs(
                [self.experiment], f"tags.`{tag}` = '{value}'", max_results=1000, page_token=token
            )
            yield from page
            if not (token := page.token):
                return

    def has(self, cell_id: str) -> bool:
        return self.runs.get(cell_id, ("", ""))[1] == "FINISHED"

    def reopen(self) -> None:
        with self._reaching():
            self.client.update_run(self.parent, status="RUNNING")

    def record(
        self,
        cell_id: str,
        name: str,
        params: dict[str, str],
        metrics: dict[str, float],
        tags: dict[str, str],
        failed: bool,
    ) -> None:
        """Safe to repeat after a crash: the cell's run is found again by its tag."""
        tags = {key: value[:MAX_TAG] for key, value in tags.items()}
        with self._reaching():
            if again := cell_id in self.runs:
                run = self.runs[cell_id][0]
                for stale in {"error", "traceback"}.intersection(self.client.get_run(run).data.tags):
                    self.client.delete_tag(run, stale)
            else:
                run = self.client.create_run(
                    self.experiment, tags=tags | {PARENT: self.parent, CELL: cell_id}, run_name=name
                ).info.run_id
            now = int(time.time() * 1000)
            self.client.log_batch(
                run,
                [Metric(key, value, now, 0) for key, value in metrics.items()],
                [Param(*item) for item in params.items()],
                [RunTag(*item) for item in tags.items() if again],
            )
            self.runs[cell_id] = run, "FAILED" if failed else "FINISHED"
            self.client.set_terminated(*self.runs[cell_id])

    def has_report(self, figures: list[str]) -> bool:
        return self.drawn == ",".join(figures)

    def attach(self, folder: Path, metrics: dict[str, float], note: str, figures: list[str]) -> None:
        with self._reaching():
            self.client.log_artifacts(self.parent, str(folder))
            now = int(time.time() * 1000)
            tags = [RunTag("mlflow.note.content", note), RunTag(FIGURES, ",".join(figures))]
            self.client.log_batch(
                self.parent, [Metric(key, value, now, 0) for key, value in metrics.items()], tags=tags
            )

    def close(self, status: str) -> None:
        with self._reaching():
            self.client.set_terminated(self.parent, status)

    def abandon(self, status: str) -> None:
        """Leave no run RUNNING, as far as the store can still be reached."""
        with suppress(Exception):
            running = f"tags.`{PARENT}` = '{self.parent}' and attributes.status = 'RUNNING'"
            for run in self.client.search_runs([self.experiment], running):
                self.client.set_terminated(run.info.run_id, "KILLED")
            self.close(status)

    def page(self, artifact: str) -> str:
        # Without the workflow, the UI's menu is that for tracing.
        return f"#/experiments/{self.experiment}/runs/{self.parent}/artifacts/{artifact}?workflowType=machine_learning"
