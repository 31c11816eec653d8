"""What release 0.1.0 stored, and what its docs showed, with today's code."""

import io
import json
import os
import re
import shlex
import subprocess
import sys
import tarfile
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import MODEL, ROOT, client, runs, stored, sweep, write
from planning import compute
from tiny_models import tiny

import sweeps
import wmprop
import wmprop.cli
from sweeps.config.composer import read_command_line
from sweeps.config.grid import expand
from sweeps.config.schema import without
from sweeps.config.validation import cells_of
from wmprop import archive

RELEASE = "9753085"
EXPERIMENT = """# @package _global_
documents: 6
length: 80
figures: []
estimator: {opt: {bins: 10}}
cases:
  schemes: {model: synthetic, method: "gumbel,inverse,greenred,synthid,dual_key_gumbel", top_p: 0.9}
  spliced: {model: synthetic, edit: splice, edit_rate: 0.3, documents: 520, length: 20, per_document: false}
  folder: {model.name: tiny, model.dtype: float32, prompts.length: 6}
  prompted: {model.dtype: float32, prompts: file, prompts.path: prompts.txt, documents: 2, length: 40}
"""
ARGUMENTS = ["-m", "--config-dir", "mine", "experiment=own", "estimator=opt", "export_references=references"]
ARGUMENTS += ["cluster.cpus=1"]
NEW_PARAMS = ("scoring", "negatives", "edit.sentences")
KEY = 2**63 + 12345


@pytest.fixture(scope="module")
def release(request):
    """Its files, kept between test runs along with the kernels that it compiles."""
    folder = request.config.cache.mkdir(f"release-{RELEASE}")
    if not (folder / "sweep.py").exists():
        packed = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True)
        if packed.returncode:
            pytest.skip("this copy has no git history")
        with tarfile.open(fileobj=io.BytesIO(packed.stdout)) as files:
            files.extractall(folder, filter="data")
    return folder


def blocks(release, page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (release / page).read_text("utf-8"), re.M | re.S)


def commands(release, program):
    """The arguments of each use of a program in the docs, in their order."""
    pages = ["README.md", *(path.relative_to(release) for path in sorted(release.glob("docs/*.md")))]
    text = "".join(block for page in pages for block in blocks(release, page, "sh")).replace("\\\n", " ")
    found = re.findall(rf"(?:^|\s){re.escape(program)} ([^>\n]*)", text)
    return [shlex.split(line, comments=True) for line in found]


def snapshot(folder):
    parents, children = runs(folder)
    return {run.info.run_id: (run.info.status, run.data.to_dictionary()) for run in parents + children}


def test_a_folder_of_the_release_opens_whole(release, tmp_path, monkeypatch, model):
    write(
        {"mine/experiment/own.yaml": EXPERIMENT, "prompts.txt": "\n".join(f"Chapter {n} began" for n in range(5))},
        tmp_path,
    )
    tiny("gpt2").save_pretrained(tmp_path / "tiny")
    env = {"WMPROP_KEY": str(KEY)}
    sweep(tmp_path, *ARGUMENTS, project=release, env=env | {"PYTHONPATH": str(release)})
    (old_parent,), old_children = runs(tmp_path)
    assert old_parent.data.tags["wmprop.format"] == "1"
    text, old_runs = stored(tmp_path, "generate") | stored(tmp_path, "prompts"), snapshot(tmp_path)
    files = {
        path: path.read_bytes() for name in ("mlartifacts", "references") for path in (tmp_path / name).rglob("*.*")
    }
    references = list((tmp_path / "references").iterdir())

    assert " 0 tokens to generate" in sweep(tmp_path, *ARGUMENTS, "negatives=0", env=env)
    assert stored(tmp_path, "generate") | stored(tmp_path, "prompts") == text
    assert old_runs.items() <= snapshot(tmp_path).items()
    assert all(path.read_bytes() == content for path, content in files.items())
    assert "results.csv" in {file.path for file in client(tmp_path).list_artifacts(old_parent.info.run_id)}
    assert "damaged" not in sweep(tmp_path, "cache", "list")
    for path in references:
        assert wmprop.estimate(wmprop.load_reference(path), path, "opt").proportion > 0.95
    assert len(references) == len(old_children) == 8

    monkeypatch.chdir(tmp_path)
    old, new = (sweeps.load(run.info.run_id).cells for run in (old_parent, runs(tmp_path)[0][0]))
    assert set(old.columns) <= set(new.columns)
    for column in ("truth", "scored_tokens", "opt/estimate"):
        assert new[column].tolist() == pytest.approx(old[column].tolist(), abs=1e-4)

    # Reusing the text is right only if today's code would write the same.
    planned, results = compute(*ARGUMENTS[3:], "negatives=0", config_dir="mine", key=KEY)
    for stage in (stage for stage in planned.stages if stage.kind in ("prompts", "generate")):
        theirs = archive.read(tmp_path / "wmprop-cache/v1" / stage.kind / f"{stage.key}.npz")[0]
        assert archive.checksum(results[stage.key].arrays) == archive.checksum(theirs), stage.settings


