"""MLflow's part: a parent run for the sweep and a child run for each cell, written by the driver alone."""

import logging
import math
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sweeps import signals
from sweeps.digests import digest
from sweeps.record.destination import Destination  # it sets what MLflow reads on import
from wmprop.checks import InputError

# isort: split
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag
from mlflow.exceptions import MlflowException

logging.getLogger("mlflow").setLevel(logging.ERROR)
logging.getLogger("alembic").setLevel(logging.ERROR)

RECORD_FORMAT = "2"
PARENT, SWEEP, CELL = "mlflow.parentRunId", "wmprop.sweep", "wmprop.cell"
FIGURES, REPORT, REVISION = "wmprop.figures", "wmprop.report", "wmprop.revision"
MAX_TAG, MAX_NAME = 5000, 250


class TrackingError(OSError):
    pass


@dataclass(frozen=True)
class CellRecord:
    id: str
    name: str
    params: dict[str, str]
    metrics: dict[str, float]
    tags: dict[str, str]

    @property
    def status(self) -> str:
        return "FAILED" if "error" in self.tags else "FINISHED"


@dataclass(frozen=True)
class Parent:
    id: str
    name: str
    sweep: str
    """The id of its plan."""
    format: int
    params: list[str]


@contextmanager
def _reaching(destination: Destination, verb: str = "record to") -> Iterator[None]:
    try:
        # An interrupted transaction would keep the database locked against the clean-up that follows.
        with nullcontext() if destination.uri.startswith("http") else signals.deferred():
            yield
    except InputError:
        raise
    except Exception as error:  # each of MLflow's stores raises its own kinds
        raise TrackingError(f"cannot {verb} {destination.shown}: {destination.explain(error)}") from None


class Tracker:
    """A sweep keeps its runs when its numbers change. The new ones are logged at the next step, its `revision`."""

    def __init__(
        self, destination: Destination, sweep_id: str, name: str, params: dict[str, str], tags: dict[str, str]
    ) -> None:
        self.destination, self.tags = destination, {key: value[:MAX_TAG] for key, value in tags.items()}
        with _reaching(destination):
            with destination.opening():
                self.client = MlflowClient(destination.uri)
                self.experiment = self._open_experiment()
            own = self.tags | {SWEEP: sweep_id, "wmprop.format": RECORD_FORMAT}
            self.found = next(self._search(SWEEP, sweep_id), None) or self.client.create_run(
                self.experiment, tags=own, run_name=name
            )
            """The parent run, as it was when this sweep started."""
            self.parent: str = self.found.info.run_id
            self.children = {run.data.tags.get(CELL): run for run in self._search(PARENT, self.parent)}
            if not self.found.data.params:
                self.client.log_batch(self.parent, params=[Param(*item) for item in params.items()])
        self.status: str = self.found.info.status
        self.revision = self._first_revision = int(self.found.data.tags.get(REVISION, 0))
        self.figures: list[str] = list(filter(None, self.found.data.tags.get(FIGURES, "").split(",")))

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
        self.destination.check_artifacts(experiment.artifact_location)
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

    def reopen(self) -> None:
        if self.status != "RUNNING":
            with _reaching(self.destination):
                self.client.update_run(self.parent, status="RUNNING")
                self.status = "RUNNING"

    def record(self, cell: CellRecord) -> None:
        """Safe to repeat after a crash: the cell's run is found again by its tag, and set right if need be."""
        tags, run = {key: value[:MAX_TAG] for key, value in cell.tags.items()}, self.children.get(cell.id)
        if (
            run
            and (run.info.status, _verdicts(run.data.tags)) == (cell.status, _verdicts(tags))
            and _same_numbers(run.data.metrics, cell.metrics)
        ):
            return
        self.reopen()
        with _reaching(self.destination):
            if run is None:
                own = tags | {PARENT: self.parent, CELL: cell.id}
                run, tags = self.client.create_run(self.experiment, tags=own, run_name=cell.name[:MAX_NAME]), {}
            else:
                if _numbers(run.data.metrics) and not _same_numbers(run.data.metrics, cell.metrics):
                    self._revise()
                for stale in run.data.tags.keys() & {"traceback", *_verdicts(run.data.tags)} - tags.keys():
                    self.client.delete_tag(run.info.run_id, stale)
            self._log(run, cell.metrics, tags, cell.params)
            self.client.set_terminated(run.info.run_id, cell.status)

    def _revise(self) -> None:
        if self.revision == self._first_revision:
            self.revision += 1
            self.client.set_tag(self.parent, REVISION, self.revision)

    def _log(self, run: Any, metrics: dict[str, float], tags: dict[str, str], params: dict[str, str]) -> None:
        """MLflow cannot delete a metric, so one that has no value any more becomes NaN."""
        now, metrics = int(time.time() * 1000), dict.fromkeys(run.data.metrics, math.nan) | metrics
        self.client.log_batch(
            run.info.run_id,
            [Metric(key, value, now, self.revision) for key, value in metrics.items()],
            [Param(*item) for item in params.items()],
            [RunTag(*item) for item in tags.items()],
        )

    def has_report(self, content: str) -> bool:
        """Whether the parent's artifacts were made from this content, and are all still there."""
        with _reaching(self.destination):
            return REPORT in self.found.data.tags and self.found.data.tags[REPORT] == self._seal(content)

    def _seal(self, content: str) -> str:
        files = (
            file for folder in (None, "figures", "tables") for file in self.client.list_artifacts(self.parent, folder)
        )
        return digest([content, sorted((file.path, file.file_size) for file in files if not file.is_dir)])

    def attach(self, folder: Path, content: str, metrics: dict[str, float], note: str, figures: list[str]) -> None:
        self.reopen()
        with _reaching(self.destination):
            self.client.set_tag(self.parent, REPORT, "")  # an upload that is cut short must not pass for the old one
            self.client.log_artifacts(self.parent, str(folder))
            tags = self.tags | {"mlflow.note.content": note, FIGURES: ",".join(figures), REPORT: self._seal(content)}
            self._log(self.found, metrics, tags, {})

    def close(self, status: str) -> None:
        if status != self.status:
            with _reaching(self.destination):
                self.client.set_terminated(self.parent, status)
                self.status = status

    def abandon(self, status: str) -> None:
        """Leave no run RUNNING, as far as the store can still be reached."""
        if self.status == "RUNNING":
            with suppress(Exception):
                _end_children(self.client, self.experiment, self.parent)
                self.close(status)

    def address_of(self, artifact: str) -> str:
        return self.destination.address_of(self.parent, self.found.info.artifact_uri, artifact)

    def page(self, artifact: str) -> str:
        # Without the workflow, the UI's menu is that for tracing.
        return f"#/experiments/{self.experiment}/runs/{self.parent}/artifacts/{artifact}?workflowType=machine_learning"


