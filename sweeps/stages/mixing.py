"""`mixing=pooled`: a corpus's pivots, each kept with probability epsilon and else replaced by a uniform one.

A mixture is as large as its corpus and quick to draw, so it is drawn where it is needed and never stored.
"""

from dataclasses import dataclass, replace

import numpy as np
from cachetools import LRUCache

from sweeps.config.cell import Cell
from sweeps.digests import canonical
from sweeps.stages.base import Given, Stage
from wmprop import seeds
from wmprop.watermark import repeats
from wmprop.watermark.pivots import Pivots

# The stages of one cell, and then the next values of epsilon, come to a worker in a row.
_pools: LRUCache = LRUCache(1)
_mixtures: LRUCache = LRUCache(1)


@dataclass(frozen=True)
class Mixture:
    epsilon: float
    seed: int

    @classmethod
    def of(cls, cell: Cell) -> "Mixture | None":
        return cls(cell.epsilon, cell.seed) if cell.mixing == "pooled" else None

    def draw(self, given: Given, corpus: Stage) -> tuple[Pivots, np.ndarray]:
        """The mixed pivots, and which of them were kept."""
        if (corpus.key, self) not in _mixtures:
            pool, null = self._pool(given, corpus)
            rng = np.random.default_rng(seeds.derive(self.seed, f"mixture {canonical(self.epsilon)}"))
            kept = rng.random(len(null), np.float32) < self.epsilon
            mixed = np.where(kept, pool.flat, null)
            mixed.flags.writeable = False  # every estimator gets the same
            _mixtures[corpus.key, self] = replace(pool, flat=mixed, layers=None), kept
        return _mixtures[corpus.key, self]

    def _pool(self, given: Given, corpus: Stage) -> tuple[Pivots, np.ndarray]:
        if (corpus.key, self.seed) not in _pools:
            pool = given.pivots(corpus)
            uniform = np.random.default_rng(seeds.derive(self.seed, "null pool")).random(len(pool.flat))
            # Without phrases, a million pivots need no search for repeats in each cell.
            pool = replace(pool, phrases=None) if _hardly_repeats(pool) else pool
            _pools[corpus.key, self.seed] = pool, np.where(np.isnan(pool.flat), np.nan, uniform)
        return _pools[corpus.key, self.seed]


def _hardly_repeats(pool: Pivots) -> bool:
    if pool.phrases is None:
        return True
    phrases = pool.phrases[pool.flat_scored]
    return repeats.earlier_occurrences(phrases, np.array([0, len(phrases)])).sum() < 0.0005 * len(phrases)
