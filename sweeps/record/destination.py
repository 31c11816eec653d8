"""Where MLflow keeps its records, and how a user opens them."""

import os
import re
import shlex
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import unquote

from filelock import FileLock

from sweeps.config.command import redact
from wmprop.checks import InputError

SQLITE = "sqlite:///"
ARTIFACTS = "mlartifacts"
# Without these the server calls out, and takes 3.4 GB rather than 0.5.
UI_SETTINGS = "MLFLOW_DISABLE_TELEMETRY=true MLFLOW_MODEL_CATALOG_URI= MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false"

os.environ |= {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}  # read on import
# MLflow's own retries would stall the sweep for minutes; the cache makes giving up cheap.
for _name, _value in {"MAX_RETRIES": "2", "BACKOFF_FACTOR": "1", "TIMEOUT": "30"}.items():
    os.environ.setdefault(f"MLFLOW_HTTP_REQUEST_{_name}", _value)
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")


def refuse_temporary(path: Path, setting: str) -> None:
    if "runtime_resources" in path.parts:
        raise InputError(
            "this Ray job's working directory is deleted when the job ends, and the results would be in it; "
            f"set {setting} to a place that lasts"
        )


class Destination:
    def __init__(self, uri: str | None = None, experiment: str = "wmprop") -> None:
        self.uri, self.experiment = (
            str(uri or os.environ.get("MLFLOW_TRACKING_URI") or f"{SQLITE}mlflow.db"),
            str(experiment),
        )
        self.database = None
        if self.uri.startswith(SQLITE):
            self.database = Path(self.uri.removeprefix(SQLITE)).expanduser().resolve()
            self.uri = f"{SQLITE}{self.database}"
            refuse_temporary(self.database, "tracking.uri")
        elif "://" not in self.uri and self.uri != "databricks":
            raise InputError(
                f"tracking.uri must be like http://host:5000 or sqlite:///path/mlflow.db, not {self.shown}"
            )

    @property
    def shown(self) -> str:
        return redact(self.uri)

    @property
    def artifact_root(self) -> str | None:
        return (self.database.parent / ARTIFACTS).as_uri() if self.database else None

    @contextmanager
    def opening(self) -> Iterator[None]:
        """Two processes that create one SQLite store would race in its migration."""
        if self.database is None:
            yield
            return
        self.database.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{self.database}.lock"):
            if not self.database.exists():
                self._create(self.database)
            yield

    def _create(self, database: Path) -> None:
        # A migration that is cut short leaves a store that never opens, so it is built under another name.
        from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

        partial = database.with_name(f"{database.name}.partial")
        for leftover in (partial, Path(f"{partial}-journal")):
            leftover.unlink(missing_ok=True)
        SqlAlchemyStore(f"{SQLITE}{partial}", self.artifact_root).engine.dispose()
        partial.replace(database)

    def follow_move(self, recorded_root: str) -> None:
        """MLflow stores absolute paths. If the folder has moved, point them at the artifacts beside the database."""
        root = re.fullmatch(f"file://(.*/{ARTIFACTS})", recorded_root)
        if not (self.database and root) or recorded_root == self.artifact_root:
            return
        if (self.database.parent / ARTIFACTS).is_dir() or not Path(unquote(root[1])).exists():
            with closing(sqlite3.connect(self.database, timeout=20)) as connection, connection:
                for table, column in (("experiments", "artifact_location"), ("runs", "artifact_uri")):
                    connection.execute(
                        f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                        f"WHERE substr({column}, 1, length(:old)) = :old",
                        {"old": recorded_root, "new": self.artifact_root},
                    )

    def address_of(self, run_id: str, artifact_root: str, name: str) -> str:
        """Where a user gets an artifact: its path if it is on this machine."""
        if self.uri.startswith("http"):
            return f"{self.shown.rstrip('/')}/get-artifact?run_uuid={run_id}&path={name}"
        local = artifact_root.startswith("file://")
        return f"{unquote(artifact_root.removeprefix('file://')) if local else redact(artifact_root)}/{name}"

    def directions(self, page: str) -> str:
        if self.uri.startswith("http"):
            return f"See the run at {self.shown.rstrip('/')}/{page}"
        command = f"{UI_SETTINGS} {shlex.quote(sys.executable)} -m mlflow ui --workers 1"
        return (
            f"Open the UI with:\n  {command} --backend-store-uri {shlex.quote(self.shown)}\n"
            f"and see the run at http://127.0.0.1:5000/{page}"
        )