def _end_children(client: MlflowClient, experiment: str, parent: str) -> None:
    for run in client.search_runs([experiment], f"tags.`{PARENT}` = '{parent}' and attributes.status = 'RUNNING'"):
        client.set_terminated(run.info.run_id, "KILLED")


def end_orphaned(destination: Destination, parent: str) -> None:
    """As `Tracker.abandon`, for a sweep whose driver has died."""
    if destination.database and not destination.database.exists():
        return
    with suppress(Exception):
        client = MlflowClient(destination.uri)
        if (run := client.get_run(parent).info).status == "RUNNING":
            _end_children(client, run.experiment_id, parent)
            client.set_terminated(parent, "KILLED")


def _verdicts(tags: dict[str, str]) -> dict[str, str]:
    return {key: value for key, value in tags.items() if key == "error" or key.endswith("/status")}


def _numbers(metrics: dict[str, float]) -> dict[str, float]:
    """The results among them, as MLflow gives them back: it stores an infinity as the largest float."""
    results = {key: value for key, value in metrics.items() if not (key.startswith("seconds/") or math.isnan(value))}
    return {key: max(-sys.float_info.max, min(value, sys.float_info.max)) for key, value in results.items()}


def _same_numbers(stored: dict[str, float], computed: dict[str, float]) -> bool:
    return _numbers(stored) == _numbers(computed)


def download(destination: Destination, run_id: str, names: list[str], folder: Path) -> Parent:
    """Copies those of a sweep's artifacts that exist."""
    if destination.database and not destination.database.exists():
        raise InputError(f"there is no MLflow store at {destination.database}; give the sweep's tracking_uri")
    with _reaching(destination, "read from"):
        with destination.opening():
            client = MlflowClient(destination.uri)
        try:
            run = client.get_run(run_id)
        except MlflowException as error:
            if error.get_http_status_code() not in (400, 404):
                raise
            raise InputError(f"{destination.shown} has no run {run_id!r}") from None
        if SWEEP not in run.data.tags:
            parent = f", but a cell of {run.data.tags[PARENT]}" if CELL in run.data.tags else ""
            raise InputError(f"the run {run_id} is no sweep{parent}")
        if (version := int(run.data.tags["wmprop.format"])) > int(RECORD_FORMAT):
            raise InputError(f"a later version of wmprop recorded the run {run_id}")
        destination.follow_move(client.get_experiment(run.info.experiment_id).artifact_location)
        for name in {file.path for file in client.list_artifacts(run_id)}.intersection(names):
            client.download_artifacts(run_id, name, str(folder))
        return Parent(run_id, run.info.run_name, run.data.tags[SWEEP], version, list(run.data.params))
