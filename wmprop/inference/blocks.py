"""Runs the Markov chain over every block of a text, and adds the blocks' posteriors up."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from wmprop import ragged
from wmprop.inference import chain
from wmprop.inference.linear import Z
from wmprop.pivots import Pivots

# The part of a block's posterior deviation that is allowed to be an error common to all blocks.
SHARED_ERROR = 0.25
FINE = 0.1


@dataclass(frozen=True)
class Total:
    proportion: float
    interval: tuple[float, float]
    probabilities: list[np.ndarray]
    mixed: float
    """The part of the watermarked tokens that stand in finely mixed blocks."""
    log_evidence: float


def posteriors(
    pivots: Pivots, ratios: Callable[[slice], np.ndarray], regimes: np.ndarray, prior: np.ndarray
) -> list[chain.Posterior]:
    windows = [slice(*ends) for ends in pairwise(pivots.blocks)]
    return [chain.posterior(ratios(window), regimes, prior, pivots.flat_scored[window]) for window in windows]


def add_up(pivots: Pivots, parts: list[chain.Posterior]) -> Total:
    probabilities = ragged.split(np.concatenate([part.probabilities for part in parts]), pivots.offsets)
    evidence = sum(part.log_evidence for part in parts)
    if len(parts) == 1:
        return Total(parts[0].median, parts[0].interval, probabilities, parts[0].mixed(FINE), evidence)
    weights = ragged.sums(pivots.flat_scored, pivots.blocks) / pivots.scored_tokens
    shares, deviations, mixed = np.array([(part.median, part.deviation, part.mixed(FINE)) for part in parts]).T
    proportion, interval = weighted_share(weights, shares, deviations)
    return Total(proportion, interval, probabilities, float(weights @ (shares * mixed)) / max(proportion, 1e-9), evidence)


def weighted_share(weights: np.ndarray, shares: np.ndarray, deviations: np.ndarray) -> tuple[float, tuple[float, float]]:
    share = min(float(weights @ shares), 1.0)
    margin = Z * float(np.hypot(np.linalg.norm(weights * deviations), SHARED_ERROR * weights @ deviations))
    return share, (max(share - margin, 0.0), min(share + margin, 1.0))
