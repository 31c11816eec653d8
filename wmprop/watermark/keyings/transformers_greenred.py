"""Green-red as transformers keys it, scored by its own code."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from transformers import WatermarkingConfig

from wmprop.checks import InputError, choice, integer, number
from wmprop.watermark.keyings.base import jitter
from wmprop.watermark.keyings.transformers_base import TransformersKeying
from wmprop.watermark.schemes import greenred
from wmprop.watermark.schemes.base import Scheme, spread

NEEDS_GPU = "green-red text that transformers wrote on a GPU can be checked only on a GPU, and none is here"


@dataclass(frozen=True)
class GreenRed(TransformersKeying):
    vocabulary: int = 0
    """The model's `vocab_size`."""
    gamma: float = 0.25
    delta: float = 2.0
    seeding_scheme: str = "lefthash"
    window: int = 1
    """transformers' `context_width`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.device == "cuda" and not torch.cuda.is_available():
            raise InputError(NEEDS_GPU)
        integer("vocabulary, the generating model's vocab_size,", self.vocabulary, 2)
        number("greenlist_ratio", self.gamma, 0, 1, exclusive=True)
        choice("seeding_scheme", self.seeding_scheme, ["lefthash", "selfhash"])

    def config(self, key: Any, context_width: int) -> Any:
        return WatermarkingConfig(self.gamma, self.delta, key, self.seeding_scheme, self.window)

    @property
    def levels(self) -> tuple[float, ...]:
        return (0.0, 1 - int(self.vocabulary * self.gamma) / self.vocabulary, 1.0)

    def equivalent(self) -> Scheme:
        return greenred.GreenRed(1 - self.levels[1], self.delta)

    def _seeds(self, key: int, contexts: np.ndarray, tokens: np.ndarray) -> tuple[Any, torch.Tensor, np.ndarray]:
        theirs = _processor(self, key)
        seeding = torch.tensor(
            contexts if self.seeding_scheme == "lefthash" else np.column_stack([contexts, tokens]), device=self.device
        )
        seeds = np.empty(len(tokens), np.uint64)
        for index, row in enumerate(seeding):
            theirs.set_seed(row)
            seeds[index] = theirs.rng.initial_seed()
        return theirs, seeding, seeds

    def phrases(self, key: int, contexts: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        """transformers watermarks repeated contexts too, so only the same token under the same list is a repeat."""
        return np.column_stack([self._seeds(key, contexts, tokens)[2].view(np.int64), tokens])

    def pivots(self, key: int, contexts: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        theirs, seeding, seeds = self._seeds(key, contexts, tokens)
        order, green = np.argsort(seeds), np.zeros(len(tokens), int)
        for rows in np.split(order, np.flatnonzero(np.diff(seeds[order])) + 1):
            green[rows] = np.isin(tokens[rows], theirs._get_greenlist_ids(seeding[rows[0]]).cpu().numpy())
        return spread(green, np.array(self.levels), jitter(seeds.view(np.int64)[:, None] % 2**32, tokens))


@lru_cache(maxsize=4)
def _processor(scorer: GreenRed, key: int) -> Any:
    return scorer.config(key, 1).construct_processor(scorer.vocabulary, torch.device(str(scorer.device)))
