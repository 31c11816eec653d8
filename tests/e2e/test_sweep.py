"""Sweeps as users run them: real processes, a real Ray and a real MLflow store."""

import csv
import io
import os
import pickle
import random
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
import urllib.request
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
from helpers import (
    EXAMPLES,
    ROOT,
    TINY,
    artifacts,
    client,
    finish,
    processes_of,
    runs,
    start_sweep,
    stored,
    sweep,
    wait_for,
)

import sweeps
import wmprop

SECRET = 0xC3A1_7E59_04B6_D82F
GRID = [*TINY, "epsilon=0.2,0.8", "edit=none,delete"]
LONG = [*TINY, "documents=24", "length=400", "epsilon=range(0.1,1,0.1)", "seed=range(8)"]


def listening_hosts(folder):
    hosts = set()
    for process in processes_of(folder):
        with suppress(psutil.Error):
            hosts |= {one.laddr.ip for one in process.net_connections() if one.status == "LISTEN"}
    return hosts


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """A finished sweep on a real model, with a secret key."""
    folder = tmp_path_factory.mktemp("first")
    arguments = ["-m", "documents=6", "length=48", "epsilon=0.3,0.9", "seed=0", "export_references=references"]
    wmprop.load_model("distilbert/distilgpt2")
    with socket.socket() as probe:  # a short path, because Ray's sockets lie under it
        probe.bind(("127.0.0.1", 0))
        logs = f"/tmp/wmprop-test-{probe.getsockname()[1]}"
    env = {"WMPROP_KEY": str(SECRET), "RAY_TMPDIR": logs}
    process, hosts = start_sweep(folder, *arguments, env=env), set()
    while process.poll() is None:
        hosts |= listening_hosts(folder)
        time.sleep(0.5)
    yield {
        "folder": folder,
        "arguments": arguments,
        "env": env,
        "output": finish(process),
        "hosts": hosts,
        "logs": logs,
    }
    shutil.rmtree(logs)


def test_a_sweep_is_one_parent_with_a_child_for_each_cell(first):
    (parent,), children = runs(first["folder"])
    assert {run.info.status for run in (parent, *children)} == {"FINISHED"}
    assert (
        len({tuple(run.data.params[axis] for axis in ("method", "epsilon", "edit")) for run in children})
        == len(children)
        == 8
    )
    for run in children:
        found = run.data.metrics
        assert found["opt/abs_error"] == pytest.approx(abs(found["opt/estimate"] - found["truth"]))
        assert (run.data.params["model"], found["seconds/generate"] > 0, "ran_on/estimate" in run.data.tags) == (
            "distilgpt2",
            True,
            True,
        )
    assert np.mean([run.data.metrics["opt/abs_error"] for run in children]) < 0.15
    files = {str(path.relative_to(artifacts(first["folder"]))) for path in artifacts(first["folder"]).rglob("*.*")}
    assert {
        "results.csv",
        "config.yaml",
        "versions.json",
        "documents.parquet",
        "figures/error.png",
        "figures/estimate.pdf",
        "tables/summary.tex",
    } <= files
    assert len(list(csv.DictReader((artifacts(first["folder"]) / "results.csv").read_text().splitlines()))) == 8
    assert f"Results: {artifacts(first['folder']) / 'results.csv'}\n" in first["output"]
    assert parent.data.tags["wmprop.command"] == shlex.join(["python", str(ROOT / "sweep.py"), *first["arguments"]])
    assert len(parent.data.tags["wmprop.code"]) == 32
    if (ROOT / ".git").exists():
        commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=ROOT, text=True).strip()
        assert parent.data.tags["mlflow.source.git.commit"] == commit
    assert not any(noise in first["output"] for noise in ("INFO", "WARNING", "Warning", "pid="))


def test_it_listens_on_loopback_only(first):
    assert first["hosts"]
    assert first["hosts"] <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


def holds_the_secret(content):
    """As text or as bytes, which covers pickle, NumPy and MessagePack; also inside an archive."""
    forms = [form.encode() for form in (str(SECRET), f"{SECRET:x}", f"{SECRET:X}")]
    forms += [SECRET.to_bytes(8, order) for order in ("little", "big")]
    if zipfile.is_zipfile(io.BytesIO(content)):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            content += b"".join(map(archive.read, archive.namelist()))
    return any(form in content for form in forms)


