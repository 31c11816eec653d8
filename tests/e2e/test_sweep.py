"""Sweeps as users run them: real processes, a real Ray and a real MLflow store."""

import csv
import io
import os
import pickle
import shlex
import shutil
import socket
import subprocess
import sys
import time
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
)

import wmprop

SECRET = 0xC3A1_7E59_04B6_D82F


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
    arguments += ["cluster.cpus=1"]
    wmprop.load_model("distilbert/distilgpt2")
    with socket.socket() as probe:  # a short path, because Ray's sockets lie under it
        probe.bind(("127.0.0.1", 0))
        logs = f"/tmp/wmprop-test-{probe.getsockname()[1]}"
    env = {"WMPROP_KEY": str(SECRET), "RAY_TMPDIR": logs}
    process, hosts = start_sweep(folder, *arguments, env=env), set()
    while process.poll() is None:
        hosts |= listening_hosts(folder)
        time.sleep(1)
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
        == 12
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
    assert len(list(csv.DictReader((artifacts(first["folder"]) / "results.csv").read_text().splitlines()))) == 12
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
    assert (stored(moved), *map(len, runs(moved))) == (before, 1, 12)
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
    assert "epsilon=0.3" in sweep(moved, "cache", "list")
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
    assert "Plan: 12 cells" in sweep(tmp_path, "model=synthetic", "-m", "epsilon=0.5", "dry_run=true")
    assert "paper_mixture" in sweep(tmp_path, "--help")
    assert "not both" in sweep(tmp_path, "-m", "--cfg", "job", code=1)
    assert "give only one" in sweep(tmp_path, *TINY, "public_key=1,2,3", env={"WMPROP_KEY": "5"}, code=1)
    assert not list(tmp_path.iterdir())


def test_a_wheel_runs_outside_the_checkout_with_a_users_configs_and_code(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    for source in (tmp_path / "site").rglob("*.py"):  # the checkout's kernels then serve, which saves compiling them
        original = ROOT / source.relative_to(tmp_path / "site")
        shutil.copystat(original, source)
        for kernel in original.parent.glob(f"__pycache__/{original.stem}.*.nb[ic]"):
            (source.parent / "__pycache__").mkdir(exist_ok=True)
            shutil.copy2(kernel, source.parent / "__pycache__")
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
