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
    least: np.ndarray = np.zeros(3)
    """(3,): the lower bounds of all its `Amounts` if it holds any watermark. Only a closer look gives them."""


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

    @property
    def chance(self) -> float:
        """That it does hold some."""
        return float(special.expit(self.log_evidence - special.logit(constants.UNWATERMARKED)))

    def summary(
        self, shares: np.ndarray, tokens: float, tail: float = constants.TAIL, caution: float = constants.CAUTION
    ) -> tuple[float, tuple[float, float]]:
        """The median and the interval of the paths' shares of so many tokens, allowing for no watermark at all."""
        levels = (np.array([tail, 0.5, 1 - tail]) - (1 - self.chance)) / max(self.chance, 1e-9)
        found = np.sort(shares)[(levels.clip(0) * len(shares)).astype(int)]
        low, median, high = np.where(levels > 0, found, 0).tolist()
        low = median - caution * (median - low) - constants.SLACK_TOKENS / tokens
        high = median + caution * (high - median) + constants.SLACK_TOKENS / tokens
        return min(median, 1.0), (max(low, 0.0), min(high, 1.0))

    def least(self) -> np.ndarray:
        """(3,): the lower bounds of the amounts."""
        tops = np.max(self.amounts, axis=1) + 1.0
        return tops * [self.summary(amounts / top, top)[1][0] for amounts, top in zip(self.amounts, tops, strict=True)]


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
    return chain.log_likelihoods(observed, prior.in_lanes)[: len(prior.chances)] + prior.log_chances


def by_strength(observed: Observed, prior: Prior, log_weights: np.ndarray, counted: Counted) -> ByStrength:
    """Draws a few paths for each group, from the posterior given that group."""
    lanes = _lanes_by_group(log_weights, prior.members, PATHS_PER_GROUP)
    amounts, _ = _measure(chain.draw_paths(observed, chain.grouped(prior.hypotheses.take(lanes, 1))), *counted)
    drawn = amounts[1:].astype(float).reshape(2, 2, CLASSES, PATHS_PER_GROUP)
    means = drawn.sum(axis=-1) / PATHS_PER_GROUP
    # The mean of so few is itself uncertain.
    variances = np.square(drawn - means[..., None]).sum(axis=-1) * ((1 + 1 / PATHS_PER_GROUP) / (PATHS_PER_GROUP - 1))
    top = log_weights.max()
    evidence = prior.by_group(np.exp(log_weights - top)) / (prior.group_chances + 1e-300)
    whole = np.array([counted.scored.sum(), counted.sizes.sum()], float)
    return ByStrength(np.log(evidence + 1e-300) + top, means, variances, whole)


def examine(observed: Observed, prior: Prior, log_weights: np.ndarray, counted: Counted) -> Posterior:
    weights = np.exp(log_weights - log_weights.max())
    log_evidence = float(np.log(weights.sum()) + log_weights.max())
    lanes = _spread_over(log_weights, constants.PATHS // constants.PATHS_PER_HYPOTHESIS)
    paths = chain.draw_paths(observed, chain.grouped(prior.hypotheses.take(lanes, 1)), constants.PATHS_PER_HYPOTHESIS)
    amounts, visits = _measure(paths, *counted)
    return Posterior(log_evidence, weights / weights.sum(), Amounts(*amounts), *visits / np.float32(constants.PATHS))


@njit(cache=True, nogil=True)
def _spread_over(log_weights: np.ndarray, count: int) -> np.ndarray:
    """So many indices, which stand as often as their weights say."""
    running = np.exp(log_weights - log_weights.max()).cumsum()
    chosen, index = np.empty(count, np.int64), 0
    for draw in range(count):
        while running[index] < (draw + 0.5) / count * running[-1]:
            index += 1
        chosen[draw] = index
    return chosen


@njit(cache=True, nogil=True)
def _lanes_by_group(log_weights: np.ndarray, members: np.ndarray, count: int) -> np.ndarray:
    """So many hypotheses from each row of `Prior.members`."""
    lanes, logs = np.empty(len(members) * count, np.int64), np.empty(members.shape[1])
    for group in range(len(members)):
        for place, member in enumerate(members[group]):
            logs[place] = log_weights[member] if member >= 0 else -1e300
        for draw, place in enumerate(_spread_over(logs, count)):
            lanes[group * count + draw] = members[group, place]
    return lanes


@njit(cache=True, nogil=True)
def _measure(
    paths: np.ndarray, first: int, scored: np.ndarray, sizes: np.ndarray, lead: int
) -> tuple[np.ndarray, np.ndarray]:
    """The paths' `Amounts`; and for each counted token, how many paths mark it and how many have it in a passage."""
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
            marking = holding = np.int32(0)
            for path in range(count):
                marking = np.int32(marking + (states[path] == MARKED))
                holding = np.int32(holding + (reach[path] > 0))
            visits[0, own], visits[1, own] = marking, holding
    return amounts, visits
