"""Shared by the tests: synthetic pivots, and sweeps run as real processes."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import psutil

import wmprop

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples"
MODEL = "distilbert/distilgpt2"
TINY = ["-m", "experiment=none", "model=synthetic", "documents=8", "length=64", "figures=[]"]
TINY += ["negatives=0", "cluster.cpus=1"]  # each further worker takes seconds to start
LONG = [*TINY, "estimator=[opt]", "documents=24", "length=400", "epsilon=range(0.1,1,0.1)", "seed=range(8)"]


@cache
def synthetic(method="gumbel", epsilon=1.0, seed=0, documents=40, length=300, dominance=0.3):
    """Pivots, and the truth of each position."""
    source = wmprop.load_model("synthetic", dominance=dominance)
    corpus = wmprop.generate(source, documents, method, key=7, length=length, epsilon=epsilon, seed=seed)
    return wmprop.score(corpus.tokens, method, key=7), corpus.watermarked


def share(pivots, watermarked):
    return np.ravel(watermarked)[pivots.flat_scored].mean()


def write(files, folder="."):
    for name, text in files.items():
        (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")


def copy_of_the_project(folder):
    """With its compiled kernels, which stay valid because the files keep their times."""
    for name in ("wmprop", "sweeps", "conf"):
        shutil.copytree(ROOT / name, folder / name)
    shutil.copy(ROOT / "sweep.py", folder)


def recipe(words, **places):
    """The one command of docs/cluster.md that holds these words, with its placeholders filled in."""
    blocks = re.findall(r"^```sh\n(.*?)^```", (ROOT / "docs/cluster.md").read_text("utf-8"), re.M | re.S)
    (line,) = (line for line in "".join(blocks).replace("\\\n", "").splitlines() if words in line)
    for name, value in places.items():
        line = line.replace(name, str(value))
    return shlex.split(line, comments=True)


def start_sweep(folder, *arguments, env=None, prefix=(), project=ROOT):
    return subprocess.Popen(
        [*prefix, sys.executable, str(project / "sweep.py"), *map(str, arguments)],
        cwd=folder,
        env=os.environ | {"WMPROP_TEST_SWEEP": str(folder)} | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )


def finish(process, code=0, timeout=240):
    try:
        output = process.communicate(timeout=timeout)[0]
    finally:
        process.kill()
    assert process.returncode == code, output
    assert "Traceback" not in output, output
    return output


def sweep(folder, *arguments, code=0, **options):
    return finish(start_sweep(folder, *arguments, **options), code)


def processes_of(folder):
    """Those that sweeps in this folder started, even if they have been orphaned."""
    found = []
    for process in psutil.process_iter():
        try:
            ours = process.environ().get("WMPROP_TEST_SWEEP") == str(folder) or process.cwd() == str(folder)
            if ours and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
        except psutil.Error:
            pass
    return found


def end_orphans(folder):
    """Ray's agents take a minute to notice that they are alone."""
    for orphan in processes_of(folder):
        with suppress(psutil.Error):
            orphan.kill()


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while True:
        start = time.process_time()
        if result := condition():
            return result
        assert time.monotonic() < deadline, "timed out"
        time.sleep(min(0.05 + 5 * (time.process_time() - start), 1))  # a costly look must not take a core


def stored(folder, kind="*"):
    """Each cache entry's inode, which changes if the entry is written again."""
    return {path.name: path.stat().st_ino for path in (folder / "wmprop-cache" / "v1").glob(f"{kind}/*.npz")}


def client(folder):
    from mlflow import MlflowClient

    return MlflowClient(folder if isinstance(folder, str) else f"sqlite:///{folder}/mlflow.db")


def runs(folder):
    """The parents, newest first, and the children."""
    store = client(folder)
    found = store.search_runs([store.get_experiment_by_name("wmprop").experiment_id], max_results=5000)
    children = [run for run in found if "mlflow.parentRunId" in run.data.tags]
    return [run for run in found if "mlflow.parentRunId" not in run.data.tags], children


def artifacts(folder):
    return Path(runs(folder)[0][0].info.artifact_uri.removeprefix("file://"))