def test_its_sweep_commands_give_the_same_cells(release, tmp_path, monkeypatch):
    """The quickstart's grid has changed, so today's code is given the old one under another name."""
    monkeypatch.chdir(tmp_path)
    write({"FOLDER/experiment/old.yaml": (release / "conf/experiment/quickstart.yaml").read_text("utf-8")})
    write({"FOLDER/experiment/mine.yaml": blocks(release, "docs/sweeps.md", "yaml")[0]})
    lines = [line for line in commands(release, "sweep.py") if line[0] != "cache"]
    lines += [["-m", f"experiment={path.stem}"] for path in sorted(release.glob("conf/experiment/*"))]
    lines += [["-m", "--config-dir", "FOLDER", "experiment=mine", *more] for more in ([], ["case=cold"])]
    lines = list({" ".join(line): line for line in lines}.values())
    theirs = subprocess.check_output(
        [sys.executable, "-c", CELLS_OF_THE_RELEASE, json.dumps(lines)], env=os.environ | {"PYTHONPATH": str(release)}
    )
    assert len(lines) > 20
    for line, expected in zip(lines, json.loads(theirs), strict=True):
        words = [word.replace("=quickstart", "=old") for word in line]
        words += [] if any(word.startswith("experiment=") for word in words) else ["experiment=old"]
        cells = list(cells_of(expand(replace(read_command_line("sweep.py", words), config_dir="FOLDER")), None))
        assert [without(cell.params, *NEW_PARAMS) for cell in cells] == expected, line


CELLS_OF_THE_RELEASE = """
import json, sys
from sweeps import cells, grid
found = []
for line in json.loads(sys.argv[1]):
    points = grid.expand([word for word in line if "=" in word], "-m" in line, "FOLDER").points
    shown = (cells.params(cells.validate(point), point.labels, False) for point in points)
    found.append(list({str(params): params for params in shown}.values()))
print(json.dumps(found))
"""


def test_its_cache_commands_work(release, tmp_path):
    (tmp_path / "wmprop-cache/v1").mkdir(parents=True)
    lines = [line for line in commands(release, "sweep.py") if line[0] == "cache"]
    assert [" 0.0 MB" in sweep(tmp_path, *line) for line in lines] == [True] * 3


def test_its_python_calls_and_wmprop_commands_work(release, tmp_path, monkeypatch, capsys, model):
    """With distilgpt2, which has the same tokenizer, in place of gpt2, and with a smaller reference."""
    monkeypatch.chdir(tmp_path)
    namespace = {}
    example = blocks(release, "docs/library.md", "python")[0].replace("model, 32,", "model, 8,")
    exec(example.replace("openai-community/gpt2", MODEL), namespace)
    truth = namespace["corpus"].watermarked.ravel()[namespace["pivots"].flat_scored].mean()
    assert (namespace["result"].proportion, namespace["sharper"].proportion) == pytest.approx((truth, truth), abs=0.15)

    known = [model.tokenizer.decode(tokens.tolist()) for tokens in namespace["held_out"].tokens]
    write({"key.txt": "42", "essay.txt": known[0], "reviews.csv": "text\nA review.", "folder/a.txt": known[1]})
    write({f"known/{index}.txt": text for index, text in enumerate(known)})
    lines = commands(release, "wmprop")
    assert {line[0] for line in lines} == {"estimate", "calibrate", "generate"}
    for line in lines:
        smaller = ["--count", "4", "--length", "100"] if line[:2] == ["calibrate", "--model"] else []
        smaller += ["--length", "60"] * (line[0] == "generate")
        monkeypatch.setattr(sys, "argv", ["wmprop", *(MODEL if "gpt2" in word else word for word in line), *smaller])
        with pytest.raises(SystemExit) as ended:
            wmprop.cli.main()
        assert not ended.value.code, (line, capsys.readouterr())
    assert Path("essay.html").exists()

    namespace |= {"text": known[2], "config": {"algorithm": "gumbel", "key": 42}}
    exec(blocks(release, "docs/documents.md", "python")[0].replace("openai-community/gpt2", MODEL), namespace)
    assert namespace["result"].proportion > 0.8
    assert namespace["total"].proportion > 0.8
