"""The functions of `device`, fused for a GPU. `choice` holds them against those before a model uses them.

They are tested in Triton's interpreter and compiled for sm_80 and sm_90, but have not run on a GPU.
"""

# Triton gives annotations a meaning of its own, so its kernels have none.
# mypy: allow-untyped-defs, allow-incomplete-defs

from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from wmprop.generation.kernels import device
from wmprop.generation.kernels.device import beside
from wmprop.watermark import keyed

CHUNK_LOGITS, to_host = device.CHUNK_LOGITS, device.to_host
# Tokens that a program handles at a time: with one number for each, and with one for each of 16 bit patterns.
TOKENS, SORTED_TOKENS = 2048, 512


def launch(kernel: Any, grid: tuple[int, ...], first: Tensor, *arguments: Any, **options: int) -> None:
    with torch.cuda.device_of(first):  # Triton launches on the current GPU, whichever holds the tensors
        kernel[grid](first, *arguments, **options)


def _each_block(kernel: Any, matrix: Tensor, states: np.ndarray, *arguments: Any) -> None:
    """A program for each block of each row of a contiguous (rows, vocabulary)."""
    rows, size = matrix.shape
    launch(kernel, (rows, triton.cdiv(size, TOKENS)), matrix, beside(matrix, states), *arguments, size, TOKENS)


