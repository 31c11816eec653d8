"""The record in a real MLflow store, without Ray."""

import math
import shutil
from pathlib import Path

import pytest
from helpers import artifacts, client, runs
from planning import SYNTHETIC, compute, grid

import sweeps
from sweeps.execution.cache import Cache
from sweeps.execution.work import Failure
from sweeps.record.destination import Destination
from sweeps.record.recorder import Recorder
from sweeps.stages.base import Result
from wmprop import InputError

OVERRIDES = [*SYNTHETIC, "length=99", "estimator=opt", "negatives=0", "figures=[]", "+note='=SUM(A1)'"]


@pytest.fixture
def record(ready_store):
    """Records the one cell of a sweep, with changes to its notes, and gives its run."""
    planned, results = compute(*OVERRIDES)
    (cell,), cache = planned.cells, Cache("cache")
    result = results[cell.stage.key]

    def record(failure=None, overrides=(), **notes):
        cache.store(cell.stage, Result(result.arrays, result.notes | notes))
        with Recorder(grid(*OVERRIDES, *overrides), planned, cache, Destination(), print) as recorder:
            recorder.open(has_work=False)
            recorder.record(cell, failure or cache.require(cell.stage))
            recorder.finish()
        (_,), (run,) = runs(Path.cwd())
        return run

    record.metrics = result.notes["metrics"]
    return record


def steps(run, metric):
    return sorted(one.step for one in client(Path.cwd()).get_metric_history(run.info.run_id, metric))


def test_other_numbers_under_the_same_key_reach_the_record(record):
    """As when text is generated again on another device."""
    assert steps(record(), "truth") == steps(record(), "truth") == [0]
    changed = record.metrics | {"opt/estimate": 0.125, "opt/low": -math.inf}
    del changed["opt/high"]
    run = record(metrics=changed, statuses={"opt": "poor_fit: why"})
    assert (run.data.metrics["opt/estimate"], run.data.tags["opt/status"]) == (0.125, "poor_fit: why")
    assert math.isnan(run.data.metrics["opt/high"])
    assert sweeps.load(run.data.tags["mlflow.parentRunId"]).cells["opt/estimate"].tolist() == [0.125]
    assert steps(record(metrics=changed, statuses={"opt": "poor_fit: why"}), "truth") == [0, 1]

    failed = record(Failure("no luck"))
    assert (failed.info.status, math.isnan(failed.data.metrics["truth"])) == ("FAILED", True)
    assert runs(Path.cwd())[0][0].info.status == "FAILED"
    run = record()
    assert record.metrics.items() <= run.data.metrics.items()
    assert not {"opt/status", "error", "traceback"} & run.data.tags.keys()
    assert sorted(path.name for path in (artifacts(Path.cwd()) / "history").iterdir()) == ["0", "1", "2"]


def test_a_deleted_or_cut_artifact_or_a_deleted_run_is_made_again(record):
    first = record(overrides=["figures=[cdf]"])
    folder = artifacts(Path.cwd())
    table, untouched = (folder / "results.csv").read_bytes(), (folder / "results.csv").stat().st_mtime_ns
    record()
    assert (folder / "results.csv").stat().st_mtime_ns == untouched
    shutil.rmtree(folder / "figures")
    record()
    assert (folder / "figures/cdf.png").exists()
    (folder / "results.csv").write_bytes(table[:9])
    client(Path.cwd()).delete_run(first.info.run_id)
    assert record().info.run_id != first.info.run_id
    assert (folder / "results.csv").read_bytes() == table


def test_loading_gives_text_as_it_was_and_names_what_is_no_sweep(record):
    with pytest.raises(InputError, match="no MLflow store at"):
        sweeps.load("0" * 32, "sqlite:///other.db")
    run = record()
    parent = run.data.tags["mlflow.parentRunId"]
    assert ",'=SUM(A1)" in (artifacts(Path.cwd()) / "results.csv").read_text()
    loaded = sweeps.load(parent)
    assert (loaded.cells["note"].tolist(), loaded.documents["document"].tolist()) == (["=SUM(A1)"], [0, 1, 2])
    with pytest.raises(InputError, match=f"no sweep, but a cell of {parent}"):
        sweeps.load(run.info.run_id)
    with pytest.raises(InputError, match="has no run"):
        sweeps.load("0" * 32)