def test_the_search_for_the_secret_key_finds_it_in_each_form():
    watermark, packed = wmprop.Watermark.create(key=SECRET), io.BytesIO()
    np.savez_compressed(packed, key=np.full(99, SECRET, np.uint64))
    pickles = [pickle.dumps(watermark, protocol) for protocol in range(2, pickle.HIGHEST_PROTOCOL + 1)]
    assert all(map(holds_the_secret, [*pickles, packed.getvalue(), f"{SECRET}".encode(), hex(SECRET).encode()]))
    assert not holds_the_secret(pickle.dumps(wmprop.Watermark.create(key=1)))


def test_the_secret_key_is_written_nowhere(first):
    files = [path for root in (first["folder"], first["logs"]) for path in Path(root).rglob("*") if path.is_file()]
    assert len(files) > 50
    assert [path for path in files if holds_the_secret(path.read_bytes())] == []
    assert not holds_the_secret(first["output"].encode())


def test_exported_references_serve_the_library(first):
    (path,) = (first["folder"] / "references").glob("inverse-distilgpt2-*")
    assert wmprop.load_reference(path).settings["method"] == "inverse"


def test_the_same_command_again_does_nothing_even_in_a_moved_folder(first, tmp_path):
    moved = shutil.copytree(first["folder"], tmp_path / "moved")
    before = stored(moved)
    assert " 0 tokens to generate" in sweep(moved, *first["arguments"], env=first["env"])
    assert (stored(moved), *map(len, runs(moved))) == (before, 1, 8)
    assert artifacts(moved).is_relative_to(moved)
    assert " 0 tokens to generate" in sweep(
        moved, *first["arguments"], "edit_rate=0.05,0.2", "dry_run=true", env=first["env"]
    )


def test_a_deleted_experiment_says_what_to_do(first, tmp_path):
    moved = shutil.copytree(first["folder"], tmp_path / "moved")
    client(moved).delete_experiment("1")
    assert "mlflow experiments restore -x 1" in sweep(moved, *first["arguments"], env=first["env"], code=1)


def test_the_cache_is_listed_and_pruned(first, tmp_path):
    moved = shutil.copytree(first["folder"], tmp_path / "moved")
    (moved / "wmprop-cache/v1/score/mine.txt").touch()
    assert "'epsilon': 0.3" in sweep(moved, "cache", "list")
    sweep(moved, "cache", "prune", code=1)
    sweep(moved, "cache", "prune", "--older-than", 1)
    assert stored(moved).keys() == stored(first["folder"]).keys()
    sweep(moved, "cache", "prune", "--older-than", 0, "--kind", "score")
    assert stored(moved, "generate")
    assert os.listdir(moved / "wmprop-cache/v1/score") == ["mine.txt"]


def test_bad_input_and_a_dry_run_leave_nothing_behind(tmp_path):
    assert sweep(tmp_path, "-m", "epsilon=2", code=1) == "Error: epsilon should be less than or equal to 1, not 2\n"
    assert "add -m" in sweep(tmp_path, "epsilon=0.1,0.2", code=1)
    assert "Plan: 1 cell\n" in sweep(tmp_path, "model=synthetic", "dry_run=true")
    assert "Plan: 8 cells" in sweep(tmp_path, "model=synthetic", "-m", "epsilon=0.5", "dry_run=true")
    assert "paper_mixture" in sweep(tmp_path, "--help")
    assert "not both" in sweep(tmp_path, "-m", "--cfg", "job", code=1)
    assert "give only one" in sweep(tmp_path, *TINY, "public_key=1,2,3", env={"WMPROP_KEY": "5"}, code=1)
    assert not list(tmp_path.iterdir())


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


def test_a_driver_killed_at_random_moments_resumes(tmp_path):
    rng, seen = random.Random(0), {}
    for attempt in range(10):
        process = start_sweep(tmp_path, *LONG)
        if attempt < 2:
            time.sleep(rng.uniform(1, 5))  # while Ray starts and the store is made
        else:
            wait_for(lambda process=process, seen=seen: len(stored(tmp_path)) > len(seen) or process.poll() is not None)
            time.sleep(rng.uniform(0, 0.3))
        process.kill()
        process.wait()
        assert seen.items() <= stored(tmp_path).items()
        seen = stored(tmp_path)
    sweep(tmp_path, *LONG)
    (parent,), children = runs(tmp_path)
    assert seen.items() <= stored(tmp_path).items()
    assert len({run.data.tags["wmprop.cell"] for run in children}) == len(children) == 72
    assert all(run.info.status == "FINISHED" and "truth" in run.data.metrics for run in children)
    assert parent.info.status == "FINISHED"
    for orphan in processes_of(tmp_path):  # Ray's agents take a minute to notice
        with suppress(psutil.Error):
            orphan.kill()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_it_cleanly(tmp_path, number):
    process = start_sweep(tmp_path, *LONG, "seed=range(40)")
    done = wait_for(lambda: len(stored(tmp_path, "evaluate")) > 5 and stored(tmp_path))
    (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)  # a terminal signals the whole group
    assert "Finished work is kept" in finish(process, 130, timeout=10)
    wait_for(lambda: not processes_of(tmp_path), 5)
    (parent,), children = runs(tmp_path)
    assert parent.info.status == "KILLED"
    assert "RUNNING" not in {run.info.status for run in children}
    assert done.items() <= stored(tmp_path).items()


