"""Imports run one way, and each large dependency stays behind its own modules."""

import graphlib
import subprocess
import sys
from collections import defaultdict

import pytest
from helpers import ROOT

from sweeps.code.syntax import Module

MODULES = {
    (name := ".".join(path.relative_to(ROOT).with_suffix("").parts)): Module(name, path, path.read_bytes())
    for package in ("wmprop", "sweeps")
    for path in (ROOT / package).rglob("*.py")
    if path.parent.name != package or path.stem != "__init__"  # these two only export names
}


def test_no_package_imports_one_that_imports_it():
    imports = defaultdict(set)
    for name, module in MODULES.items():
        own = tuple(name.split(".")[:2])
        imports[own] |= {chain[:2] for chain in module.imported if chain[0] in ("wmprop", "sweeps")} - {own}
    assert ("wmprop", "watermark") in imports["wmprop", "generation"]
    graphlib.TopologicalSorter(imports).prepare()


@pytest.mark.parametrize(
    ("dependency", "homes"),
    [
        ("ray", ("sweeps.execution.cluster.",)),
        ("mlflow", ("sweeps.record.tracking", "sweeps.record.destination")),
        ("hydra", ("sweeps.config.composer", "sweeps.config.own_code")),
        ("omegaconf", ("sweeps.config.composer",)),
        ("sweeps", ("sweeps.",)),
    ],
)
def test_a_dependency_stays_at_home(dependency, homes):
    users = [name for name, module in MODULES.items() if any(chain[0] == dependency for chain in module.imported)]
    assert users
    assert [name for name in users if not name.startswith(homes)] == []


def test_a_worker_without_a_model_loads_no_more_than_it_needs():
    code = "import sys, sweeps.stages.pipeline, sweeps.execution.work; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"hydra", "mlflow", "ray", "torch", "pandas"}.intersection(loaded)
