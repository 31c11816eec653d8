"""A researcher's day with the worked example: the command of the docs, a bug and its fix, and a changed scheme."""

import csv
import json
import re
import shlex
import shutil
import subprocess
import sys

import pytest
from helpers import EXAMPLES, ROOT, artifacts, client, finish, runs, start_sweep, stored, sweep, wait_for, write

import sweeps

pytestmark = pytest.mark.usefixtures("ready_store")

(LINE,) = re.findall(
    r"^wmprop-sweep (.*myconf.*)$", (ROOT / "docs/sweeps.md").read_text("utf-8").replace("\\\n", ""), re.M
)
COMMAND = [*shlex.split(LINE), "figures=[error]", "cluster.cpus=1"]
RIGHT, WRONG = "np.clip(share, 0, 1)", "np.clip(share / 2, 0, 1)"


def change(folder, old, new):
    text = (folder / "my_module.py").read_text()
    assert old in text
    (folder / "my_module.py").write_text(text.replace(old, new))


def errors_of_mine(folder, output):
    """By method and edit, once the terminal, results.csv, MLflow and `sweeps.load` are seen to agree on them."""
    (parent,), children = runs(folder)
    errors = {
        (run.data.params["method"], run.data.params["edit"]): run.data.metrics["mine/abs_error"] for run in children
    }
    assert len(children) == len(errors) == 4
    with open(output.split("Results: ")[1].splitlines()[0]) as file:
        in_file = {(row["method"], row["edit"]): float(row["mine/abs_error"]) for row in csv.DictReader(file)}
    assert in_file == pytest.approx(errors)
    assert parent.data.metrics["mine/mean_abs_error"] == pytest.approx(sum(errors.values()) / 4)
    for (method, edit), error in errors.items():
        assert re.search(rf"^{method} +{edit} .* {1000 * error:.1f}$", output, re.M)
        assert f" {1000 * error:.1f} " in (artifacts(folder) / "tables/summary.md").read_text("utf-8")
    loaded = sweeps.load(parent.info.run_id, f"sqlite:///{folder}/mlflow.db")
    assert loaded.cells.set_index(["method", "edit"])["mine/abs_error"].to_dict() == pytest.approx(errors)
    return errors


def written_since(folder, before, kind):
    """The settings of the entries of one kind that are new."""
    from wmprop import archive

    names = [name for name, inode in stored(folder, kind).items() if before.get(name) != inode]
    return [archive.read(folder / "wmprop-cache/v1" / kind / name)[1]["settings"] for name in names]


def test_the_researchers_story(tmp_path):
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    change(tmp_path, RIGHT, WRONG)
    buggy = errors_of_mine(tmp_path, sweep(tmp_path, *COMMAND))
    assert min(buggy.values()) > 0.15
    before, figure = stored(tmp_path), (artifacts(tmp_path) / "figures/error.png").read_bytes()

    change(tmp_path, WRONG, RIGHT)
    fixed = errors_of_mine(tmp_path, sweep(tmp_path, *COMMAND))
    assert max(fixed.values()) < 0.05
    assert (artifacts(tmp_path) / "figures/error.png").read_bytes() != figure
    assert [one["estimator"] for one in written_since(tmp_path, before, "estimate")] == ["my_module.Mine"] * 8
    assert len(stored(tmp_path).items() - before.items()) == 8 + 4  # each cell and its negatives; the evaluations
    run = runs(tmp_path)[1][0]
    cell, history = (
        (run.data.params["method"], run.data.params["edit"]),
        client(tmp_path).get_metric_history(run.info.run_id, "mine/abs_error"),
    )
    assert sorted((metric.step, metric.value) for metric in history) == [(0, buggy[cell]), (1, fixed[cell])]
    assert f"{buggy[cell]:.9g}" in (artifacts(tmp_path) / "history/0/results.csv").read_text()

    # A comment changes nothing, deleted artifacts come back, and the recorded config gives the same sweep.
    change(tmp_path, "# A state decides", "# Each state decides")
    saved, before = shutil.copytree(artifacts(tmp_path), tmp_path / "saved"), stored(tmp_path)
    shutil.rmtree(artifacts(tmp_path))
    assert errors_of_mine(tmp_path, sweep(tmp_path, "--config-path", saved)) == fixed
    assert stored(tmp_path) == before
    for name in ("results.csv", "figures/error.png", "documents.parquet"):
        assert (artifacts(tmp_path) / name).read_bytes() == (saved / name).read_bytes()

    change(tmp_path, "< self.effort", "< self.effort / 2")
    weaker = errors_of_mine(tmp_path, sweep(tmp_path, *COMMAND))
    generated = {(one["watermark"]["method"], one["role"]) for one in written_since(tmp_path, before, "generate")}
    assert generated == {("my_module.Lazy", "corpus"), ("my_module.Lazy", "reference")}
    assert {method for method, edit in fixed if weaker[method, edit] != fixed[method, edit]} == {"lazy"}
    assert max(weaker.values()) < 0.1  # against the old reference, the estimate would be half the truth

    shutil.rmtree(tmp_path / "wmprop-cache")
    change(tmp_path, "< self.effort / 2", "< self.effort")
    assert errors_of_mine(tmp_path, sweep(tmp_path, *COMMAND)) == fixed


