"""Attention of one query over the key-value cache, on a GPU. Reading that cache is most of a step's time.

It is tested in Triton's interpreter and compiled for sm_80 and sm_90, but has not run on a GPU.
"""

# mypy: allow-untyped-defs, allow-incomplete-defs

import triton
import triton.language as tl
from torch import Tensor

from wmprop.generation.kernels.triton_kernels import launch

# Numbers of the keys that a program reads at a time: two 16-byte loads in bfloat16 for each of its 128 threads.
TILE = 2048


@triton.jit(do_not_specialize=["end", "room"])
def _attend(
    queries,
    keys,
    values,
    starts,
    result,
    end,
    room,
    scale,
    GROUP: tl.constexpr,
    SIZE: tl.constexpr,
    PADDED: tl.constexpr,
    BLOCK: tl.constexpr,
):
    # Heads that share keys are launched side by side, so that only the first reads them from main memory.
    row = tl.program_id(1).to(tl.int64)
    head, dims = row * tl.num_programs(0) + tl.program_id(0), tl.arange(0, PADDED)[None, :]
    query = tl.load(queries + head * SIZE + dims, dims < SIZE, 0.0).to(tl.float32) * scale
    keys, values = keys + head // GROUP * room * SIZE, values + head // GROUP * room * SIZE
    start = 0 if starts is None else tl.load(starts + row).to(tl.int32)
    # Each of the BLOCK lanes keeps a running softmax of its own, so that no warp waits for another within the loop.
    top, total = tl.full([BLOCK], -1e30, tl.float32), tl.zeros([BLOCK], tl.float32)
    mixed = tl.zeros([BLOCK, PADDED], tl.float32)
    for first in range(start, end, BLOCK):
        positions = first + tl.arange(0, BLOCK)
        places, inside = positions[:, None] * SIZE + dims, (positions < end)[:, None] & (dims < SIZE)
        key, value = tl.load(keys + places, inside, 0.0), tl.load(values + places, inside, 0.0)
        scores = tl.where(positions < end, tl.sum(key.to(tl.float32) * query, 1), float("-inf"))
        new_top = tl.maximum(top, scores)
        weights, fade = tl.exp(scores - new_top), tl.exp(top - new_top)
        mixed = mixed * fade[:, None] + weights[:, None] * value.to(tl.float32)
        top, total = new_top, total * fade + weights
    shares = tl.exp(top - tl.max(top, 0))
    answer = tl.sum(mixed * shares[:, None], 0, keep_dims=True) / tl.sum(total * shares, 0)
    tl.store(result + head * SIZE + dims, answer.to(result.dtype.element_ty), dims < SIZE)


def attend(query: Tensor, keys: Tensor, values: Tensor, starts: Tensor | None, scale: float) -> Tensor:
    """As `device.attend`. Keys and values are the filled part of a contiguous store."""
    (batch, heads, _, size), (_, shared, end, _) = query.shape, keys.shape
    result, padded = query.new_empty((batch, 1, heads, size)), triton.next_power_of_2(size)
    arguments = query.contiguous(), keys, values, starts, result, end, keys.stride(1) // size, float(scale)
    launch(_attend, (heads, batch), *arguments, heads // shared, size, padded, max(TILE // padded, 1))
    return result
