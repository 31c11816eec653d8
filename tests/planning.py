"""Sweeps in this process: planned as the command plans them, and computed without Ray."""

from contextlib import contextmanager
from pathlib import Path

import numba
import torch

from sweeps.config.command import Command
from sweeps.config.grid import expand
from sweeps.config.own_code import importing_from
from sweeps.execution import work
from sweeps.execution.cache import Cache
from sweeps.execution.plan import make_plan
from sweeps.stages.base import Given

SMALL = ["experiment=none", "documents=3", "length=16"]
SYNTHETIC = [*SMALL, "model=synthetic"]


def grid(*overrides, **options):
    return expand(Command(list(overrides), **options))


def plan(*overrides, key=None, cache=None, **options):
    expanded = grid(*overrides, **options)
    with importing_from([Path.cwd(), *expanded.folders]):
        return make_plan(expanded, cache or Cache("cache"), key)


def keys(*overrides, kind="generate", **options):
    return {stage.key for stage in plan(*overrides, **options).stages if stage.kind == kind}


@contextmanager
def one_thread():
    """On such small work, threads only wait for each other."""
    before = torch.get_num_threads(), numba.get_num_threads()
    numba.set_num_threads(1)
    torch.set_num_threads(1)
    try:
        yield
    finally:
        numba.set_num_threads(before[1])
        torch.set_num_threads(before[0])


@one_thread()
def compute(*overrides, **options):
    """The plan, and the result of each stage by its key."""
    cache = Cache("cache")
    planned = plan(*overrides, cache=cache, **options)
    results, sources = dict(cache.inputs), {None: None}
    for stage in planned.to_run:
        if stage.model not in sources:
            sources[stage.model] = stage.model.load()
        given = Given({parent.key: results[parent.key] for parent in stage.parents}, sources[stage.model])
        (results[stage.key],) = work.run([stage], given, "here")
        assert not isinstance(results[stage.key], work.Failure), results[stage.key].details
    return planned, results


def metrics(*overrides, **options):
    planned, results = compute(*overrides, **options)
    return [results[cell.stage.key].notes["metrics"] for cell in planned.cells]
