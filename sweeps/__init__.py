"""The distributed sweep: command -> cells -> stages -> record. `run` and `load` are its interface for Python."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sweeps.api import Sweep as Sweep
    from sweeps.api import load as load
    from sweeps.api import run as run

__all__ = ["Sweep", "load", "run"]


def __getattr__(name: str) -> Any:
    # They load on first use, so that workers and `--help` do not wait for pandas.
    if name not in __all__:
        raise AttributeError(f"module 'sweeps' has no attribute {name!r}")
    return getattr(import_module("sweeps.api"), name)
