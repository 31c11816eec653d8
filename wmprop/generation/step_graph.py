"""A model's step on a GPU, recorded once as a CUDA graph. Python takes longer to launch its kernels than they run.

It is tested with a recording on the CPU, but has not run on a GPU.
"""

from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers.cache_utils import Cache, DynamicLayer

from wmprop.generation.kernels import choice
from wmprop.generation.kernels.device import send

# Up to about this many rows, a step's products take the time of reading the weights, so idle rows cost nothing.
FREE_ROWS = 128


def can_record(model: Any) -> bool:
    """Not if it is spread over devices, is quantized, or waits for the GPU to choose its rotary frequencies."""
    rotary = (getattr(model.config, "rope_parameters", None) or {}).get("rope_type", "")
    plain = all(type(weight) is torch.nn.Parameter and weight.device == model.device for weight in model.parameters())
    return model.device.type == "cuda" and plain and "dynamic" not in rotary and rotary != "longrope"


def fault_of_recording(source: Any) -> str | None:
    """A few steps, taken both ways. A model's code may do something that no recording can hold."""
    found = []
    try:
        for records in (False, True):
            source.records_steps = records
            batch = source.start([np.arange(2), np.arange(3)], None, 4)
            for token in range(3):
                batch.logits()
                batch.append(np.full(2, token))
            found.append(batch.logits().float().log_softmax(-1))
        return None if torch.dist(*found) <= 0.1 * (found[0] - found[0].mean()).norm() else "they give other logits"
    except Exception as error:
        return choice.in_brief(error)


class _ColumnLayer(DynamicLayer):
    """A layer's whole cache, whose shape never changes. Only the GPU knows which column is new."""

    def __init__(self, stores: list[Tensor], column: Tensor) -> None:
        super().__init__()
        self.stores, self.column = stores, column

    def get_seq_length(self) -> int:
        return self.stores[0].shape[-2] - 1

    def update(self, keys: Tensor, values: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
        return self.stores[0].index_copy_(2, self.column, keys), self.stores[1].index_copy_(2, self.column, values)


class StepGraph:
    """It reads and writes the memory of the given cache. Rows that have left that cache since then run idle."""

    @torch.inference_mode()
    def __init__(self, source: Any, argument: dict[str, Any]) -> None:
        ((name, cached),) = argument.items()
        self.rows, _, room, _ = cached.layers[0].stores[0].shape
        self.source, self.columns = source, torch.arange(room, device=source.device)
        self.inputs = torch.zeros((3, self.rows, 1), dtype=torch.int64, device=source.device)
        """Each row's token, its first column, and the new column."""
        self.argument = {name: Cache([_ColumnLayer(layer.stores, self.inputs[2, 0]) for layer in cached.layers])}
        self.graph: torch.cuda.CUDAGraph | None = None

    def suits(self, rows: int) -> bool:
        return self.rows <= FREE_ROWS or rows > self.rows // 2

    @torch.inference_mode()
    def step(self, tokens: np.ndarray, starts: np.ndarray, column: int) -> Tensor:
        """(rows, logits), which the next step overwrites."""
        inputs = np.full(self.inputs.shape, column)
        inputs[0], inputs[0, : len(tokens), 0], inputs[1, : len(tokens), 0] = 0, tokens, starts
        self.inputs.copy_(send(inputs, self.source.device))
        with torch.cuda.device_of(self.inputs):
            self.graph = self.graph or self._record()
            self.graph.replay()
        return self.logits[: len(tokens)]

    def forward(self) -> Tensor:
        tokens, starts, column = self.inputs
        mask = (self.columns >= starts) & (self.columns <= column)
        inputs = {"input_ids": tokens, "attention_mask": mask, "position_ids": column - starts}
        return self.source.forward(1, use_cache=True, **self.argument, **inputs)[:, 0]

    def _record(self) -> torch.cuda.CUDAGraph:
        graph, stream = torch.cuda.CUDAGraph(), _recording_stream(self.source.device)
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            self.forward()  # what is set up on first use cannot be while recording
            with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                self.logits = self.forward()
        return graph


@cache
def _recording_stream(device: torch.device) -> torch.cuda.Stream:
    """Always the same, because cuBLAS keeps a workspace for each stream that it has seen."""
    return torch.cuda.Stream(device)
