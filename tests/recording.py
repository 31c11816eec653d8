"""Sweeps that are computed in this process, and recorded in a real MLflow store in the working directory."""

from planning import compute, grid

from sweeps.execution.cache import Cache
from sweeps.record.destination import Destination
from sweeps.record.recorder import Recorder
from sweeps.record.results import Results


def record(*overrides, key=None, **options):
    """The id of the parent run, and the results."""
    overrides = ["figures=[]", *overrides]
    planned, outcomes = compute(*overrides, key=key, **options)
    expanded = grid(*overrides, **options)
    cache = Cache(expanded.options.cache_dir)
    for stage in planned.to_run:
        cache.store(stage, outcomes[stage.key])
    with Recorder(expanded, planned, cache, Destination(), print) as recorder:
        recorder.open(has_work=False)
        for cell in planned.cells:
            recorder.record(cell, outcomes[cell.stage.key])
        run = recorder.finish()
    return run, Results.of([(cell.params, outcomes[cell.stage.key]) for cell in planned.cells], planned.axes)
