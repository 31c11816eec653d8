"""`export`, and the commands that it writes."""

import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import EXAMPLES, write
from planning import SYNTHETIC, compute
from recording import record
from tiny_models import save_chat_model

from sweeps.config.composer import read_command_line
from sweeps.record import export_command
from sweeps.record.results import Results
from wmprop import InputError, load_reference
from wmprop.documents.files import read_texts

pytestmark = pytest.mark.usefixtures("ready_store")

SMALL = [*SYNTHETIC, "length=90", "negatives=6"]
SECRET = 0xC3A1_7E59_04B6_D82F


def same_from_the_files(*overrides, **options):
    """Gives the sweep's results, once each command of its export is seen to give the same."""
    run, results = record(*overrides, **options)
    export_command.main([run, "-o", "out"])
    lines = [
        shlex.split(line)
        for line in Path("out/commands.sh").read_text("utf-8").splitlines()
        if line.startswith("wmprop")
    ]
    assert len(lines) == len(results.frame)
    for number, line in enumerate(lines):
        command = read_command_line(line[0], line[1:])
        planned, outcomes = compute(*command.overrides, multirun=False, config_dir=command.config_dir)
        (cell,) = planned.cells
        again = Results.of([(cell.params, outcomes[cell.stage.key])], [])
        metrics = results.frame.drop(columns=results.params).loc[number].dropna().filter(regex="(?<!_seconds)$")
        assert (
            again.frame.drop(columns=again.params).loc[0].filter(regex="(?<!_seconds)$").to_dict() == metrics.to_dict()
        ), line
        for name in ("documents", "curves"):
            own = getattr(results, name).query(f"cell == {number}").assign(cell=0).reset_index(drop=True)
            pd.testing.assert_frame_equal(
                getattr(again, name).dropna(axis=1, how="all"), own.dropna(axis=1, how="all"), check_exact=True
            )
    return results


def test_each_kind_of_cell_gives_the_same_numbers_from_its_file():
    cases = """# @package _global_
cases:
  pasted: {epsilon: "0,1", edit: splice, edit_rate: 0.4, edit.span: 20}
  wiped: {epsilon: 1, edit: substitute, edit_rate: 0.9, method: greenred, method.delta: 3, public_key: 7}
  family: {method: synthid, reference.temperature: [0.7, 1.0], context_width: 3}
  paper: {protocol: paper, epsilon: "0.3,0.9", model.vocabulary: 30, context_width: 1, estimator.opt.bins: 7}
  pooled: {mixing: pooled, seed: 3, per_document: false}
  own: {method: lazy, method.effort: 0.6, estimator.mine.threshold: 0.7}
"""
    shutil.copytree(EXAMPLES, ".", dirs_exist_ok=True)
    write({"myconf/experiment/all.yaml": cases})
    results = same_from_the_files(*SMALL, "experiment=all", "estimator=[opt,adaptive,mine]", config_dir="myconf")
    assert results.frame[["adaptive/auc", "adaptive/passage_iou", "minimax_bound"]].notna().any().all()
    assert all(load_reference(path).scored_tokens for path in Path("out/references").iterdir())


def test_chat_and_edits_of_text_give_the_same_numbers_and_readable_texts():
    save_chat_model("tiny")
    overrides = ["experiment=none", "model.name=tiny", "prompts=chat", "documents=3", "length=60", "negatives=3"]
    results = same_from_the_files(*overrides, "epsilon=1", "edit=none,typo", "judge=tiny", "estimator=adaptive")
    plain, edited = (
        [json.loads(line) for line in Path(f"out/cell-{n}.jsonl").read_bytes().splitlines()] for n in (0, 1)
    )
    assert [one["truth"] for one in edited] == results.documents.query("cell == 1").truth.tolist()
    assert (
        list(read_texts(Path("out/cell-1.jsonl"), "text"))
        == [one["text"] for one in edited]
        != [one["text"] for one in plain]
    )
    assert [one["passages"] for one in plain] == [
        [[len(one["text"]) - len(one["text"].lstrip()), len(one["text"].rstrip())]] for one in plain
    ]
    assert all(one["prompt"] for one in plain)
    with pytest.raises(InputError, match="scored from its text"):
        compute("experiment=none", "corpus=file", "corpus.path=out/cell-1.npz", "edit=delete")


def test_an_export_holds_no_key_and_overwrites_nothing(monkeypatch):
    run, _ = record(*SMALL, "estimator=opt", key=SECRET)
    write({"mine/notes.txt": "mine"})
    for folder, key, more, message in [
        ("mine", SECRET, [], "overwrites nothing"),
        ("mine/notes.txt", SECRET, [], "overwrites nothing"),
        ("out", SECRET + 1, [], "not the sweep's key"),
        ("out", SECRET, ["--cache-dir", "elsewhere"], "lacks one of this sweep's"),
    ]:
        monkeypatch.setenv("WMPROP_KEY", str(key))
        with pytest.raises(InputError, match=message):
            export_command.main([run, "-o", folder, *more])
    assert (list(Path("mine").iterdir()), list(Path("out").iterdir())) == ([Path("mine/notes.txt")], [])
    export_command.main([run, "-o", "out"])
    content = b"".join(
        b"".join(array.tobytes() for array in np.load(path).values()) if path.suffix == ".npz" else path.read_bytes()
        for path in Path("out").rglob("*.*")
    )
    assert b"WMPROP_KEY" in content
    assert not any(
        form in content for form in (str(SECRET).encode(), f"{SECRET:x}".encode(), SECRET.to_bytes(8, "little"))
    )
