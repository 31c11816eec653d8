"""Fused GPU kernels for the two largest costs. The other functions are those of `device`.

They are tested in Triton's interpreter but have not run on a GPU, so they are used only with `kernels="triton"`.
"""

# Triton gives annotations a meaning of its own, so its kernels have none.
# mypy: allow-untyped-defs, allow-incomplete-defs

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from wmprop.generation.kernels.device import (
    CHUNK_LOGITS,
    beside,
    boost,
    prepare,
    quantile,
    rivals,
    to_host,
    tournament,
    uniforms,
)

__all__ = [
    "CHUNK_LOGITS",
    "attend",
    "boost",
    "gumbel_argmax",
    "prepare",
    "quantile",
    "rivals",
    "to_host",
    "tournament",
    "uniforms",
]

TOKENS, POSITIONS = 4096, 64


@triton.jit
def _gumbel(logits, states, scores, winners, size, BLOCK: tl.constexpr):
    row, part = tl.program_id(0).to(tl.int64), tl.program_id(1)
    quads = part * (BLOCK // 4) + tl.arange(0, BLOCK // 4)
    state, zero = states + 5 * row, tl.zeros([BLOCK // 4], tl.uint32)
    w0, w1, w2, w3 = tl.philox_impl(
        quads.to(tl.uint32),
        zero + tl.load(state).to(tl.uint32),
        zero + tl.load(state + 1).to(tl.uint32),
        zero + tl.load(state + 2).to(tl.uint32),
        tl.load(state + 3).to(tl.uint32),
        tl.load(state + 4).to(tl.uint32),
    )
    words = tl.interleave(tl.interleave(w0, w2), tl.interleave(w1, w3))
    u = (((words >> 8) + 1).to(tl.float64) / tl.full([BLOCK], 2**24 + 1, tl.float64)).to(tl.float32)
    # A GPU's fast logarithm is too coarse next to 1, which is where the winners are.
    gap = 1 - u
    exponential = tl.where(gap < 0.01, gap * (1 + gap * (0.5 + gap / 3)), -tl.log(u))
    tokens = part * BLOCK + tl.arange(0, BLOCK)
    score = tl.load(logits + row * size + tokens, tokens < size, float("-inf")) - tl.log(exponential)
    tl.store(scores + row * tl.num_programs(1) + part, tl.max(score, 0))
    tl.store(winners + row * tl.num_programs(1) + part, part * BLOCK + tl.argmax(score, 0))


def gumbel_argmax(logits: Tensor, states: np.ndarray) -> Tensor:
    grid = (len(logits), triton.cdiv(logits.shape[1], TOKENS))
    scores, winners = logits.new_empty(grid), logits.new_empty(grid, dtype=torch.int64)
    _gumbel[grid](logits.contiguous(), beside(logits, states), scores, winners, logits.shape[1], TOKENS)
    return winners.gather(1, scores.argmax(1, keepdim=True))[:, 0]


@triton.jit(do_not_specialize=["end"])
def _attend(
    queries, keys, values, starts, result, end, room, group, scale, size, SIZE: tl.constexpr, BLOCK: tl.constexpr
):
    row = tl.program_id(0).to(tl.int64)
    head, dims = row * tl.num_programs(1) + tl.program_id(1), tl.arange(0, SIZE)
    query = tl.load(queries + head * size + dims, dims < size, 0).to(tl.float32) * scale
    start, base = tl.load(starts + row), head // group * room * size
    top, total, mixed = tl.full([], -1e30, tl.float32), tl.zeros([], tl.float32), tl.zeros([SIZE], tl.float32)
    for first in range(0, end, BLOCK):
        positions = first + tl.arange(0, BLOCK)
        visible = (positions >= start) & (positions < end)
        places, inside = base + positions[:, None] * size + dims[None, :], visible[:, None] & (dims < size)[None, :]
        scores = tl.sum(tl.load(keys + places, inside, 0).to(tl.float32) * query[None, :], 1)
        scores = tl.where(visible, scores, float("-inf"))
        new_top = tl.maximum(top, tl.max(scores, 0))
        weights, fade = tl.exp(scores - new_top), tl.exp(top - new_top)
        mixed = mixed * fade + tl.sum(weights[:, None] * tl.load(values + places, inside, 0).to(tl.float32), 0)
        top, total = new_top, total * fade + tl.sum(weights, 0)
    tl.store(result + head * size + dims, mixed / total, dims < size)


def attend(queries: Tensor, keys: Tensor, values: Tensor, starts: Tensor, end: int, scale: float) -> Tensor:
    """As `cpu_attention.attend`."""
    (batch, heads, size), result = queries.shape, torch.empty_like(queries)
    shape = end, keys.shape[2], heads // keys.shape[1]
    _attend[batch, heads](
        queries, keys, values, starts, result, *shape, scale, size, triton.next_power_of_2(size), POSITIONS
    )
    return result
