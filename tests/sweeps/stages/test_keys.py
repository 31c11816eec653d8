"""A change recomputes what depends on it, and nothing else."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import EXAMPLES, copy_of_the_project
from planning import SMALL, SYNTHETIC, compute, keys, plan
from tiny_models import tiny

from wmprop import InputError

TEXTS = [f"Prompt number {index} is about 東京, with a comma" for index in range(8)]
# Plans with the copy of the project in the working directory, before and after each change to one of its files.
REPLAN = """
import json, sys
from pathlib import Path
from sweeps.config.command import Command
from sweeps.config.grid import expand
from sweeps.execution.cache import Cache
from sweeps.execution.plan import make_plan

overrides, changes = json.loads(sys.argv[1])
grid = expand(Command(overrides))
def jobs():
    stages = make_plan(grid, Cache("cache"), None).stages
    return {stage.key: f"{stage.job} {(stage.settings.get('watermark') or stage.settings).get('method', '')}".strip()
            for stage in stages}
before, found = jobs(), []
for file, old, new in changes:
    content = Path(file).read_bytes()
    assert old.encode() in content, (file, old)
    Path(file).write_bytes(content.replace(old.encode(), new.encode(), 1))
    found.append(sorted({job for key, job in jobs().items() if key not in before}))
    Path(file).write_bytes(content)
print(json.dumps(found))
"""


def after(*methods):
    return {"evaluate", *(f"estimate {name} {method}" for name in ("ini", "opt", "adaptive") for method in methods)}


def test_changes_to_built_in_code(tmp_path):
    copy_of_the_project(tmp_path)
    schemes, estimators = "wmprop/watermark/schemes", "wmprop/estimation/estimators"
    data = next(Path("wmprop/estimation").rglob("*.npz"))
    scored = {"score gumbel", "score inverse", *after("gumbel", "inverse")}
    expected = {
        (f"{schemes}/inverse.py", "    def sample(", "    # A comment.\n    def sample("): set(),
        (f"{estimators}/opt.py", "PAPER_BINS = ", "PAPER_BINS = 1 + "): {
            "estimate opt gumbel",
            "estimate opt inverse",
            "evaluate",
        },
        (str(data), "PK", "KP"): after("gumbel", "inverse"),  # the test that all estimators share reads it
        ("wmprop/edits/delete.py", "replace=False", "replace=True"): {"edit delete", *scored},
        (f"{schemes}/inverse.py", ")) ** 2", ")) ** 3"): {"score inverse", *after("inverse")},
        (f"{schemes}/inverse.py", "quantile(logits", "quantile(2 * logits"): {
            "generate inverse",
            "edit delete",
            "score inverse",
            *after("inverse"),
        },
        ("wmprop/generation/kernels/cpu.py", "* scale", "/ scale"): {
            "prompts",
            "generate",
            "generate gumbel",
            "generate inverse",
            "edit delete",
            *scored,
        },
        ("sweeps/stages/detection.py", "LEVEL = ", "LEVEL = 2 * "): {"evaluate"},
    }
    overrides = [*SYNTHETIC, "method=gumbel,inverse", "edit=delete", "estimator=[ini,opt,adaptive]"]
    output = subprocess.check_output([sys.executable, "-c", REPLAN, json.dumps([overrides, list(expected)])])
    assert dict(zip(expected, map(set, json.loads(output)), strict=True)) == expected


@pytest.mark.parametrize(
    ("old", "new", "kinds"),
    [
        ("Over what chance gives", "Above chance", set()),
        ("clip(share, 0, 1)", "clip(share, 0, 2)", {"estimate", "evaluate"}),
        ("count // 2,", "count // 3,", {"edit", "score", "estimate", "evaluate"}),
        ("return keyed.uniforms(", "return 1 * keyed.uniforms(", {"score", "estimate", "evaluate"}),
        ("< self.effort", "> self.effort", {"generate", "edit", "score", "estimate", "evaluate"}),
    ],
)
def test_changes_to_one_module_of_a_user(old, new, kinds):
    shutil.copytree(EXAMPLES, ".", dirs_exist_ok=True)

    def stages():
        return plan(*SYNTHETIC, "method=lazy", "edit=swap", "estimator=mine", config_dir="myconf").stages

    before, module = {stage.key for stage in stages()}, Path("my_module.py")
    assert old in module.read_text()
    module.write_text(module.read_text().replace(old, new))
    new_stages = [stage for stage in stages() if stage.key not in before]
    assert {stage.kind for stage in new_stages} == kinds
    assert {stage.role for stage in new_stages if stage.kind == "generate"} in (set(), {"corpus", "reference"})


def test_shared_work_stands_once():
    assert len(keys(*SYNTHETIC, "epsilon=0.2,0.4,0.6")) == 3 + 2  # with a reference and an unwatermarked one
    assert len(keys(*SYNTHETIC, "epsilon=0", "method=gumbel,inverse", "reference.documents=0")) == 1
    assert keys(*SYNTHETIC, "estimator=opt", kind="estimate") < keys(*SYNTHETIC, kind="estimate")


def test_keys_follow_content_and_not_paths():
    tiny("gpt2").save_pretrained("a")
    shutil.copytree("a", "b")
    tiny("gpt2", seed=1).save_pretrained("c")
    assert (
        keys(*SMALL, "model.name=a") == keys(*SMALL, "model.name=b", "cluster.cpus=1") != keys(*SMALL, "model.name=c")
    )
    assert keys(*SYNTHETIC, key=1) & keys(*SYNTHETIC, key=2) == keys(*SYNTHETIC, "epsilon=0", "reference.documents=0")
    Path("p.txt").write_text("\n".join(TEXTS), "utf-8")
    before = keys(*SMALL, "prompts=file", "prompts.path=p.txt")
    Path("p.txt").write_text("\n".join(TEXTS).replace("comma", "colon"), "utf-8")
    assert not before & keys(*SMALL, "prompts=file", "prompts.path=p.txt")


def test_a_model_folder_that_changes_after_the_plan_is_noticed():
    tiny("gpt2").save_pretrained("model")
    model = plan(*SMALL, "model.name=model").stages[0].model
    assert model.load().vocabulary == 300
    tiny("gpt2", seed=1).save_pretrained("model")
    with pytest.raises(InputError, match="not as it was when the sweep was planned"):
        model.load()


def test_an_estimate_is_given_no_truth():
    planned, results = compute(*SYNTHETIC, "length=99", "edit=none,delete", "protocol=held_out,paper")
    parents = {parent for stage in planned.stages if stage.kind == "estimate" for parent in stage.parents}
    assert {name for parent in parents for name in results[parent.key].arrays} == {
        "flat",
        "flat_scored",
        "offsets",
        "phrases",
    }
