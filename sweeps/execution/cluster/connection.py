"""Starts a private Ray, or joins a cluster, with the code that its workers need."""

import logging
import os
import re
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import psutil

import sweeps
import wmprop
from sweeps.code.shipping import UserCode
from sweeps.config.command import redact
from sweeps.config.options import ClusterOptions
from wmprop.checks import InputError
from wmprop.watermark import secrets

SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_IGNORE_UNHANDLED_ERRORS": "1",  # nobody awaits an actor's early load; its first batch meets the same error
}
QUIET = {"logging_level": logging.ERROR, "log_to_driver": False}
VITAL = ("raylet", "gcs_server")
# On a busy head, the server that Ray's client proxy starts for a client now and then dies at once. It says so two ways.
LOST_SERVER, JOINS = re.compile("ZombieProcess|Starting Ray client server failed"), 3


@dataclass(frozen=True)
class Connection:
    release: Callable[[], Any]
    """Frees the cluster early, while the caller goes on."""
    vital: list[psutil.Process]
    """Of a private Ray."""

    def check(self) -> None:
        """Call it before Ray, which ends this process on the spot, with no exception, once it misses one of these."""
        if not all(one.is_running() and one.status() != psutil.STATUS_ZOMBIE for one in self.vital):
            raise OSError(
                "this sweep's own Ray has died, perhaps for lack of memory or through `ray stop`. "
                "Finished work is kept: the same command continues it."
            )


@contextmanager
def connect(options: ClusterOptions, code: UserCode) -> Iterator[Connection]:
    with patch.dict(os.environ, SETTINGS):
        os.environ.pop(secrets.VARIABLE, None)  # Ray's processes would inherit it
        import ray

        if ray.is_initialized():
            raise InputError("this process is connected to Ray already; call ray.shutdown(), and give cluster.address")
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", FutureWarning)
                if options.remote:
                    _join(ray, options.remote, code)
                else:
                    _start(ray, options.cpus, code)
            vital = [] if options.remote else [child for child in psutil.Process().children() if child.name() in VITAL]
            with ThreadPoolExecutor(1) as background:
                connection = Connection(partial(background.submit, ray.shutdown), vital)
                try:
                    yield connection
                except ray.exceptions.RayError:
                    connection.check()
                    raise
        finally:
            ray.shutdown()


def _start(ray: Any, cpus: int | None, code: UserCode) -> None:
    os.environ["PYTHONPATH"] = os.pathsep.join(
        filter(None, [os.environ.get("PYTHONPATH"), *map(str, code.import_folders)])
    )
    # On Linux too, this keeps Ray on loopback. It reads the variable on import, which a notebook may have done.
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    with (
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        # The API server asks cloud metadata addresses about the machine, and no setting stops it.
        patch("ray._private.node.Node.start_api_server"),
        # These serve an autoscaler and `log_to_driver`, and take over a second of CPU to start.
        patch("ray._private.node.Node.start_monitor"),
        patch("ray._private.node.Node.start_log_monitor"),
    ):
        ray.init("local", num_cpus=cpus, include_dashboard=False, **QUIET)


def _join(ray: Any, address: str, code: UserCode) -> None:
    packages = [package.__path__[0] for package in (wmprop, sweeps)]
    environment: dict[str, Any] = {"py_modules": packages, "excludes": ["__pycache__"]}
    with TemporaryDirectory() as folder:
        code.copy_to(Path(folder))
        if os.listdir(folder):
            environment["working_dir"] = folder
            os.environ["RAY_OVERRIDE_JOB_RUNTIME_ENV"] = "1"  # a submitted job has a working_dir of its own
        for tries_left in reversed(range(JOINS)):
            try:
                ray.init(address, runtime_env=environment, **QUIET)
                return
            except Exception as error:
                if not (tries_left and LOST_SERVER.search(str(error))):
                    raise InputError(redact(f"cannot join the Ray cluster at {address}: {error}")) from None
                ray.shutdown()