@triton.jit
def _block_words(states, row, first, BLOCK: tl.constexpr):
    """As `keyed.vocabulary_words`, of BLOCK tokens from `first`."""
    state, zero = states + 5 * row, tl.zeros([BLOCK // 4], tl.uint32)
    w0, w1, w2, w3 = tl.philox_impl(
        (first // 4 + tl.arange(0, BLOCK // 4)).to(tl.uint32),
        zero + tl.load(state).to(tl.uint32),
        zero + tl.load(state + 1).to(tl.uint32),
        zero + tl.load(state + 2).to(tl.uint32),
        tl.load(state + 3).to(tl.uint32),
        tl.load(state + 4).to(tl.uint32),
    )
    return tl.interleave(tl.interleave(w0, w2), tl.interleave(w1, w3))


@triton.jit
def _to_uniform(words):
    # k / (2**24 + 1) always rounds to the float just below k / 2**24, so no float64 is needed, which many GPUs lack.
    above = ((words >> 8) + 1).to(tl.float32) * (1.0 / 16777216.0)
    return (above.to(tl.int32, bitcast=True) - 1).to(tl.float32, bitcast=True)


@triton.jit
def _to_gumbel(words):
    # A GPU's fast logarithm is too coarse next to 1, which is where the winners are.
    u = _to_uniform(words)
    gap = 1 - u
    return -tl.log(tl.where(gap < 0.01, gap * (1 + gap * (0.5 + gap / 3)), -tl.log(u)))


@triton.jit
def _fill(result, states, size, BLOCK: tl.constexpr):
    """With each token's uniform or, if `result` holds integers, with its word."""
    row, first = tl.program_id(0).to(tl.int64), tl.program_id(1) * BLOCK
    tokens, words = first + tl.arange(0, BLOCK), _block_words(states, row, first, BLOCK)
    if result.dtype.element_ty == tl.int32:
        tl.store(result + row * size + tokens, words.to(tl.int32, bitcast=True), tokens < size)
    else:
        tl.store(result + row * size + tokens, _to_uniform(words), tokens < size)


def _keyed(logits: Tensor, states: np.ndarray, dtype: torch.dtype) -> Tensor:
    result = logits.new_empty(logits.shape, dtype=dtype)
    _each_block(_fill, result, states)
    return result


def uniforms(logits: Tensor, states: np.ndarray) -> Tensor:
    return _keyed(logits, states, torch.float32)


@triton.jit
def _gumbel(logits, states, scores, winners, size, BLOCK: tl.constexpr):
    row, first = tl.program_id(0).to(tl.int64), tl.program_id(1) * BLOCK
    tokens, part = first + tl.arange(0, BLOCK), row * tl.num_programs(1) + tl.program_id(1)
    score = tl.load(logits + row * size + tokens, tokens < size, float("-inf"))
    score += _to_gumbel(_block_words(states, row, first, BLOCK))
    tl.store(scores + part, tl.max(score, 0))
    tl.store(winners + part, tl.minimum(first + tl.argmax(score, 0), size - 1))


def gumbel_argmax(logits: Tensor, states: np.ndarray) -> Tensor:
    blocks = len(logits), triton.cdiv(logits.shape[1], TOKENS)
    scores, winners = logits.new_empty(blocks, dtype=torch.float32), logits.new_empty(blocks, dtype=torch.int64)
    _each_block(_gumbel, logits.contiguous(), states, scores, winners)
    return winners.gather(1, scores.argmax(1, keepdim=True))[:, 0]


@triton.jit(do_not_specialize=["lowest_word"])
def _boost(result, states, logits, lowest_word, bonus, size, BLOCK: tl.constexpr):
    row, first = tl.program_id(0).to(tl.int64), tl.program_id(1) * BLOCK
    tokens, green = first + tl.arange(0, BLOCK), _block_words(states, row, first, BLOCK).to(tl.int64) >= lowest_word
    boosted = tl.load(logits + row * size + tokens, tokens < size, 0.0) + tl.where(green, bonus, 0.0)
    tl.store(result + row * size + tokens, boosted, tokens < size)


def boost(logits: Tensor, states: np.ndarray, lowest_word: int, bonus: float) -> Tensor:
    result = logits.new_empty(logits.shape)
    _each_block(_boost, result, states, logits.contiguous(), int(lowest_word), float(bonus))
    return result


@triton.jit
def _by_pattern(keys, shift, values):
    """(16, tokens): `values` where the token's four bits from `shift` on spell the row's number, and else 0."""
    return tl.where(((keys >> shift) & 15)[None, :] == tl.arange(0, 16)[:, None], values, 0.0)


@triton.jit
def _radix_select(keys, weights, levels, chosen, size, BLOCK: tl.constexpr):
    """As `selection.select`, with the level as a share of the total. Each pass settles four bits of the key."""
    row, patterns = tl.program_id(0).to(tl.int64), tl.arange(0, 16)
    keys, weights = keys + row * size, weights + row * size
    level, wanted = tl.load(levels + row), tl.zeros([], tl.int32)
    for done in range(8):
        shift, spread = 28 - 4 * done, tl.zeros([16, BLOCK], tl.float32)
        for first in range(0, size, BLOCK):
            tokens = first + tl.arange(0, BLOCK)
            key, weight = tl.load(keys + tokens, tokens < size, 0), tl.load(weights + tokens, tokens < size, 0.0)
            in_the_running = ((key ^ wanted) >> shift >> 4 == 0) | (done == 0)
            spread += _by_pattern(key, shift, tl.where(in_the_running, weight, 0.0)[None, :])
        masses = tl.sum(spread, 1)
        level *= tl.where(done == 0, tl.sum(masses, 0), 1.0)
        below = tl.sum(tl.where(patterns[None, :] < patterns[:, None], masses[None, :], 0.0), 1)
        # The last pattern with any weight that starts at or below the level. Rounding cannot make it an empty one.
        pattern = tl.max(tl.where((masses > 0) & (below <= level), patterns, 0), 0)
        level -= tl.sum(tl.where(patterns == pattern, below, 0.0), 0)
        wanted |= pattern << shift
    earliest = tl.zeros([BLOCK], tl.int32) + (size - 1)
    for first in range(0, size, BLOCK):
        tokens = first + tl.arange(0, BLOCK)
        key, weight = tl.load(keys + tokens, tokens < size, 0), tl.load(weights + tokens, tokens < size, 0.0)
        earliest = tl.where((key == wanted) & (weight > 0), tl.minimum(earliest, tokens), earliest)
    tl.store(chosen + row, tl.min(earliest, 0))


def _select(keys: Tensor, weights: Tensor, levels: np.ndarray) -> Tensor:
    """`keys` are int32, ordered as if they had no sign."""
    (rows, size), chosen = keys.shape, keys.new_empty(len(keys), dtype=torch.int64)
    arguments = keys.contiguous(), weights.contiguous(), beside(keys, levels), chosen, size, SORTED_TOKENS
    launch(_radix_select, (rows,), *arguments)
    return chosen


def prepare(
    logits: Tensor, rows: np.ndarray, scales: np.ndarray, size: int, banned: np.ndarray, top_k: int, top_p: float
) -> Tensor:
    result = device.prepare(logits, rows, scales, size, banned, top_k, 1.0)
    if top_p < 1:
        gaps = (result.amax(-1, keepdim=True) - result).view(torch.int32)  # non-negative floats sort as their bits do
        last = _select(gaps, result.softmax(-1), np.full(len(rows), top_p))
        result.masked_fill_(result < result.gather(1, last[:, None]), -torch.inf)
    return result


def quantile(logits: Tensor, states: np.ndarray, levels: np.ndarray) -> Tensor:
    return _select(_keyed(logits, states, torch.int32), logits.softmax(-1), levels)


@triton.jit(do_not_specialize=["depth", "passes"])
def _play(even, odd, words, depth, passes, size, BLOCK: tl.constexpr):
    """Weights go from `even` to `odd` and back, so that no thread reads what another is writing.

    A layer treats all tokens with the same bit alike, so the weights of 16 patterns settle four layers. Each pass
    applies the four that the last one has settled.
    """
    row, patterns, factors = tl.program_id(0).to(tl.int64), tl.arange(0, 16), tl.full([16], 1.0, tl.float32)
    source, target, words = even + row * size, odd + row * size, words + row * size
    for done in range(passes):
        spread = tl.zeros([16, BLOCK], tl.float32)
        for first in range(0, size, BLOCK):
            tokens = first + tl.arange(0, BLOCK)
            word, weight = tl.load(words + tokens, tokens < size, 0), tl.load(source + tokens, tokens < size, 0.0)
            weight *= tl.sum(_by_pattern(word, tl.maximum(4 * done - 4, 0), factors[:, None]), 0)
            tl.store(target + tokens, weight, tokens < size)
            spread += _by_pattern(word, tl.minimum(4 * done, 28), weight[None, :])
        masses, factors = tl.sum(spread, 1), tl.full([16], 1.0, tl.float32)
        for bit in tl.static_range(4):
            wins, total = ((patterns >> bit) & 1).to(tl.float32), tl.sum(masses * factors, 0)
            losing = tl.sum(masses * factors * (1 - wins), 0) / total
            factors *= tl.where(4 * done + bit < depth, (wins + losing) / total, 1.0)
        source, target = target, source
        tl.debug_barrier()


def tournament(logits: Tensor, states: np.ndarray, depth: int, noise: np.ndarray) -> Tensor:
    words, passes = _keyed(logits, states, torch.int32), triton.cdiv(depth, 4) + 1
    weights = logits.softmax(-1).contiguous(), logits.new_empty(logits.shape)
    launch(_play, (len(logits),), *weights, words, depth, passes, logits.shape[1], SORTED_TOKENS)
    return _select(words, weights[passes % 2], keyed.uniforms(noise, 0))


@triton.jit
def _rivals(logits, states, own_tokens, scales, result, size, BLOCK: tl.constexpr):
    row, column = tl.program_id(0).to(tl.int64), tl.program_id(1)
    logits, own, scale = logits + row * size, tl.load(own_tokens + row), tl.load(scales + column)
    top, total = tl.full([BLOCK], -1e30, tl.float32), tl.zeros([BLOCK], tl.float32)
    best = tl.full([BLOCK], float("-inf"), tl.float32)
    for first in range(0, size, BLOCK):
        tokens = first + tl.arange(0, BLOCK)
        others = tl.load(logits + tokens, (tokens < size) & (tokens != own), float("-inf")) * scale
        best = tl.maximum(best, others + _to_gumbel(_block_words(states, row, first, BLOCK)))
        new_top = tl.maximum(top, others)
        top, total = new_top, total * tl.exp(top - new_top) + tl.exp(others - new_top)
    highest = tl.max(top, 0)
    log_total = highest + tl.log(tl.sum(total * tl.exp(top - highest), 0))
    pair = result + 2 * (row * tl.num_programs(1) + column)
    tl.store(pair, tl.load(logits + own) * scale - log_total)
    tl.store(pair + 1, tl.max(best, 0) - log_total)


def rivals(logits: Tensor, states: np.ndarray, tokens: np.ndarray, scales: np.ndarray) -> Tensor:
    result = logits.new_empty((len(logits), len(scales), 2))
    sent = (beside(logits, array) for array in (states, tokens, scales))
    launch(_rivals, result.shape[:2], logits.contiguous(), *sent, result, logits.shape[1], TOKENS // 2)
    return result
