from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from tiny_models import tiny
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import wmprop
from wmprop.generation import fast_path, step_graph
from wmprop.generation.kernels import choice, device
from wmprop.generation.step_graph import StepGraph, can_record


class Recording(TorchDispatchMode):
    """As a CUDA graph, it repeats the same operations on the same memory without Python, and gives Python no value."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        call = partial(operation, *arguments, **options or {})
        if isinstance(result := call(), int | float):
            raise RuntimeError("operation not permitted when stream is capturing")
        self.calls.append((call, result))
        return result

    def replay(self):
        for call, result in self.calls:
            for old, new in zip(tree_leaves(result), tree_leaves(call()), strict=True):
                if old.data_ptr() != new.data_ptr():
                    old.copy_(new)


def record_on_cpu(graph):
    with Recording() as recording:
        graph.logits = graph.forward()
    return recording


@pytest.fixture(autouse=True)
def recording(monkeypatch):
    """Without a GPU, a `Recording` takes the place of the graph, and torch's attention that of the fused one."""
    if not torch.cuda.is_available():
        monkeypatch.setattr(choice, "fault_of_triton", lambda *_: None)
        monkeypatch.setattr(step_graph, "can_record", lambda _: True)
        monkeypatch.setattr(StepGraph, "_record", record_on_cpu)
        monkeypatch.setattr(pytest.importorskip("wmprop.generation.kernels.triton_attention"), "attend", device.attend)
        # Unlike the fused kernel, that also reads what it masks.
        monkeypatch.setattr(fast_path, "_allocate", lambda *given, empty=fast_path._allocate: empty(*given).zero_())


def load(model):
    return wmprop.load_model(model, device="auto", kernels="triton")


@pytest.mark.parametrize("kind", ["gpt2", "opt", "llama", "qwen2", "qwen3"])
def test_recorded_steps_give_the_plain_logits_while_documents_end(kind, monkeypatch):
    source, recorded, record = load(model := tiny(kind)), [], StepGraph._record
    monkeypatch.setattr(step_graph, "FREE_ROWS", 2)
    monkeypatch.setattr(StepGraph, "_record", lambda graph: recorded.append(graph.rows) or record(graph))
    rng = np.random.default_rng(0)
    texts = [[*range(30, 40), *rng.integers(3, 300, 1 + 3 * row)] for row in range(8)]
    batch = source.start([np.array(text) for text in texts], None, 8)
    while texts:
        for text, logits in zip(texts, batch.logits().cpu(), strict=True):
            assert torch.allclose(logits, model(torch.tensor([text])).logits[0, -1], atol=2e-4)
        batch.append(tokens := rng.integers(3, 300, len(texts)))
        batch.keep(kept := rng.permutation(len(texts))[1:])
        texts = [[*texts[row], tokens[row]] for row in kept]
    assert recorded == [7, 3, 1]


def waiting(graph, forward=StepGraph.forward):
    return forward(graph) + graph.inputs[0, 0].item() * 0


@pytest.mark.parametrize(
    ("forward", "message"), [(waiting, "Error"), (lambda graph, right=StepGraph.forward: -right(graph), "other logits")]
)
def test_a_recording_that_fails_its_check_gives_way_with_a_message(forward, message, monkeypatch, caplog):
    monkeypatch.setattr(StepGraph, "forward", forward)
    source = load(model := tiny("llama"))
    assert message in source.notice in caplog.text
    batch = source.start([np.arange(5)], None, 2)
    batch.logits()
    batch.append(np.array([5]))
    assert torch.allclose(batch.logits().cpu(), model(torch.arange(6)[None]).logits[:, -1], atol=2e-4)
    assert torch.rand(1, device=source.device) < 1  # a recording that broke off must not lock torch's generator


def test_a_model_whose_frequencies_depend_on_the_length_is_not_recorded():
    def on_gpu(rope_type):
        config = SimpleNamespace(rope_parameters={"rope_type": rope_type})
        return SimpleNamespace(config=config, device=torch.device("cuda"), parameters=list)

    kinds = ("default", "llama3", "dynamic", "longrope")
    assert [can_record(on_gpu(kind)) for kind in kinds] == [True, True, False, False]
