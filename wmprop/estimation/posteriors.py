"""The posterior of one block: a short document, or a part of a long one."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import njit
from scipy import special

from wmprop.estimation import constants
from wmprop.estimation.model import CLASSES, Prior
from wmprop.estimation.stats import chain
from wmprop.estimation.stats.chain import LANES, MARKED, OUTSIDE, Observed

PATHS_PER_GROUP = LANES // (2 * CLASSES)


class Amounts(NamedTuple):
    """What each of several paths holds."""

    marked: np.ndarray
    """Scored tokens that carry the watermark."""
    inside: np.ndarray
    """Scored tokens that would, if no mark had been lost."""
    size: np.ndarray
    """Characters in passages."""


class ByStrength(NamedTuple):
    """What a total needs of a block, in order to judge it again by the strength that the whole corpus shows."""

    log_evidence: np.ndarray
    """By GROUPS, against no watermark."""
    means: np.ndarray
    variances: np.ndarray
    """With `means`, (2, 2, CLASSES): of `Amounts.inside` and `Amounts.size`, by group of partly watermarked text."""
    whole: np.ndarray
    """(2,): those amounts if all of it is."""


@dataclass(frozen=True, eq=False)
class Posterior:
    """Given that the block holds some watermark."""

    log_evidence: float
    weights: np.ndarray
    """The probability of each of the prior's hypotheses."""
    amounts: Amounts
    marked: np.ndarray
    in_passage: np.ndarray
    """With `marked`: the probability for each token."""
    by_strength: ByStrength

    @property
    def chance(self) -> float:
        """That it does hold some."""
        return float(special.expit(self.log_evidence - special.logit(constants.UNWATERMARKED)))

    def summary(
        self, shares: np.ndarray, tokens: float, caution: float = constants.CAUTION
    ) -> tuple[float, tuple[float, float]]:
        """The median and the interval of the paths' shares of so many tokens, allowing for no watermark at all."""
        levels = (np.array([0.025, 0.5, 0.975]) - (1 - self.chance)) / max(self.chance, 1e-9)
        found = np.sort(shares)[(levels.clip(0) * len(shares)).astype(int)]
        low, median, high = np.where(levels > 0, found, 0).tolist()
        low = median - caution * (median - low) - constants.SLACK_TOKENS / tokens
        high = median + caution * (high - median) + constants.SLACK_TOKENS / tokens
        return min(median, 1.0), (max(low, 0.0), min(high, 1.0))


class Counted(NamedTuple):
    """The tokens that a block answers for. Any before and after them belong to its neighbours."""

    first: int
    scored: np.ndarray
    sizes: np.ndarray
    """With `scored`, float32: 1 or 0, and their characters."""
    lead: int = 0
    """A passage starts this many tokens before its first mark can."""


def weigh(observed: Observed, prior: Prior) -> np.ndarray:
    """For each hypothesis, the log of its prior chance times its likelihood ratio."""
    return chain.log_likelihoods(observed, prior.hypotheses)[: len(prior.chances)] + prior.log_chances


def glance(observed: Observed, prior: Prior, log_weights: np.ndarray, counted: Counted) -> ByStrength:
    """All that is needed of a block that shows no watermark."""
    paths = chain.draw_paths(observed, prior.hypotheses.take(_lanes_by_group(prior, log_weights)))
    return _by_strength(prior, log_weights, _measure(paths, *counted)[0], counted)


def examine(observed: Observed, prior: Prior, counted: Counted) -> Posterior:
    log_weights = weigh(observed, prior)
    weights = np.exp(log_weights - log_weights.max())
    log_evidence = float(np.log(weights.sum()) + log_weights.max())
    lanes = np.concatenate([_lanes_by_group(prior, log_weights), _spread_over(weights, constants.PATHS)])
    amounts, visits = _measure(chain.draw_paths(observed, prior.hypotheses.take(lanes)), *counted)
    marked, in_passage = visits / np.float32(constants.PATHS)
    by_strength = _by_strength(prior, log_weights, amounts, counted)
    return Posterior(
        log_evidence, weights / weights.sum(), Amounts(*amounts[:, LANES:]), marked, in_passage, by_strength
    )


def _by_strength(prior: Prior, log_weights: np.ndarray, amounts: np.ndarray, counted: Counted) -> ByStrength:
    top = log_weights.max()
    evidence = prior.by_group(np.exp(log_weights - top)) / (prior.group_chances + 1e-300)
    drawn = amounts[1:, :LANES].astype(float).reshape(2, 2, CLASSES, PATHS_PER_GROUP)
    whole = np.array([counted.scored.sum(), counted.sizes.sum()], float)
    log_evidence = np.log(evidence + 1e-300) + top
    variances = drawn.var(axis=-1, ddof=1) * (1 + 1 / PATHS_PER_GROUP)  # the mean of so few is itself uncertain
    return ByStrength(log_evidence, drawn.mean(axis=-1), variances, whole)


def _spread_over(weights: np.ndarray, count: int) -> np.ndarray:
    """Indices that stand as often as their weights say."""
    running = np.cumsum(weights)
    return np.searchsorted(running, (np.arange(count) + 0.5) / count * running[-1])


def _lanes_by_group(prior: Prior, log_weights: np.ndarray) -> np.ndarray:
    """For each group of partly watermarked text in turn, hypotheses from the posterior given that group."""
    members = prior.groups == np.arange(2 * CLASSES)[:, None]
    logs = np.where(members, log_weights, -1e300)
    return np.concatenate([_spread_over(row, PATHS_PER_GROUP) for row in np.exp(logs - logs.max(axis=1)[:, None])])


@njit(cache=True, nogil=True)
def _measure(
    paths: np.ndarray, first: int, scored: np.ndarray, sizes: np.ndarray, lead: int
) -> tuple[np.ndarray, np.ndarray]:
    """The paths' `Amounts`; and for each counted token, how many paths mark it and how many have it in a passage.

    The first LANES paths go by group and not by the posterior, so they do not count there.
    """
    count = paths.shape[1]
    amounts, visits = np.zeros((3, count), np.float32), np.zeros((2, len(sizes)), np.float32)
    marked, inside, size, reach = amounts[0], amounts[1], amounts[2], np.zeros(count, np.int32)
    for token in range(len(paths) - 1, first - 1, -1):
        states, own = paths[token], token - first
        for path in range(count):
            reach[path] = lead + 1 if states[path] != OUTSIDE else reach[path] - 1
        if own < len(sizes):
            is_scored, characters = scored[own], sizes[own]
            for path in range(count):
                marked[path] += is_scored * np.float32(states[path] == MARKED)
                inside[path] += is_scored * np.float32(states[path] != OUTSIDE)
                size[path] += characters * np.float32(reach[path] > 0)
            marking = holding = 0
            for path in range(LANES, count):
                marking += states[path] == MARKED
                holding += reach[path] > 0
            visits[0, own], visits[1, own] = marking, holding
    return amounts, visits