def test_one_failing_cell_spares_the_others_and_alone_is_retried(tmp_path):
    arguments = [*TINY, "edit=delete", "edit_rate=0.1,1,0.2"]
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
    assert "Stopping early" in sweep(tmp_path, *TINY, "edit=delete", "edit_rate=1", "epsilon=range(0,1,0.002)", code=1)
    assert len(runs(tmp_path)[1]) < 100


def test_a_broken_worker_environment_or_a_missing_gpu_is_named(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import sys\nif 'default_worker' in str(sys.orig_argv): sys.modules['scipy'] = None"
    )
    output = sweep(tmp_path, *GRID, env={"PYTHONPATH": str(tmp_path)}, code=1)
    assert all(word in output for word in ("environment is broken", "scipy"))
    assert "cluster.gpus=64, but this machine has" in sweep(tmp_path, *GRID, "cluster.gpus=64", code=1)


def test_a_tracking_server_that_goes_down(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    uri, env = f"http://127.0.0.1:{port}", os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    (tmp_path / "server").mkdir()

    def healthy():
        with suppress(OSError):
            return urllib.request.urlopen(f"{uri}/health").status == 200

    def serve():
        command = [
            sys.executable,
            "-m",
            "mlflow",
            "server",
            "--workers",
            "1",
            "--port",
            str(port),
            "--backend-store-uri",
            "sqlite:///store.db",
        ]
        server = subprocess.Popen(
            command,
            cwd=tmp_path / "server",
            env=env,
            start_new_session=True,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        servers.append(server)
        wait_for(healthy)

    servers, arguments = [], [*LONG, "seed=range(4)", f"tracking.uri={uri}"]
    try:
        serve()
        process = start_sweep(tmp_path, *arguments)
        wait_for(lambda: len(stored(tmp_path, "evaluate")) > 2)
        os.killpg(servers.pop().pid, signal.SIGKILL)
        assert "the same command completes the record" in finish(process, 1)
        serve()
        assert " 0 tokens to generate" in (output := sweep(tmp_path, *arguments))
        (parent,), children = runs(uri)
        assert urllib.request.urlopen(output.split("Results: ")[1].split()[0]).read().count(b"\n") == 37
        assert len(sweeps.load(parent.info.run_id, uri).cells) == 36
        assert [run.info.status for run in (parent, *children)] == ["FINISHED"] * 37
        assert "results.csv" in {file.path for file in client(uri).list_artifacts(parent.info.run_id)}
    finally:
        for server in servers:
            os.killpg(server.pid, signal.SIGKILL)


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


def test_a_wheel_runs_outside_the_checkout_with_a_users_configs_and_code(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    (tmp_path / "mine/experiment").mkdir(parents=True)
    (tmp_path / "mine/model").mkdir()
    (tmp_path / "mine/model/=flat.yaml").write_text("name: synthetic\ndominance: 0.8\n")
    (tmp_path / "mine/experiment/own.yaml").write_text(
        "# @package _global_\ndefaults:\n  - override /model: '=flat'\n"
        "hydra:\n  sweeper:\n    params:\n      epsilon: 0.2,0.4\n"
    )
    code = "import sweeps.cli, sweeps.config.composer as hydra; assert 'site' in hydra.CONF.parts; sweeps.cli.main()"
    shutil.copytree(EXAMPLES / "myconf", tmp_path / "mine", dirs_exist_ok=True)
    shutil.copy(EXAMPLES / "my_module.py", tmp_path)
    arguments = ["-m", "--config-dir", "mine", "experiment=own", "documents=4", "estimator=mine"]
    subprocess.run(
        [sys.executable, "-P", "-c", code, *arguments],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site")},
        check=True,
    )
    rows = list(csv.DictReader((artifacts(tmp_path) / "results.csv").read_text().splitlines()))
    assert [(row["model"], row["epsilon"]) for row in rows] == [("'=flat", "0.2"), ("'=flat", "0.4")]
    assert all(float(row["mine/abs_error"]) < 0.2 for row in rows)
