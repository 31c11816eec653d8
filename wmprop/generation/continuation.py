"""A batch of documents as a transformers model writes them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from wmprop.generation import fast_path, llama_step
from wmprop.generation.kernels.device import send
from wmprop.generation.source import Continuation
from wmprop.generation.step_graph import StepGraph

# A shorter prefix saves less than its own forward pass costs.
LEAST_SHARED_TOKENS = 8


class CachedContinuation(Continuation):
    """Prompts are padded on the left, so that all documents write the same column."""

    def __init__(self, source: Any, prompts: Sequence[np.ndarray], length: int) -> None:
        self.source = source
        self.cached, self.written = 0, max(map(len, prompts))  # counts of columns
        room, paddings = self.written + length, self.written - np.array([len(prompt) for prompt in prompts])
        self.ids = np.full((len(prompts), room), source.start_token)
        for row, prompt in enumerate(prompts):
            self.ids[row, paddings[row] : self.written] = prompt
        self.paddings, self.padded = paddings, paddings.any()
        positions = send(np.arange(room) - paddings[:, None], source.device)
        self.mask, self.positions = positions >= 0, positions.clamp(min=0)
        self.argument = fast_path.cache_argument(source.model, room)
        self.cache: Any = next(iter(self.argument.values()), None)
        self.fused = source.fast and source.kernels == "cpu" and source.config.model_type in llama_step.ARCHITECTURES
        self.graph: StepGraph | None = None
        if source.fast and len(prompts) > 1 and len(prefix := _shared_prefix(prompts)) >= LEAST_SHARED_TOKENS:
            self._fill_with(prefix)

    @torch.inference_mode()
    def _fill_with(self, prefix: np.ndarray) -> None:
        """Reads what all prompts start with, such as a chat template's system turn, once for all of them."""
        argument = fast_path.cache_argument(self.source.model, len(prefix))
        self.source.forward(1, input_ids=send(prefix[None], self.source.device), use_cache=True, **argument)
        (read,) = argument.values()
        for layer, shared in zip(self.cache.layers, read.layers, strict=True):
            # A padded row has only the prefix's start in these columns, and reads the rest along with its own tokens.
            positions = self.positions[:, : len(prefix)].to(shared.keys.device)
            layer.update(*(states[0, :, positions].transpose(0, 1) for states in (shared.keys, shared.values)))
        self.cached = len(prefix)

    def logits(self) -> Any:
        new, is_step = slice(self.cached, self.written), self.cached and self.written == self.cached + 1
        if is_step and self.source.records_steps:
            return self._recorded_step()
        inputs = {"input_ids": send(self.ids[:, new], self.source.device)}
        if is_step and self.fused:
            tokens, positions = inputs["input_ids"][:, 0], self.positions[:, self.cached]
            return self.source.for_ops(llama_step.step(self.source.model, self.cache, tokens, positions))
        if self.padded:
            inputs |= {"attention_mask": self.mask[:, : self.written], "position_ids": self.positions[:, new]}
        return self.source.for_ops(
            self.source.forward(1, use_cache=bool(self.argument), **self.argument, **inputs)[:, 0]
        )

    def _recorded_step(self) -> torch.Tensor:
        if not (self.graph and self.graph.suits(len(self.ids))):
            self.graph = StepGraph(self.source, self.argument)
        for layer in self.cache.layers:
            layer.add_column()
        return self.graph.step(self.ids[:, self.cached], self.paddings, self.cached)

    def append(self, tokens: np.ndarray) -> None:
        self.ids[:, self.written] = tokens
        self.cached = self.written if self.argument else 0
        self.written += 1

    @torch.inference_mode()
    def keep(self, rows: np.ndarray) -> None:
        index = send(rows, self.source.device)
        self.ids, self.paddings = self.ids[rows], self.paddings[rows]
        self.mask, self.positions = self.mask[index], self.positions[index]
        places = np.flatnonzero(rows != np.arange(len(rows)))
        moves = send(np.stack([places, rows[places]]), self.source.device)
        for layer in self.cache.layers if self.argument else ():
            if isinstance(layer, fast_path.PreallocatedLayer):
                layer.shrink(len(rows), moves)
            else:
                layer.reorder_cache(index)


def _shared_prefix(prompts: Sequence[np.ndarray]) -> np.ndarray:
    """It leaves each prompt a token to read, which gives the first logits."""
    size = min(map(len, prompts)) - 1
    starts = np.array([prompt[:size] for prompt in prompts])
    return starts[0, np.logical_and.accumulate((starts == starts[0]).all(0))]