def test_code_that_changes_during_a_sweep_is_not_stored_under_its_old_key(tmp_path):
    waits = """
import pathlib, time, wmprop
class Waits(wmprop.Estimator):
    def estimate(self, pivots, reference):
        pathlib.Path("started").touch()
        while pathlib.Path("started").exists():
            time.sleep(0.05)
        return wmprop.Estimate(0.25)
"""
    write({"own.py": waits, "conf/estimator/waits.yaml": "waits: {_target_: own.Waits}"}, tmp_path)
    process = start_sweep(
        tmp_path, "-cd", "conf", "model=synthetic", "estimator=waits", "per_document=false", "cluster.cpus=1"
    )
    wait_for((tmp_path / "started").exists)
    write({"own.py": waits.replace("0.25", "0.5")}, tmp_path)
    (tmp_path / "started").unlink()
    assert "changed during the sweep (own.py)" in finish(process, 1)
    assert stored(tmp_path, "generate") and not stored(tmp_path, "estimate")


NOTEBOOK = """
import json, os, signal, sys
from dataclasses import dataclass
import numpy as np, ray, sweeps, wmprop
from my_module import Lazy, Swap

@dataclass
class Fixed(wmprop.Estimator):
    answers: np.ndarray
    def estimate(self, pivots, reference):
        return wmprop.Estimate(self.answers[0] * SCALE)

def state():
    return os.environ["WMPROP_KEY"], signal.getsignal(signal.SIGINT), ray.is_initialized()

before, found = state(), {}
for SCALE in (1, 2):
    sweep = sweeps.run(
        "experiment=none model=synthetic documents=5 epsilon=0.2,0.8 figures=[] cluster.cpus=1",
        method=Lazy(0.9), edit=[Swap(), "none"], estimator=["opt", Fixed(np.array([0.25]))],
    )
    found[SCALE] = sweep.run_id, sweep.cells["fixed/estimate"].tolist()
assert state() == before
print("found", json.dumps(found))
"""


def test_sweeps_from_python_with_objects_that_have_no_file(tmp_path, monkeypatch):
    shutil.copy(EXAMPLES / "my_module.py", tmp_path)
    monkeypatch.setenv("WMPROP_KEY", "5")
    output = subprocess.check_output([sys.executable, "-c", NOTEBOOK], cwd=tmp_path, text=True, timeout=240)
    (run_id, first), (again, second) = json.loads(output.split("found ")[1]).values()
    assert (again, first, second) == (run_id, [0.25] * 4, [0.5] * 4)
    assert output.count(" 0 tokens to generate") == 1
    monkeypatch.chdir(tmp_path)
    loaded = sweeps.load(run_id)
    assert set(zip(loaded.cells["method"], loaded.cells["edit"], strict=True)) == {("lazy", "swap"), ("lazy", "none")}
    assert len(loaded.documents) == 4 * 5 * 2
    for (cell, epsilon), rows in loaded.documents.query("estimator == 'opt'").groupby(["cell", "epsilon"]):
        error = ((rows["estimate"] - rows["truth"]).abs() * rows["tokens"]).sum() / rows["tokens"].sum()
        assert (epsilon, error) == pytest.approx(tuple(loaded.cells.loc[cell, ["epsilon", "opt/document_abs_error"]]))
