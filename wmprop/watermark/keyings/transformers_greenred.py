"""Green-red as transformers keys it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from transformers import WatermarkingConfig

from wmprop.checks import choice, integer, number
from wmprop.watermark.keyings.transformers_base import TransformersScorer, processor
from wmprop.watermark.schemes import greenred
from wmprop.watermark.schemes.base import Scheme, spread


@dataclass(frozen=True)
class GreenRed(TransformersScorer):
    vocabulary: int = 0
    """The model's `vocab_size`."""
    gamma: float = 0.25
    delta: float = 2.0
    seeding_scheme: str = "lefthash"
    window: int = 1
    """transformers' `context_width`."""

    def __post_init__(self) -> None:
        super().__post_init__()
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
        theirs = processor(self, key, 1, self.vocabulary)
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
        return spread(green, np.array(self.levels), self.jitter(seeds.view(np.int64)[:, None] % 2**32, tokens))
