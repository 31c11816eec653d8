"""SynthID's tournament over one row of logits. Layer i multiplies a weight by its bit i plus the losers' share."""

from typing import Any

import numpy as np
from numba import njit

from wmprop.generation.kernels.floats import FAST, softmax_weights
from wmprop.generation.kernels.selection import bucket_at, masses_of, members_of, select

f32, u32 = np.float32, np.uint32
FIELD, LAST_FIELD = 10, 12  # bits of a word: two fields, and its top
# With fewer tokens, the tables of a field's patterns cost more than they save.
LEAST_TOKENS_FOR_FIELDS = 4096
# The two ways round differently. In 43,000 draws from distilgpt2, they disagreed only within 1.8e-6 of a token's edge.
CLOSE = 5e-6


@njit(cache=True, nogil=True)
def play(logits: np.ndarray, words: np.ndarray, depth: int, share: float) -> int:
    """The token at which the final weights, in the order of their words, pass that share of their sum."""
    weights = softmax_weights(logits)[0]
    if len(words) >= LEAST_TOKENS_FOR_FIELDS:
        token, margin = by_fields(weights, words, depth, share)
        if margin > CLOSE:
            return token
    return by_layers(weights, words, depth, share)


@njit(cache=True, nogil=True, fastmath=FAST)
def _reweigh(weights: np.ndarray, words: np.ndarray, bit: Any, next_bit: Any, base: Any, bonus: Any) -> tuple[Any, Any]:
    """Applies one layer and, in the same pass, weighs the next: all tokens, and those that lose it."""
    total, losing = f32(0), f32(0)
    for token in range(len(weights)):
        weight = weights[token] * (base + bonus * f32(np.int32(np.uint32(words[token] & bit) != 0)))
        weight *= f32(np.int32(weight > f32(1e-25)))  # subnormal numbers are slow
        weights[token] = weight
        total += weight
        losing += weight * f32(np.int32(np.uint32(words[token] & next_bit) == 0))
    return total, losing


@njit(cache=True, nogil=True)
def by_layers(weights: np.ndarray, words: np.ndarray, depth: int, share: float) -> int:
    """The definition: a pass over the vocabulary for each layer. It overwrites `weights`."""
    total, losing = _reweigh(weights, words, np.uint32(0), np.uint32(1), f32(1), f32(0))
    for layer in range(depth):
        bit, next_bit = np.uint32(1 << layer), np.uint32(2 << layer)
        total, losing = _reweigh(weights, words, bit, next_bit, f32(losing / total / total), f32(1 / total))
    return select(words, weights, share * np.float64(total))


@njit(cache=True, nogil=True, fastmath=FAST)
def _factors(masses: np.ndarray, layers: int) -> np.ndarray:
    """By what the layers of the lowest `layers` bits multiply a token's weight, for each pattern of its bits.

    `masses` are the patterns' weights.
    """
    factors, known = np.empty(len(masses), np.float32), 1
    factors[0] = 1
    for layer in range(int(np.log2(len(masses)))):
        losing, winning = f32(0), f32(0)
        for rest in range(len(masses) // 2):
            losing, winning = losing + masses[2 * rest], winning + masses[2 * rest + 1]
        scale, share = f32(1) / (losing + winning), losing / (losing + winning)
        loser, winner = (share * scale, (f32(1) + share) * scale) if layer < layers else (scale, scale)
        folded, losers, winners = np.empty(len(masses) // 2, np.float32), factors[:known], factors[known : 2 * known]
        for rest in range(len(folded)):  # later layers do not see this bit
            folded[rest] = _flushed(masses[2 * rest] * loser + masses[2 * rest + 1] * winner)
        for pattern in range(known):
            winners[pattern] = _flushed(losers[pattern] * winner)
        for pattern in range(known):
            losers[pattern] = _flushed(losers[pattern] * loser)
        masses, known = folded, 2 * known
    return factors


@njit(inline="always")
def _flushed(weight: Any) -> Any:
    """A product of two such numbers is never subnormal, which would be slow."""
    return weight if weight > f32(2e-19) else f32(0)


@njit(inline="always")
def _field(word: Any, index: int) -> Any:
    return u32(word >> u32(index * FIELD)) & u32(2**FIELD - 1)


@njit(cache=True, nogil=True, fastmath=FAST)
def by_fields(weights: np.ndarray, words: np.ndarray, depth: int, share: float) -> tuple[int, float]:
    """The token, and how far `share` lies from its nearer edge.

    A layer treats all tokens with the same bit alike. So the weight of each pattern of a field settles all that
    field's layers, and three passes do.
    """
    first = _factors(masses_of(words, weights, 0, FIELD), depth)
    masses = np.zeros(2**FIELD, np.float32)
    for token in range(len(words)):
        word = words[token]
        masses[_field(word, 1)] += weights[token] * first[_field(word, 0)]
    second = _factors(masses, depth - FIELD)
    masses = np.zeros(2**LAST_FIELD, np.float32)
    for token in range(len(words)):
        word = words[token]
        masses[word >> u32(2 * FIELD)] += weights[token] * first[_field(word, 0)] * second[_field(word, 1)]
    last, total = _factors(masses, depth - 2 * FIELD), 0.0
    for pattern in range(len(masses)):
        masses[pattern] *= last[pattern]
        total += masses[pattern]
    # The last field is the words' top, so its patterns are already in the words' order.
    bucket, level = bucket_at(masses, share * total)
    members = members_of(words, weights, bucket, 2 * FIELD, LAST_FIELD)
    members = members[np.argsort(words[members])]
    finals = np.empty(len(members), np.float32)
    for place, token in enumerate(members):
        finals[place] = weights[token] * first[_field(words[token], 0)] * second[_field(words[token], 1)] * last[bucket]
    place, level = bucket_at(finals, level)
    return (members[place], min(level, finals[place] - level) / total) if len(members) else (0, 0.0)
