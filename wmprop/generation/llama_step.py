"""One step of a Llama-like model on a CPU. There, the forty small torch operations of each layer took a third of it.

It uses the model's own linear layers, and rounds wherever transformers does. Tests hold the two equal.
"""

from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor

from wmprop.generation.fast_path import as_numpy
from wmprop.generation.kernels import cpu_attention
from wmprop.generation.kernels.floats import FAST, narrow, widen

ARCHITECTURES = ("llama", "mistral", "qwen2")


@njit(cache=True, nogil=True, fastmath=FAST)
def _normalise(states: np.ndarray, weight: np.ndarray, epsilon: float, result: np.ndarray) -> None:
    """RMS normalisation of (batch, width)."""
    for row in range(len(states)):
        state, target, squares = states[row], result[row], np.float32(0)
        for index in range(len(state)):
            squares += widen(state[index]) * widen(state[index])
        scale = np.float32(1 / np.sqrt(squares / len(state) + epsilon))
        for index in range(len(state)):
            target[index] = narrow(widen(weight[index]) * widen(narrow(widen(state[index]) * scale, state)), state)


@njit(inline="always")
def _sum_of_products(a: Any, b: Any, c: Any, d: Any, like: np.ndarray) -> Any:
    return narrow(widen(narrow(a * b, like)) + widen(narrow(c * d, like)), like)


@njit(cache=True, nogil=True)
def _rotate(heads: np.ndarray, cos: np.ndarray, sin: np.ndarray, store: np.ndarray, column: int) -> None:
    """Rotary positions, from (batch, heads × size) into a column of (batch, heads, room, size)."""
    batch, count, _, size = store.shape
    half = size // 2
    for row in range(batch):
        cosines, sines = cos[row], sin[row]  # each repeats its first half
        for head in range(count):
            start, target = head * size, store[row, head, column]
            lows, highs, upper = (
                heads[row][start : start + half],
                heads[row][start + half : start + size],
                target[half:],
            )
            for index in range(half):
                low, high, c, s = widen(lows[index]), widen(highs[index]), widen(cosines[index]), widen(sines[index])
                target[index] = _sum_of_products(low, c, -high, s, heads)
                upper[index] = _sum_of_products(high, c, low, s, heads)


def _normalised(states: Tensor, norm: Any) -> Tensor:
    result = torch.empty_like(states)
    _normalise(as_numpy(states), as_numpy(norm.weight), norm.variance_epsilon, as_numpy(result))
    return result


def _attention(module: Any, inputs: Tensor, cached: Any, angles: list[np.ndarray], starts: np.ndarray) -> Tensor:
    batch, size, column = len(inputs), module.head_dim, cached.add_column()
    keys, values = map(as_numpy, cached.stores)
    plain = as_numpy(module.q_proj(inputs))
    queries = np.empty_like(plain).reshape(batch, -1, 1, size)
    _rotate(plain, *angles, queries, 0)
    _rotate(as_numpy(module.k_proj(inputs)), *angles, keys, column)
    values[:, :, column] = as_numpy(module.v_proj(inputs)).reshape(batch, -1, size)
    mixed = cpu_attention.attend(queries[:, :, 0], keys, values, starts, column + 1, module.scaling)
    return module.o_proj(torch.from_numpy(mixed.reshape(batch, -1)).view(inputs.dtype))


@torch.inference_mode()
def step(model: Any, cache: Any, tokens: Tensor, positions: Tensor) -> Tensor:
    """(batch, logits), from each row's next token and its position. The rows are padded on the left."""
    body, starts = model.model, cache.get_seq_length() - positions.numpy()
    states = body.embed_tokens(tokens)
    angles = [as_numpy(one[:, 0].contiguous()) for one in body.rotary_emb(states, positions[:, None])]
    for layer, cached in zip(body.layers, cache.layers, strict=True):
        states += _attention(layer.self_attn, _normalised(states, layer.input_layernorm), cached, angles, starts)
        states += layer.mlp(_normalised(states, layer.post_attention_layernorm))
    return model.lm_head(_normalised(states, body.norm))
