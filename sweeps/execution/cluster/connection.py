"""Starts a private Ray, or joins a cluster, with the code that its workers need."""

import logging
import os
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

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


@contextmanager
def connect(options: ClusterOptions, code: UserCode) -> Iterator[Callable[[], Any]]:
    """Gives a function that frees the cluster early, while the caller goes on."""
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
            with ThreadPoolExecutor(1) as background:
                yield partial(background.submit, ray.shutdown)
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
        try:
            ray.init(address, runtime_env=environment, **QUIET)
        except Exception as error:
            raise InputError(redact(f"cannot join the Ray cluster at {address}: {error}")) from None
