"""Validation of settings, and the error that bad input raises."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any


class InputError(ValueError):
    """Input that the user can correct. Commands print the message without a traceback."""


def number(name: str, value: Any, low: float, high: float = math.inf, *, exclusive: bool = False) -> float:
    if isinstance(value, Real) and not isinstance(value, bool):
        given = float(value)
        if math.isfinite(given) and (low < given < high if exclusive else low <= given <= high):
            return given
    if high == math.inf:
        limits = f"above {low}" if exclusive else f"of at least {low}"
    else:
        limits = f"in ({low}, {high})" if exclusive else f"in [{low}, {high}]"
    raise InputError(f"{name} must be a number {limits}, not {value!r}")


def integer(name: str, value: Any, low: int, high: int = 2**63 - 1) -> int:
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if whole and not isinstance(value, bool) and low <= int(value) <= high:
        return int(value)
    limits = f"of at least {low}" if high == 2**63 - 1 else f"from {low} to {high:,}"
    raise InputError(f"{name} must be a whole number {limits}, not {value!r}")


def choice(name: str, value: Any, options: Collection[Any]) -> Any:
    if value not in list(options):
        raise InputError(f"unknown {name} {value!r}; choose from {', '.join(map(str, options))}")
    return value
