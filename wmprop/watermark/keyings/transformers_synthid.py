"""SynthID as transformers keys it."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from transformers import SynthIDTextWatermarkingConfig

from wmprop.checks import InputError, integer
from wmprop.watermark.keyings.transformers_base import TransformersScorer, processor
from wmprop.watermark.schemes import synthid
from wmprop.watermark.schemes.base import Scheme, binomial_levels, pack_layers, spread


@dataclass(frozen=True)
class SynthId(TransformersScorer):
    depth: int = 30
    """The number of keys."""
    sampling_table_size: int = 2**16
    sampling_table_seed: int = 0
    several_keys: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        integer("depth", self.depth, 1, 256)
        integer("sampling_table_size", self.sampling_table_size, 64, 2**24)
        integer("sampling_table_seed", self.sampling_table_seed, 0)

    def config(self, key: Any, context_width: int) -> Any:
        table = {"sampling_table_size": self.sampling_table_size, "sampling_table_seed": self.sampling_table_seed}
        return SynthIDTextWatermarkingConfig(ngram_len=context_width + 1, keys=list(key), **table)

    @property
    def levels(self) -> tuple[float, ...]:
        # The table of coin flips is finite, so its share of ones is not quite a half.
        ones = processor(self, (0,), 1).sampling_table.double().mean().item()
        return tuple(binomial_levels(self.depth, ones).tolist())

    def equivalent(self) -> Scheme:
        return synthid.SynthId(min(self.depth, 32))

    def pivots(self, key: Any, contexts: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        return self.score(key, contexts, tokens)[0]

    def score(self, key: Any, contexts: np.ndarray, tokens: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if len(key) != self.depth or max(key) >= 2**63:
            raise InputError(f"this SynthID takes depth={self.depth} keys, each below 2^63")
        ngrams = torch.tensor(np.column_stack([contexts, tokens]), device=self.device)
        bits = processor(self, key, contexts.shape[1]).compute_g_values(ngrams)[:, 0].cpu().numpy()
        return spread(bits.sum(axis=1), np.array(self.levels), self.jitter(contexts, tokens)), pack_layers(bits)
