"""Attention of one query over the key-value cache, on a GPU. Reading that cache is most of a step's time.

It is tested in Triton's interpreter and compiled for sm_80 and sm_90, but has not run on a GPU.
"""

# mypy: allow-untyped-defs, allow-incomplete-defs

import triton
import triton.language as tl
from torch import Tensor

from wmprop.generation.kernels.triton_kernels import launch

# A program reads 64 positions of a usual head at a time, one tile ahead. Chosen so that many programs share a
# multiprocessor, and not tuned on a GPU.
TILE_BYTES, WARPS, STAGES = 8192, 2, 2
LEAST_SIDE = 16  # of a matrix product in Triton


@triton.jit(do_not_specialize=["filled", "room"])
def _attend(
    queries,
    keys,
    values,
    spans,
    result,
    filled,
    room,
    scale,
    GROUP: tl.constexpr,
    SIZE: tl.constexpr,
    PADDED_GROUP: tl.constexpr,
    PADDED_SIZE: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """A program takes all the heads that share keys, as the rows of one product, so the cache is read once."""
    row = tl.program_id(1).to(tl.int64)
    shared = row * tl.num_programs(0) + tl.program_id(0)
    heads, dims = tl.arange(0, PADDED_GROUP)[:, None], tl.arange(0, PADDED_SIZE)[None, :]
    own, real = (shared * GROUP + heads) * SIZE + dims, (heads < GROUP) & (dims < SIZE)
    query = tl.load(queries + own, real, 0.0)
    keys, values = keys + shared * room * SIZE, values + shared * room * SIZE
    start = 0 if spans is None else tl.load(spans + 2 * row).to(tl.int32)
    end = filled if spans is None else tl.load(spans + 2 * row + 1).to(tl.int32)
    top, total = tl.full([PADDED_GROUP], -1e30, tl.float32), tl.zeros([PADDED_GROUP], tl.float32)
    mixed = tl.zeros([PADDED_GROUP, PADDED_SIZE], tl.float32)
    for first in range(start, end, BLOCK):
        positions = first + tl.arange(0, BLOCK)
        places, inside = positions[:, None] * SIZE + dims, (positions < end)[:, None] & (dims < SIZE)
        key, value = tl.load(keys + places, inside, 0.0), tl.load(values + places, inside, 0.0)
        scores = tl.dot(query, tl.trans(key), input_precision="ieee") * scale
        scores = tl.where((positions < end)[None, :], scores, float("-inf"))
        new_top = tl.maximum(top, tl.max(scores, 1))
        weights, fade = tl.exp(scores - new_top[:, None]), tl.exp(top - new_top)
        mixed = tl.dot(weights.to(value.dtype), value, mixed * fade[:, None], input_precision="ieee")
        top, total = new_top, total * fade + tl.sum(weights, 1)
    tl.store(result + own, (mixed / total[:, None]).to(result.dtype.element_ty), real)


def attend(query: Tensor, keys: Tensor, values: Tensor, spans: Tensor | None, scale: float) -> Tensor:
    """As `device.attend`. Keys and values are the start of a contiguous store."""
    (batch, heads, _, size), (_, shared, filled, _) = query.shape, keys.shape
    result, group = query.new_empty((batch, 1, heads, size)), heads // shared
    padded_group, padded_size = (max(triton.next_power_of_2(side), LEAST_SIDE) for side in (group, size))
    block = max(TILE_BYTES // (padded_size * query.itemsize), LEAST_SIDE)
    arguments = query.contiguous(), keys, values, spans, result, filled, keys.stride(1) // size, float(scale)
    sizes = group, size, padded_group, padded_size, block
    launch(_attend, (shared, batch), *arguments, *sizes, num_warps=WARPS, num_stages=STAGES)
    return result
