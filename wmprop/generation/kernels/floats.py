"""Scalar helpers that LLVM can turn into vector instructions, unlike calls into libm."""

from typing import Any

import numpy as np
from numba import njit, types
from numba.extending import overload

f32 = np.float32
# Sums may be reordered, but infinities keep their meaning: -inf marks a token that cannot be drawn.
FAST = {"reassoc", "contract", "arcp", "nsz"}


def widen(value: Any) -> Any:
    """A float32 from itself, or from a bfloat16 held as uint16. For compiled code only."""
    raise NotImplementedError


@overload(widen, inline="always", strict=False)
def _widen(value):  # type: ignore[no-untyped-def]  # Numba compares the signatures, annotations included
    if value == types.uint16:
        return lambda value: np.uint32(np.uint32(value) << np.uint32(16)).view(np.float32)
    return lambda value: value


def narrow(value: Any, like: np.ndarray) -> Any:
    """The reverse of `widen`: a float32 as an element of that array, rounded to the nearest even."""
    raise NotImplementedError


@overload(narrow, strict=False)
def _narrow(value, like):  # type: ignore[no-untyped-def]
    def to_bfloat16(value, like):  # type: ignore[no-untyped-def]
        bits = f32(value).view(np.uint32)
        return np.uint16(np.uint32(bits + np.uint32(0x7FFF) + (np.uint32(bits >> 16) & np.uint32(1))) >> 16)

    return to_bfloat16 if like.dtype == types.uint16 else lambda value, like: f32(value)


@njit(fastmath={"contract"})
def exp(x: Any) -> Any:
    """exp(x) for x <= 0, to a relative error of 4e-6; exactly 0 below -80."""
    scaled = (x if x > f32(-80) else f32(-80)) * f32(1.442695041)
    whole = np.floor(scaled + f32(0.5))
    r = (scaled - whole) * f32(0.693147181)
    series = f32(1 / 24) + r * (f32(1 / 120) + r * f32(1 / 720))
    series = f32(1) + r * (f32(1) + r * (f32(1 / 2) + r * (f32(1 / 6) + r * series)))
    power = np.int32((np.int32(whole) + 127) << 23).view(np.float32)
    return series * power if x > f32(-80) else f32(0)


@njit(cache=True, nogil=True)
def largest(values: np.ndarray) -> Any:
    # The maximum of integers vectorises; flipping the negative floats' bits makes the two orders agree.
    bits, top = values.view(np.int32), np.int32(-(2**31))
    for index in range(len(bits)):
        top = max(top, np.int32(bits[index] ^ ((bits[index] >> 31) & 0x7FFFFFFF)))
    return np.int32(top ^ ((top >> 31) & 0x7FFFFFFF)).view(np.float32)


@njit(cache=True, nogil=True, fastmath=FAST)
def softmax_weights(logits: np.ndarray) -> tuple[np.ndarray, float]:
    """exp(logits - their maximum), and the sum of these."""
    top, weights, total = largest(logits), np.empty(len(logits), np.float32), f32(0)
    for index in range(len(logits)):
        weights[index] = exp(logits[index] - top)
        total += weights[index]
    return weights, float(total)
