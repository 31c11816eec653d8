"""SynthID as transformers keys it, scored without torch."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from wmprop.checks import InputError, integer
from wmprop.watermark.keyings import sampling_table
from wmprop.watermark.keyings.base import Tournament, hash_rows
from wmprop.watermark.keyings.transformers_base import TransformersKeying
from wmprop.watermark.schemes.base import LEAST_LAYERED_TABLE, Scheme, pack_layers


@dataclass(frozen=True)
class SynthId(Tournament, TransformersKeying):
    sampling_table_size: int = 2**16
    sampling_table_seed: int = 0
    gpu_threads: int | None = None
    """Of a GPU that runs fewer threads at once than the table has entries, and so fills it in another order."""

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "depth", integer("depth", self.depth, 1, 256))
        size, seed = self.sampling_table_size, self.sampling_table_seed
        object.__setattr__(self, "sampling_table_size", integer("sampling_table_size", size, 64, 2**24))
        object.__setattr__(self, "sampling_table_seed", integer("sampling_table_seed", seed, 0))
        if self.gpu_threads is not None:
            integer("gpu_threads", self.gpu_threads, 256)

    @property
    def name(self) -> str:
        return super().name + (f" of {self.gpu_threads:,} threads" if self.gpu_threads else "")

    @property
    def table(self) -> np.ndarray:
        threads = (self.gpu_threads or self.sampling_table_size) if self.device == "cuda" else None
        return sampling_table.coin_flips(self.sampling_table_size, self.sampling_table_seed, threads)

    def checked_key(self, key: tuple[int, ...]) -> tuple[int, ...]:
        if len(key) != self.depth:
            raise InputError(f"this SynthID takes depth={self.depth} keys")
        return key

    def config(self, key: Any, context_width: int) -> Any:
        from transformers import SynthIDTextWatermarkingConfig

        table = {"sampling_table_size": self.sampling_table_size, "sampling_table_seed": self.sampling_table_seed}
        signed = np.array(key, np.uint64).view(np.int64).tolist()
        return SynthIDTextWatermarkingConfig(ngram_len=context_width + 1, keys=signed, **table)

    def null(self, key: Any) -> tuple[tuple[float, ...], Scheme]:
        layers, levels = _layers(self, key)
        return levels, replace(self, depth=len(layers)).equivalent()

    def bits(self, keys: tuple[int, ...], contexts: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        """(positions, keys): transformers' g-values."""
        hashes = hash_rows(1, np.column_stack([contexts, tokens]))
        return sampling_table.look_up(self.table, hashes, np.array(keys, np.uint64))

    def pivots(self, key: Any, contexts: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        return self.score(key, contexts, tokens)[0]

    def score(self, key: Any, contexts: np.ndarray, tokens: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        layers, levels = _layers(self, key)
        bits = self.bits(layers, contexts, tokens)
        pivots = self.pivots_of(bits, levels, contexts, tokens)
        return pivots, pack_layers(bits) if self.sampling_table_size >= LEAST_LAYERED_TABLE else None


@lru_cache(maxsize=16)
def _layers(scorer: SynthId, key: tuple[int, ...]) -> tuple[tuple[int, ...], tuple[float, ...]]:
    """The keys of the distinct layers, and the CDF of their count of ones."""
    layers = sampling_table.distinct_layers(key, scorer.sampling_table_size)
    return layers, tuple(sampling_table.count_levels(scorer.table, layers).tolist())
