"""Sweeps that are killed, that overlap or whose cache is damaged do no work twice and lose none."""

import random
import time

import numpy as np
from helpers import (
    LONG,
    TINY,
    end_orphans,
    finish,
    runs,
    start_sweep,
    stored,
    sweep,
    wait_for,
)

GRID = [*TINY, "estimator=[opt]", "epsilon=0.2,0.8", "edit=none,delete"]


def test_a_driver_killed_at_random_moments_resumes(tmp_path):
    rng, seen, grid = random.Random(0), {}, [*LONG, "seed=range(4)"]
    for attempt in range(5):
        process = start_sweep(tmp_path, *grid)
        if attempt < 2:
            time.sleep(rng.uniform(1, 5))  # while Ray starts and the store is made
        else:
            wait_for(lambda process=process, seen=seen: len(stored(tmp_path)) > len(seen) or process.poll() is not None)
            time.sleep(rng.uniform(0, 0.3))
        process.kill()
        process.wait()
        assert seen.items() <= stored(tmp_path).items()
        seen = stored(tmp_path)
    sweep(tmp_path, *grid, "cluster.cpus=2")
    (parent,), children = runs(tmp_path)
    assert seen.items() <= stored(tmp_path).items()
    assert len({run.data.tags["wmprop.cell"] for run in children}) == len(children) == 36
    assert all(run.info.status == "FINISHED" and "truth" in run.data.metrics for run in children)
    assert parent.info.status == "FINISHED"
    end_orphans(tmp_path)


def test_overlapping_sweeps_in_a_fresh_folder_and_then_a_damaged_cache(tmp_path):
    for process in [
        start_sweep(tmp_path, *GRID),
        start_sweep(tmp_path, *GRID, "epsilon=0.2,0.5"),
        start_sweep(tmp_path, *GRID),
    ]:
        finish(process)
    assert tuple(map(len, runs(tmp_path))) == (2, 8)
    table = sweep(tmp_path, *GRID).split("Mean")[1]
    for index, path in enumerate(sorted((tmp_path / "wmprop-cache").rglob("*.npz"))):
        if index % 2:
            path.write_bytes(path.read_bytes()[:-50])
        else:  # still a valid archive
            arrays = dict(np.load(path))
            np.savez(path, **{name: array if name.startswith("_") else array[::-1] for name, array in arrays.items()})
    output = sweep(tmp_path, *GRID)
    assert "damaged cache entries will be computed again" in output
    assert output.split("Mean")[1] == table
