"""The examples of the docs run as they are written."""

import json
import re
import shutil
import subprocess
import sys

import pytest
from helpers import EXAMPLES, ROOT, copy_of_the_project, write

COMPUTE = """
import json, sys, planning
print(json.dumps(planning.metrics(*sys.argv[1:])))
"""


def page(name):
    text = (ROOT / "docs" / name).read_text("utf-8")
    return text, re.findall(r"^```python\n(.*?)^```", text, re.M | re.S)


def test_the_examples_of_the_architecture(tmp_path):
    text, blocks = page("architecture.md")
    copy_of_the_project(tmp_path)
    shutil.copy(ROOT / "tests/planning.py", tmp_path)
    write({block.split()[1]: block for block in blocks}, tmp_path)
    write(dict(re.findall(r"^\| `(conf/.*?)` \| `(.*?)` \|", text, re.M)), tmp_path)
    pipeline, call = tmp_path / "sweeps/stages/pipeline.py", re.search(r"`(plan_variety.*?)`", text)[1]
    added = pipeline.read_text().replace("measures = [", f"measures = [{call}, ")
    pipeline.write_text(f"from sweeps.stages.variety import plan_variety\n{added}")
    overrides = "experiment=none model=synthetic method=tilted edit=cut edit_rate=0.25 estimator=mean epsilon=0.7"
    (found,) = json.loads(subprocess.check_output([sys.executable, "-c", COMPUTE, *overrides.split()], cwd=tmp_path))
    assert found["scored_tokens"] == 32 * (96 - 4)
    assert found["mean/estimate"] == pytest.approx(0.7, abs=0.08)
    assert 0.9 < found["distinct_tokens"] < 1


def test_the_example_of_sweeps_from_python(tmp_path):
    shutil.copy(EXAMPLES / "my_module.py", tmp_path)
    (block,) = page("sweeps.md")[1]
    block = block.replace("model=synthetic", "model=synthetic figures=[] cluster.cpus=1")  # for speed
    output = subprocess.check_output([sys.executable, "-c", block], cwd=tmp_path, text=True, timeout=240)
    rows = re.findall(r"^\d +(0\.\d) +([\d.]+) +([\d.]+)$", output, re.M)
    assert [epsilon for epsilon, _, _ in rows] == ["0.2", "0.8"]
    assert all(abs(float(truth) - float(estimate)) < 0.05 for _, truth, estimate in rows)
