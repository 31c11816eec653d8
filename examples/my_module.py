"""A scheme, two edits and an estimator of your own. docs/sweeps.md shows how to run them."""

from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from wmprop import Edit, Estimate, Estimator, Pivots, Scheme
from wmprop.watermark import keyed


@dataclass(frozen=True)
class Lazy(Scheme):
    """Gumbel-max on a share of the tokens, and plain sampling on the rest."""

    effort: float = 0.7

    def sample(self, ops: ModuleType, logits: Any, key: int, contexts: np.ndarray, noise: np.ndarray) -> Any:
        # A state decides a draw. Those in `noise` are random, and those of the key can be found again.
        tries = keyed.uniforms(noise, keyed.SPARE_TOKEN) < self.effort
        return ops.gumbel_argmax(logits, np.where(tries[:, None], keyed.states(key, contexts), noise))

    def pivots(self, key: int, contexts: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        return keyed.uniforms(keyed.states(key, contexts), tokens)


class Shuffle(Edit):
    """An edit of text: puts a share of the sentences in another order."""

    def rewrite(self, text: str, rate: float, rng: np.random.Generator) -> str:
        sentences = np.array(text.split(". "), object)
        moved = np.flatnonzero(rng.random(len(sentences)) < rate)
        sentences[moved] = sentences[rng.permutation(moved)]
        return ". ".join(sentences)


@dataclass(frozen=True)
class Swap(Edit):
    """An edit of tokens: swaps them with their neighbours."""

    def origins(self, length: int, count: int, rng: np.random.Generator) -> np.ndarray:
        origins = np.arange(length)
        left = 2 * rng.choice(length // 2, count // 2, replace=False)
        origins[left], origins[left + 1] = left + 1, left
        return origins


@dataclass(frozen=True)
class Mine(Estimator):
    """Compares the share of high pivots with that of a reference."""

    threshold: float = 0.8
    needs_reference = True

    def estimate(self, pivots: Pivots, reference: Any) -> Estimate:
        share = self.excess(pivots) / self.excess(reference.pooled)
        return Estimate(float(np.clip(share, 0, 1)))

    def excess(self, pivots: Pivots) -> float:
        """Over what chance gives."""
        return float(np.mean(pivots.flat[pivots.flat_scored] > self.threshold)) - (1 - self.threshold)
