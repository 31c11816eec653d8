"""Where MLflow keeps its records, and how a user opens them."""

import os
import re
import shlex
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import unquote, urlsplit

from filelock import FileLock

from sweeps.config.command import redact
from wmprop.checks import InputError

SQLITE = "sqlite:///"
DATABASE_SERVERS = ("postgresql", "mysql", "mssql")
ARTIFACTS = "mlartifacts"
JOB_FOLDER = "runtime_resources"  # Ray unpacks a job's working directory below it
# Without these the server calls out, and takes 3.4 GB rather than 0.5.
UI_SETTINGS = "MLFLOW_DISABLE_TELEMETRY=true MLFLOW_MODEL_CATALOG_URI= MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false"

os.environ |= {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}  # read on import
# MLflow's own retries would stall the sweep for minutes; the cache makes giving up cheap.
for _name, _value in {"MAX_RETRIES": "2", "BACKOFF_FACTOR": "1", "TIMEOUT": "30"}.items():
    os.environ.setdefault(f"MLFLOW_HTTP_REQUEST_{_name}", _value)
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")


def refuse_temporary(path: Path, setting: str) -> None:
    if JOB_FOLDER in path.parts:
        raise InputError(
            "this Ray job's working directory is deleted when the job ends, and the results would be in it; "
            f"set {setting} to a place that lasts"
        )


def _local_path(uri: str) -> Path | None:
    parts = urlsplit(uri)
    return Path(unquote(parts.path)) if parts.scheme == "file" else None if parts.scheme else Path(uri)


class Destination:
    def __init__(self, uri: str | None = None, experiment: str = "wmprop", artifacts: str | None = None) -> None:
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
                "tracking.uri must be like http://host:5000, postgresql://user@host/database or "
                f"sqlite:///path/mlflow.db, not {self.shown}"
            )
        self.scheme = re.split("[+:]", self.uri)[0]
        self.artifacts = artifacts.rstrip("/") if artifacts else None
        """Where the user wants them."""
        if artifacts and (folder := _local_path(artifacts)):
            refuse_temporary(folder := folder.expanduser().resolve(), "tracking.artifacts")
            self.artifacts = folder.as_uri()

    @property
    def shown(self) -> str:
        return redact(self.uri)

    @property
    def artifact_root(self) -> str | None:
        """Of a new experiment. None leaves it to the server."""
        if self.artifacts:
            return self.artifacts
        if self.scheme in DATABASE_SERVERS:  # MLflow would take ./mlruns, and keep to it for everyone
            raise InputError(
                f"{self.shown} holds numbers but no files, so the new experiment {self.experiment!r} needs a place for "
                "them that lasts and that all its users reach: add tracking.artifacts=/shared/FOLDER or s3://BUCKET"
            )
        return (self.database.parent / ARTIFACTS).as_uri() if self.database else None

    def check_artifacts(self, recorded_root: str) -> None:
        """An experiment keeps the place that it was created with. Find out now if this sweep cannot write there."""
        keeps = f"the MLflow experiment {self.experiment!r} keeps its files in {redact(recorded_root)}"
        way_out = "add tracking.experiment=NEW_NAME tracking.artifacts=FOLDER"
        if self.artifacts and not f"{recorded_root}/".startswith(f"{self.artifacts}/"):
            raise InputError(f"{keeps}; leave tracking.artifacts out, or add tracking.experiment=NEW_NAME")
        if self.scheme not in DATABASE_SERVERS:
            return
        if recorded_root.startswith("mlflow-artifacts:/") and not urlsplit(recorded_root).netloc:
            raise InputError(f"{keeps}, behind its `mlflow server`; give that server as tracking.uri, or {way_out}")
        if folder := _local_path(recorded_root):
            if JOB_FOLDER in folder.parts:
                raise InputError(f"{keeps}, a folder that Ray deletes; {way_out}")
            if not os.access(next(one for one in (folder, *folder.parents) if os.path.exists(one)), os.W_OK):
                raise InputError(f"{keeps}, where you cannot write; {way_out}")

    def explain(self, error: Exception) -> str:
        """Why the store was not reached, in a line."""
        if "Invalid Host header" in str(error):
            host = urlsplit(self.shown).netloc
            return f"the server does not accept this name for itself (403); start it with --allowed-hosts {host}"
        if isinstance(error, ModuleNotFoundError) and error.name == "psycopg":
            return "PostgreSQL's driver is missing; pip install 'psycopg[binary]'"
        return redact(str(error)).splitlines()[0][:300] if str(error) else type(error).__name__

    @contextmanager
    def opening(self) -> Iterator[None]:
        """Two processes that create one store would race in its migration."""
        if self.database:
            self.database.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{self.database}.lock"):
                if not self.database.exists():
                    self._create(self.database)
                yield
        elif self.scheme == "postgresql":
            from sqlalchemy import NullPool, create_engine

            # It is the first connection, so a wrong address or password fails here; MLflow would retry for minutes.
            options = {"poolclass": NullPool, "isolation_level": "AUTOCOMMIT", "connect_args": {"connect_timeout": 30}}
            with create_engine(self.uri, **options).connect() as connection:
                connection.exec_driver_sql("SELECT pg_advisory_lock(hashtext('wmprop'))")  # ends with the connection
                yield
        else:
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
        if not (self.database and root) or self.artifacts or recorded_root == self.artifact_root:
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
        password = " (and the password in PGPASSWORD)" * (self.scheme == "postgresql" and self.shown != self.uri)
        return (
            f"Open the UI with{password}:\n  {command} --backend-store-uri {shlex.quote(self.shown)}\n"
            f"and see the run at http://127.0.0.1:5000/{page}"
        )
