"""Starts a private Ray, or joins a cluster. Import this before Ray: it sets what Ray reads on import."""

import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

import sweeps
import wmprop
from wmprop.checks import InputError, integer, number
from wmprop.watermark import secrets


@dataclass(frozen=True)
class ClusterOptions:
    address: str | None = None
    gpus: Any = "auto"
    cpus: int | None = None
    wait_seconds: float = 600

    def __post_init__(self) -> None:
        if self.gpus != "auto" and number("cluster.gpus", self.gpus, 0) > 1:
            integer("cluster.gpus, when above 1,", self.gpus, 1)
        if self.cpus is not None:
            integer("cluster.cpus", self.cpus, 1)
        number("cluster.wait_seconds", self.wait_seconds, 0)

    @property
    def remote(self) -> str | None:
        address = self.address or os.environ.get("RAY_ADDRESS")
        return None if address in ("", "local") else address


@contextmanager
def connect(options: ClusterOptions) -> Iterator[None]:
    os.environ.pop(secrets.VARIABLE, None)  # Ray's processes would inherit it
    os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}
    if not options.remote:
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # on Linux too, this keeps Ray on loopback
    import ray

    quiet = {"logging_level": logging.ERROR, "log_to_driver": False}
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)
            if options.remote:
                _join(ray, options.remote, quiet)
            else:
                # The API server asks cloud metadata addresses about the machine, and no setting stops it.
                with patch("ray._private.node.Node.start_api_server"):
                    ray.init("local", num_cpus=options.cpus, include_dashboard=False, **quiet)
        yield
    finally:
        ray.shutdown()


def _join(ray: Any, address: str, quiet: dict[str, Any]) -> None:
    code = [str(Path(package.__path__[0])) for package in (wmprop, sweeps)]
    try:
        ray.init(address, runtime_env={"py_modules": code, "excludes": ["__pycache__"]}, **quiet)
    except Exception as error:
        raise InputError(f"cannot join the Ray cluster at {address}: {error}") from None
