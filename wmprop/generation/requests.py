"""What the decode loop is asked to write."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wmprop import seeds
from wmprop.checks import InputError, integer, number
from wmprop.watermark.schemes.base import Scheme
from wmprop.watermark.scoring import Watermark


@dataclass(frozen=True)
class Sampling:
    """Applied before the watermark, in this order. A `top_k` of 0 keeps every token."""

    temperature: float = 1.0
    top_k: int = 0
    top_p: float = 1.0

    def __post_init__(self) -> None:
        number("temperature", self.temperature, 0.001, 1000)
        integer("top_k", self.top_k, 0)
        number("top_p", self.top_p, 0.001, 1)


@dataclass(frozen=True, eq=False)
class Request:
    """One document. Its text depends on these fields alone, so unlike requests can share a batch."""

    prompt: np.ndarray
    seed: int
    sampling: Sampling
    watermark: Watermark | None = None
    epsilon: float = 0.0
    ends: tuple[int, ...] | None = None
    """None for a fixed length. Else the document ends before one of these tokens, or of the model's own end tokens."""
    limit: int | None = None
    """The most tokens, if fewer than the others' length."""


def requests_for(
    prompts: Sequence[np.ndarray],
    sampling: Sampling,
    watermark: Watermark | None,
    epsilon: float,
    seed: int,
    role: str = "corpus",
    first: int = 0,
    ends: tuple[int, ...] | None = None,
) -> list[Request]:
    """A document for each prompt. `first` is the index of the first, where a corpus is written in parts."""
    return [
        Request(prompt, seeds.derive(seed, role, index), sampling, watermark, epsilon, ends)
        for index, prompt in enumerate(prompts, first)
    ]


def check_can_generate(watermark: Watermark) -> None:
    if not isinstance(watermark.scheme, Scheme):
        raise InputError(f"keying={watermark.keying} can only score text that was written elsewhere")
