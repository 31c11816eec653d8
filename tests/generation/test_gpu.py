"""What can be known of the GPU's path without one."""

import subprocess
import sys
from collections import Counter
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import ROOT
from tiny_models import tiny
from torch.utils._python_dispatch import TorchDispatchMode

import wmprop
from wmprop.generation.kernels import choice, device
from wmprop.generation.language_model import LanguageModel
from wmprop.generation.loop import decode
from wmprop.generation.requests import Request, Sampling
from wmprop.watermark import keyed

triton = pytest.importorskip("triton")
from triton.backends.compiler import GPUTarget  # noqa: E402

from wmprop.generation.kernels import triton_attention, triton_kernels  # noqa: E402

CPU, GPU = torch.device("cpu"), torch.device("cuda")
OPT_1_3B = choice.Shape(50_272, torch.bfloat16, (32, 32, 64))
SMALL = choice.Shape(300, torch.float32, (4, 2, 12))


def launch_with(monkeypatch, launch):
    for module in (triton_kernels, triton_attention):
        monkeypatch.setattr(module, "launch", launch)


def test_the_fused_kernels_match_in_the_interpreter_or_on_the_gpu():
    subprocess.run([sys.executable, ROOT / "tests" / "triton_check.py"], check=True)


@pytest.mark.filterwarnings("ignore:TRITON_DEFAULT_FP_FUSION")
@pytest.mark.parametrize("architecture", [80, 90])
def test_every_kernel_compiles_as_it_is_launched(architecture, monkeypatch):
    compiled, target = {}, GPUTarget("cuda", architecture, 32)
    driver = SimpleNamespace(
        get_current_device=lambda: architecture, get_current_stream=lambda _: 0, get_current_target=lambda: target
    )
    monkeypatch.setattr(type(triton.runtime.driver), "active", driver)

    def compile_only(kernel, grid, *arguments, **options):
        compiled[kernel.__name__] = kernel.warmup(*arguments, grid=grid, **options).asm
        for argument in filter(torch.is_tensor, arguments):
            argument.zero_()  # what the kernel would have written may serve as an index

    launch_with(monkeypatch, compile_only)
    for _, fused, _, arguments, _ in choice._trials(CPU, OPT_1_3B):
        fused(*arguments)
    assert set(compiled) == {"_fill", "_gumbel", "_boost", "_radix_select", "_play", "_rivals", "_attend"}
    assert all(f"sm_{architecture}" in one["ptx"] and one["cubin"] for one in compiled.values())
    assert not any(".f64" in one["ptx"] for one in compiled.values())
    assert "cp.async.cg" in compiled["_attend"]["ptx"]  # it reads the cache ahead, 16 bytes at a time


def test_each_uniform_is_the_float_below_its_multiple_of_the_step():
    """Which is how the kernels find it without float64."""
    steps = np.arange(2**24, dtype=np.uint32)
    above = (steps + 1).astype(np.float32) * np.float32(2**-24)
    assert np.array_equal(above.view(np.int32) - 1, keyed.to_uniform.py_func(steps << 8).view(np.int32))


def test_a_kernel_is_launched_on_the_device_of_its_tensors(monkeypatch):
    current, seen, tensor = [], [], torch.zeros(1)

    @contextmanager
    def device_of(tensor):
        current.append(tensor)
        yield
        current.pop()

    monkeypatch.setattr(torch.cuda, "device_of", device_of)
    triton_kernels.launch({(1,): lambda *_: seen.extend(current)}, (1,), tensor)
    assert [id(one) for one in seen] == [id(tensor)]


@pytest.fixture
def mirrored(monkeypatch):
    """A GPU on which the fused kernels do exactly what torch does."""
    send = device.send
    monkeypatch.setattr(device, "send", lambda array, _: send(array, CPU))
    monkeypatch.setattr(triton_attention, "attend", device.attend)
    for name in ("uniforms", "boost", "rivals", "gumbel_argmax", "quantile", "tournament", "prepare"):
        monkeypatch.setattr(triton_kernels, name, getattr(device, name))
    monkeypatch.setattr(choice, "fault_of_triton", choice.fault_of_triton.__wrapped__)


def test_a_gpu_gets_the_fused_kernels_by_default(mirrored):
    assert choice.choose("auto", GPU, SMALL) == ("triton", None)


def _fail(*_):
    raise RuntimeError("Failed to find C compiler")


@pytest.mark.parametrize(
    ("module", "name", "broken", "message"),
    [
        (triton_kernels, "uniforms", _fail, "RuntimeError: Failed to find C compiler"),
        (triton_kernels, "tournament", lambda logits, *_: logits.argmax(-1), "tournament differs"),
        (triton_attention, "attend", lambda *given: device.attend(*given[:3], None, given[4]), "attention differs"),
    ],
)
def test_kernels_that_fail_their_check_give_way_with_a_message(
    mirrored, monkeypatch, caplog, module, name, broken, message
):
    monkeypatch.setattr(module, name, broken)
    monkeypatch.setattr(choice, "choose", lambda name, _, shape, choose=choice.choose: choose(name, GPU, shape))
    source = LanguageModel(tiny("llama"))
    assert source.ops is device
    assert message in source.notice in caplog.text
    with pytest.raises(wmprop.InputError, match=message):
        LanguageModel(tiny("llama"), kernels="triton")


class Operations(TorchDispatchMode):
    """Counts those that give a GPU work."""

    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        idle = operation.is_view or "empty" in str(operation) or "lift_fresh" in str(operation)
        self.counts["torch"] += not idle
        return operation(*arguments, **options or {})


@pytest.mark.parametrize(
    ("kind", "method", "top_p", "most"),
    [
        ("opt", "gumbel", 1, 8),
        ("llama", "gumbel", 0.9, 16),
        ("gpt2", "inverse", 1, 9),
        ("qwen3", "synthid", 1, 10),
        ("opt", "greenred", 1, 10),
    ],
)
def test_a_step_waits_once_and_samples_in_few_operations(kind, method, top_p, most, monkeypatch):
    """A tensor on the meta device has no values, so any other wait for one raises an error."""
    counter, launches, sampling = Operations(), Counter(), []
    monkeypatch.setattr(choice, "fault_of_triton", lambda *_: None)
    source = LanguageModel(tiny(kind), dtype="bfloat16", device="meta", kernels="triton")
    watermark = wmprop.Watermark.create(method, key=1, context_width=1)
    for name in ("pivots", "score"):
        monkeypatch.setattr(type(watermark.scheme), name, _fail)

    def launch(kernel, grid, *arguments, **_):
        assert all(argument.is_meta for argument in filter(torch.is_tensor, arguments))
        launches[kernel.__name__] += 1
        counter.counts["triton"] += 1

    def to_host(parts):
        sampling.append(counter.counts.total())
        return np.array(
            [20 + len(sampling)] * (sum(map(len, parts)) - 1) + [2 if len(sampling) == 3 else 9 + len(sampling)]
        )

    launch_with(monkeypatch, launch)
    monkeypatch.setattr(triton_kernels, "to_host", to_host)
    source.model.register_forward_hook(lambda *_: counter.counts.clear())
    prompts = [np.arange(30, 42 + extra) for extra in range(4)]
    with counter:
        decoded = decode(source, [Request(one, 0, Sampling(top_p=top_p), watermark, 1, ()) for one in prompts], 6)
    assert sorted(map(len, decoded.documents)) == [2, 6, 6, 6]
    assert len(sampling) == 6
    assert max(sampling) <= most
    assert launches["_attend"] == 5 * source.config.num_hidden_layers
