"""The settings that choose a sweep's figures."""

from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import BeforeValidator

from sweeps.config.schema import as_list
from wmprop.checks import InputError

FigureName = Literal["error", "estimate", "documents", "cdf", "overview", "detection", "roc", "passages", "quality"]
FigureNames = Annotated[list[FigureName], BeforeValidator(as_list)]
DEFAULT_FIGURES: list[FigureName] = [
    "overview",
    "estimate",
    "error",
    "documents",
    "passages",
    "detection",
    "roc",
    "quality",
]
TRUTH = "truth"
"""As the x axis: the true proportion, along epsilon or the rate of edits."""


def is_numeric(values: Iterable[str]) -> bool:
    try:
        return bool([float(value) for value in values])
    except ValueError:
        return False


def check_x_axis(x: str | None, params: Iterable[dict[str, str]]) -> None:
    """`params` are those of each cell."""
    if x in (None, TRUTH):
        return
    values: dict[str, set[str]] = {}
    for cell in params:
        for key, value in cell.items():
            values.setdefault(key, set()).add(value)
    usable = [key for key, found in values.items() if len(found) > 1 and is_numeric(found)]
    if x not in usable:
        raise InputError(
            f"the x axis must be a setting that takes several numbers, and {x!r} is none; "
            f"here it can be {', '.join([*usable, TRUTH])}"
        )
