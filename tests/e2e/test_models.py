"""Several gated models that need each other's results, on a private Ray with a GPU that torch cannot use."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
import servers
import torch
from helpers import ROOT, runs, stored, sweep, write
from servers import HUB_TOKEN
from tiny_models import save_chat_model

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="the GPU must be a declared one")

# A worker notes each model that it loads, with its device and the number of earlier ones that are still in memory.
SPY = """
import os, sys, weakref
if "default_worker" in str(sys.orig_argv):
    from sweeps.config.models import PretrainedModel
    load, loaded = PretrainedModel.load, weakref.WeakSet()
    def noting(self, *arguments):
        with open("loads.txt", "a") as file:
            print(os.getpid(), self.name, arguments[0], len(loaded), file=file)
        loaded.add(source := load(self, *arguments))
        source.notice = f"A word from {self.name}"
        return source
    PretrainedModel.load = noting
"""
ARGUMENTS = ["-m", "experiment=none", "documents=4", "length=24", "figures=[]", "negatives=0", "cluster.cpus=2"]
ARGUMENTS += ["model.name=owner/writer", "judge=owner/judge", "epsilon=0.2,0.8", "estimator=opt"]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder, models, port = tmp_path_factory.mktemp("sweep"), tmp_path_factory.mktemp("hub"), servers.free_port()
    save_chat_model(models / "writer")
    save_chat_model(models / "judge", "gpt2")
    write({"sitecustomize.py": SPY}, models)
    logs = tempfile.mkdtemp(prefix="ray")
    env = servers.hub_settings(port, folder / "hub") | {"HF_TOKEN": HUB_TOKEN, "RAY_TMPDIR": logs}
    env |= {"RAY_OVERRIDE_RESOURCES": '{"GPU": 1}', "PYTHONPATH": os.pathsep.join(map(str, [models, ROOT]))}
    with servers.hub(models, port):
        yield {"folder": folder, "env": env, "output": sweep(folder, *ARGUMENTS, env=env), "logs": Path(logs)}
    shutil.rmtree(logs)


def loads(finished):
    """Of each actor on the CPU, the models that it loaded and how many it still held then."""
    found = {}
    for pid, name, device, held in map(str.split, (finished["folder"] / "loads.txt").read_text().splitlines()):
        if device == "cpu":
            found.setdefault(pid, []).append((name, int(held)))
    return list(found.values())


def test_a_gpu_that_torch_cannot_use_gives_way_to_every_core(finished):
    assert finished["output"].count("that torch cannot use (") == 1
    assert len(loads(finished)) == 2


def test_it_is_an_error_if_that_gpu_was_asked_for(finished):
    before = stored(finished["folder"])
    output = sweep(finished["folder"], *ARGUMENTS, "seed=1", "cluster.gpus=1", env=finished["env"], code=1)
    assert "cluster.gpus=1, but Ray counts a GPU on" in output
    assert stored(finished["folder"]) == before


def test_actors_swap_models_in_turn_and_never_hold_two(finished):
    both = [("owner/writer", 0), ("owner/judge", 0)]
    assert both in loads(finished)
    assert all(one in (both, both[:1]) for one in loads(finished))
    assert [run.data.metrics["perplexity"] > 1 for run in runs(finished["folder"])[1]] == [True, True]


def test_what_a_model_has_to_say_is_shown_once(finished):
    assert [finished["output"].count(f"A word from owner/{name}") for name in ("writer", "judge")] == [1, 1]


def test_the_hub_token_is_written_nowhere(finished):
    files = [path for root in (finished["folder"], finished["logs"]) for path in root.rglob("*") if path.is_file()]
    assert any(path.name == "raylet.out" for path in files)
    assert [path for path in files if HUB_TOKEN.encode() in path.read_bytes()] == []
    assert HUB_TOKEN not in finished["output"]
