"""What would exhaust the memory is refused by a process that may not have more than 2 GB."""

import shutil

import numpy as np
import pytest
from helpers import sweep

CAP = ["prlimit", f"--as={2 * 10**9}"]
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1"}  # each reserves address space, so the need would grow with the cores

pytestmark = pytest.mark.skipif(not shutil.which(CAP[0]), reason="needs Linux's prlimit")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("-m seed=range(20000) documents=100000 length=500 dry_run=true", "fewer than 100,000"),
        ("-m experiment=none seed=range(20000) documents=20000 length=450 dry_run=true", "shards"),
        ("prompts.length=1000000000", "prompts.length"),
        ("experiment=none corpus=file corpus.path=bytes.npz", "past the limit"),
    ],
)
def test_a_refusal_needs_little_memory(tmp_path, arguments, cause):
    if "bytes.npz" in arguments:
        np.savez_compressed(tmp_path / "bytes.npz", tokens=np.broadcast_to(np.uint8(1), 400_000_000))
    assert cause in sweep(tmp_path, *arguments.split(), code=1, prefix=CAP, env=ONE_THREAD)
