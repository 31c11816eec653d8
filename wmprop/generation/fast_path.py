"""Speeds up transformers' own models through its public hooks: the cache, the attention function and submodules."""

import inspect
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.activations import NewGELUActivation
from transformers.cache_utils import DynamicCache, DynamicLayer
from transformers.pytorch_utils import Conv1D

from wmprop.generation.kernels import cpu_attention, device

# Plain causal attention, and logits that are a linear map of the last state.
ARCHITECTURES = ("gpt2", "opt", "llama", "mistral", "qwen2", "qwen3")


def as_numpy(tensor: Tensor) -> np.ndarray:
    """The same memory; bfloat16 appears as uint16."""
    return (tensor.view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor).numpy()


def _allocate(like: Tensor, room: int) -> Tensor:
    shape = torch.Size((*like.shape[:-2], room, like.shape[-1]))
    if like.device.type != "cpu":
        return like.new_empty(shape)
    # NumPy asks the system for huge pages, which torch does not.
    memory = np.empty(shape.numel() * like.itemsize + 64, np.uint8)
    aligned = memory[-memory.ctypes.data % 64 :][: len(memory) - 64]
    return torch.from_numpy(aligned).view(like.dtype).view(shape)


class PreallocatedLayer(DynamicLayer):
    """Allocates once, and unlike a static cache hands attention only the part that is filled."""

    def __init__(self, room: int) -> None:
        super().__init__()
        self.room = room

    def update(self, keys: Tensor, values: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
        start = self.get_seq_length()
        end = start + keys.shape[-2]
        if start == 0:
            self.lazy_initialization(keys, values)
            self.stores = [_allocate(new, self.room) for new in (keys, values)]
        self.stores[0][..., start:end, :] = keys
        self.stores[1][..., start:end, :] = values
        self.keys, self.values = self.stores[0][..., :end, :], self.stores[1][..., :end, :]
        return self.keys, self.values

    def add_column(self) -> int:
        """Its index in the `stores`, for the caller to fill."""
        column = self.keys.shape[-2]
        self.keys, self.values = (store.narrow(-2, 0, column + 1) for store in self.stores)
        return column

    def shrink(self, rows: int, moves: Tensor) -> None:
        """Keeps the first `rows` rows, after copying the rows moves[1] to the places moves[0]. No other is touched."""
        if not self.is_initialized:  # a layer that reads another's cache
            return
        places, origins = moves.to(self.keys.device)
        for filled in (self.keys, self.values) if len(places) else ():
            filled.index_copy_(0, places, filled.index_select(0, origins))
        self.stores = [store[:rows] for store in self.stores]
        self.keys, self.values = self.keys[:rows], self.values[:rows]


def cache_argument(model: Any, room: int) -> dict[str, Any]:
    """The keyword that gives the model a cache. Sliding and recurrent layers keep their own, of bounded size."""
    parameters = inspect.signature(model.forward).parameters
    name = next((name for name in ("cache", "past_key_values", "cache_params") if name in parameters), None)
    if name is None:
        return {}
    cache = DynamicCache(config=model.config)
    cache.layers = [PreallocatedLayer(room) if type(layer) is DynamicLayer else layer for layer in cache.layers]
    return {name: cache}


def _whole_store(filled: Tensor) -> Tensor:
    batch, heads, _, size = filled.shape
    return filled.as_strided((batch, heads, filled.stride(1) // size, size), filled.stride())


def _cpu_kernel(query: Tensor, key: Tensor, value: Tensor, spans: Tensor | None, scaling: float) -> Tensor:
    queries, stores = as_numpy(query[:, :, 0].contiguous()), (as_numpy(_whole_store(one)) for one in (key, value))
    firsts = np.zeros(len(query), np.int64) if spans is None else spans[:, 0].contiguous().numpy()
    mixed = cpu_attention.attend(queries, *stores, firsts, key.shape[2], scaling)
    return torch.from_numpy(mixed[:, None]).view(query.dtype)


def _triton_kernel(*arguments: Any) -> Tensor:
    from wmprop.generation.kernels.triton_attention import attend

    return attend(*arguments)


def _is_step(queries: int, positions: int) -> bool:
    return queries == 1 < positions


def _spans(mask: Tensor) -> Tensor:
    """(batch, 2), from (batch, columns) with one run of ones in each row."""
    starts = mask.byte().argmax(-1)
    return torch.stack([starts, starts + mask.sum(-1)], 1)


def _mask(*, q_length: int, kv_length: int, attention_mask: Tensor | None = None, **kwargs: Any) -> Tensor | None:
    """For a step, only where each row starts and ends: found once for all layers, and with no wait for a GPU."""
    if _is_step(q_length, kv_length):
        return None if attention_mask is None else _spans(attention_mask)
    if attention_mask is not None:
        kwargs["allow_is_causal_skip"] = False  # only padded prompts come with a mask, so there is no need to look
    return AttentionMaskInterface()["sdpa"](
        q_length=q_length, kv_length=kv_length, attention_mask=attention_mask, **kwargs
    )


def _attention(
    kernel: Any,
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    scaling: float,
    **kwargs: Any,
) -> tuple[Tensor, None]:
    if _is_step(query.shape[2], key.shape[2]):
        return kernel(query, key, value, mask, scaling), None
    return AttentionInterface()["sdpa"](module, query, key, value, mask, scaling=scaling, **kwargs)


for _name, _kernel in {"cpu": _cpu_kernel, "torch": device.attend, "triton": _triton_kernel}.items():
    AttentionInterface.register(f"wmprop_{_name}", partial(_attention, _kernel))
    AttentionMaskInterface.register(f"wmprop_{_name}", _mask)


class PackedLinear(nn.Module):
    """A linear layer whose weight oneDNN has laid out once, rather than on every call."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), 128)
        self.offset = bias
        self.activation: tuple[str, list[float], str] = ("none", [], "")

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(inputs.contiguous(), self.packed, self.offset, *self.activation)


def fits(model: Any) -> bool:
    return model.config.model_type in ARCHITECTURES and not getattr(model.config, "sliding_window", None)


def _can_pack(model: Any) -> bool:
    if model.device.type != "cpu" or not torch.backends.mkldnn.is_available():  # torch for macOS has no oneDNN
        return False
    x86 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    return x86 and (model.dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported())


def accelerate(model: Any, kernels: str) -> None:
    model.set_attn_implementation(f"wmprop_{kernels}")
    model.config.pad_token_id = None  # or GPT-2 looks for it in each step's input, which waits for a GPU
    packs = _can_pack(model)
    for parent in list(model.modules()):
        for name, child in list(parent.named_children()):
            if packs and isinstance(child, nn.Linear | Conv1D):
                weight = child.weight.T if isinstance(child, Conv1D) else child.weight
                setattr(parent, name, PackedLinear(weight, child.bias))
        if isinstance(getattr(parent, "act", None), NewGELUActivation):  # GPT-2's, which takes eight passes
            parent.act = nn.Identity() if packs else nn.GELU(approximate="tanh")
            if packs:
                parent.c_fc.activation = ("gelu", [], "tanh")
