"""Sweeps in which something fails, with real processes, a real Ray and a real MLflow store."""

import os
import shutil
import signal
import subprocess
import time
from contextlib import suppress

import psutil
import pytest
from helpers import (
    LONG,
    TINY,
    end_orphans,
    finish,
    processes_of,
    runs,
    start_sweep,
    stored,
    sweep,
    wait_for,
)

pytestmark = pytest.mark.usefixtures("ready_store")

QUICK = [*TINY, "estimator=[opt]"]
GRID = [*QUICK, "epsilon=0.2,0.8", "edit=none,delete"]
MANY = [*LONG, "documents=8", "length=100", "seed=range(40)"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_it_cleanly(tmp_path, number):
    process = start_sweep(tmp_path, *MANY)
    done = wait_for(lambda: len(stored(tmp_path, "evaluate")) > 5 and stored(tmp_path))
    (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)  # a terminal signals the whole group
    assert "Finished work is kept" in finish(process, 130, timeout=10)
    wait_for(lambda: not processes_of(tmp_path), 5)
    (parent,), children = runs(tmp_path)
    assert parent.info.status == "KILLED"
    assert "RUNNING" not in {run.info.status for run in children}
    assert done.items() <= stored(tmp_path).items()


@pytest.mark.parametrize("name", ["raylet", "gcs_server"])
def test_the_death_of_its_own_ray_while_it_waits_is_an_error_and_ends_the_run(tmp_path, name):
    process = start_sweep(tmp_path, *MANY)
    done = wait_for(lambda: stored(tmp_path, "evaluate"))
    (vital,) = (child for child in psutil.Process(process.pid).children() if child.name() == name)
    workers = [one for one in psutil.Process(process.pid).children(recursive=True) if one.name().startswith("ray::")]
    for worker in workers:
        worker.suspend()
    time.sleep(3)  # in which the driver takes what has arrived
    vital.kill()
    with suppress(psutil.NoSuchProcess):
        wait_for(lambda: vital.status() == psutil.STATUS_ZOMBIE)
    for worker in workers:
        with suppress(psutil.NoSuchProcess):
            worker.resume()
    assert "Error: this sweep's own Ray has died" in finish(process, 1, timeout=45)
    (parent,), children = runs(tmp_path)
    assert parent.info.status == "FAILED"
    assert "RUNNING" not in {run.info.status for run in children}
    assert done.items() <= stored(tmp_path).items()
    end_orphans(tmp_path)


@pytest.mark.parametrize("victim", ["raylet", "driver"])
def test_a_sudden_end_of_the_driver_is_explained_and_ends_the_run(tmp_path, victim):
    process = start_sweep(tmp_path, *MANY)
    wait_for(lambda: len(stored(tmp_path, "evaluate")) > 5 and runs(tmp_path)[1])
    if victim == "raylet":
        (raylet,) = (child for child in psutil.Process(process.pid).children() if child.name() == victim)
        raylet.suspend()
        time.sleep(2)  # in which the driver gets stuck in a call to it
        raylet.kill()
    else:
        process.kill()
    wait_for(lambda: runs(tmp_path)[0][0].info.status in ("FAILED", "KILLED"))
    assert "RUNNING" not in {run.info.status for run in runs(tmp_path)[1]}
    wait_for(lambda: process.poll() is not None)
    end_orphans(tmp_path)
    assert "own Ray has died" in process.communicate()[0]


def test_a_task_that_ray_kills_for_memory_is_given_up(tmp_path):
    arguments = ["experiment=paper_binary", "length=100000", "figures=[]", "cluster.cpus=1"]
    output = sweep(tmp_path, *arguments, env={"RAY_memory_usage_threshold": "0.001"}, code=1)
    assert "running low on memory" in output
    assert "1 × its worker died 4 times" in output
    assert runs(tmp_path)[0][0].info.status == "FAILED"


def test_one_failing_cell_spares_the_others_and_alone_is_retried(tmp_path):
    arguments = [*QUICK, "edit=delete", "edit_rate=0.1,1,0.2"]
    assert "Failed: edit_rate=1.0: no position is scored" in sweep(tmp_path, *arguments, code=1)
    before = stored(tmp_path)
    assert "2 cached       1 to run" in sweep(tmp_path, *arguments, code=1)
    (parent,), children = runs(tmp_path)
    assert sorted((run.info.status, "error" in run.data.tags) for run in children) == [
        ("FAILED", True),
        ("FINISHED", False),
        ("FINISHED", False),
    ]
    assert (parent.info.status, stored(tmp_path)) == ("FAILED", before)


def test_a_failure_common_to_all_cells_stops_it_early(tmp_path):
    assert "Stopping early" in sweep(tmp_path, *QUICK, "edit=delete", "edit_rate=1", "epsilon=range(0,1,0.002)", code=1)
    assert len(runs(tmp_path)[1]) < 100


def test_a_broken_worker_environment_or_a_missing_gpu_is_named(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import sys\nif 'default_worker' in str(sys.orig_argv): sys.modules['scipy'] = None"
    )
    output = sweep(tmp_path, *GRID, env={"PYTHONPATH": str(tmp_path)}, code=1)
    assert all(word in output for word in ("environment is broken", "scipy"))
    assert "cluster.gpus=64, but this machine has" in sweep(tmp_path, *GRID, "cluster.gpus=64", code=1)


def test_a_full_disk(tmp_path):
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode:
        pytest.skip("mount namespaces are not allowed here")
    (tmp_path / "small").mkdir()
    script = 'mount -t tmpfs -o size=600k none small; "$@"; status=$?; cp -r small wmprop-cache; exit $status'
    arguments = [*LONG, "seed=0"]
    assert "No space left" in sweep(
        tmp_path, *arguments, "cache_dir=small", prefix=["unshare", "-rm", "sh", "-c", script, "sh"], code=1
    )
    before = stored(tmp_path)
    assert before
    assert not list(tmp_path.rglob("*.partial"))
    assert "damaged" not in sweep(tmp_path, *arguments)
    assert before.items() <= stored(tmp_path).items()
    assert [run.info.status for group in runs(tmp_path) for run in group] == ["FINISHED"] * 10
