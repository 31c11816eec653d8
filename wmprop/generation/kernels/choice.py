"""Which kernels a model gets. The fused ones must first agree with their torch mirror, on the device at hand."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
import torch

from wmprop.checks import InputError, choice
from wmprop.generation.kernels import device
from wmprop.watermark import keyed

MODULES = {"cpu": "cpu", "torch": "device", "triton": "triton_kernels"}
ROWS = 8
# Rounding may turn a close draw, so one row may differ. A wrong kernel gets nearly all of them wrong.
MOST_WRONG_ROWS = 1


@dataclass(frozen=True)
class Shape:
    """Of a model: Triton compiles a kernel anew for other sizes, so the check uses the model's own."""

    vocabulary: int
    dtype: torch.dtype
    heads: tuple[int, int, int] | None
    """Those of queries, those of keys, and their size. None where the model keeps its own attention."""


def choose(kernels: str, place: torch.device, shape: Shape) -> tuple[str, str | None]:
    """The kernels' name and, if they are slower than those that were hoped for, what the user should be told."""
    if choice("kernels", kernels, ["auto", *MODULES]) == "auto" and place.type != "cuda":
        return "cpu" if place.type == "cpu" else "torch", None
    if kernels not in ("auto", "triton"):
        return kernels, None
    if (fault := fault_of_triton(place, shape)) is None:
        return "triton", None
    if kernels == "triton":
        raise InputError(f"kernels=triton cannot be used on {place}: {fault}")
    return "torch", f"The fused GPU kernels cannot be used, so slower torch operations take their place: {fault}"


def module_of(kernels: str) -> ModuleType:
    return import_module(f"wmprop.generation.kernels.{MODULES[kernels]}")


@cache
def fault_of_triton(place: torch.device, shape: Shape) -> str | None:
    try:
        for name, fused, mirror, arguments, tolerance in _trials(place, shape):
            close = torch.isclose(fused(*arguments).float(), mirror(*arguments).float(), rtol=0, atol=tolerance)
            if (~close.reshape(ROWS, -1).all(1)).sum() > (0 if tolerance else MOST_WRONG_ROWS):
                return f"their {name} differs from torch's"
    except Exception as error:  # no Triton, no C compiler, an old GPU or driver: each fails in its own way
        return in_brief(error)
    return None


def in_brief(error: Exception) -> str:
    return f"{type(error).__name__}: {(str(error).strip().splitlines() or [''])[-1]}"


def _trials(place: torch.device, shape: Shape) -> Iterator[tuple[str, Callable, Callable, tuple[Any, ...], float]]:
    """The name of each function, its two forms, their arguments, and how far apart their results may be."""
    from wmprop.generation.kernels import triton_attention, triton_kernels

    rng, rows, size = np.random.default_rng(0), np.arange(ROWS), shape.vocabulary
    logits = device.send(4 * rng.standard_normal((ROWS, size)), place)
    states, noise = (keyed.private_states(rows, 0, purpose) for purpose in (0, 1))
    arguments: tuple[Any, ...]
    for name, arguments, tolerance in (
        ("uniforms", (states,), 1e-12),
        ("boost", (states, 2**31, 2.0), 1e-5),
        ("rivals", (states, rows % size, np.array([0.5, 2.0])), 1e-2),
        ("gumbel_argmax", (states,), 0),
        ("quantile", (states, rng.random(ROWS)), 0),
        ("tournament", (states, 30, noise), 0),
        ("prepare", (rows, np.ones(ROWS), size, rows[:1], 0, 0.8), 0),
    ):
        yield name, getattr(triton_kernels, name), getattr(device, name), (logits, *arguments), tolerance
    if shape.heads:
        heads, shared, size = shape.heads
        query, keys, values = (
            device.send(rng.standard_normal((ROWS, *sizes, size)), place).to(shape.dtype)
            for sizes in ((heads, 1), (shared, 80), (shared, 80))
        )
        for spans in (None, device.send(np.column_stack([8 * rows, 70 - rows]), place)):
            arguments = query, keys[:, :, :70], values[:, :, :70], spans, size**-0.5
            yield "attention", triton_attention.attend, device.attend, arguments, 0.1
