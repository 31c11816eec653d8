"""How much of a corpus lies in passages, learning from all its blocks how strong and how common the watermark is.

Each block is judged under every one of a fixed set of *populations*, and only sums are kept, so memory is constant.
"""

from functools import lru_cache
from itertools import product

import numpy as np
from numba import njit
from scipy import special

from wmprop.estimation import constants
from wmprop.estimation.model import CLASSES, Model
from wmprop.estimation.posteriors import Amounts, ByStrength

# Of each mix: the shares of blocks with no watermark, with some, and with nothing else.
MIXES = np.array(
    [
        (1 - some, some * (1 - wholly), some * wholly)
        for some, wholly in product(constants.PREVALENCES, constants.WHOLLY)
    ]
)
POPULATIONS = (2 * (CLASSES + 1), len(MIXES))
DRAWS = 2000
LEVELS = (np.arange(DRAWS) + 0.5) / DRAWS
# The rows of the sums over the blocks. Three have a row for each of the two amounts of `ByStrength`. The last has one
# for each of its three lower bounds, from the blocks that surely hold a watermark.
LOG_LIKELIHOOD, MEANS, VARIANCES, DEVIATIONS, FLOORS, ROWS = 0, 1, 3, 5, 7, 10


@lru_cache(maxsize=16)
def _strengths(model: Model) -> tuple[np.ndarray, np.ndarray]:
    """(strengths, *GROUPS): each one's chances of the groups, given partly or wholly watermarked text; and the prior.

    A strength is a class with its neighbours, or all classes. The first half of them has hardly any lost marks.
    """
    chances = model.full.group_chances * (model.screen.group_chances > 0)
    chances /= chances.sum(axis=(1, 2), keepdims=True)
    distances = np.subtract.outer(np.arange(CLASSES), np.arange(CLASSES))
    nearness = np.exp(-((distances / constants.CLASS_SPREAD) ** 2) / 2) + 1e-9
    classes = np.array([*(row * (chances > 0) for row in nearness), chances])
    strengths = np.concatenate([classes * np.array(losing)[:, None] for losing in ((1, 0), (1, 1))])
    strengths /= strengths.sum(axis=(2, 3), keepdims=True)
    prior = np.tile(np.append(chances.sum(axis=1).mean(axis=0) + 1e-3, constants.ANY_STRENGTH), 2)
    return (1 - constants.OUTLYING) * strengths + constants.OUTLYING * chances, prior / prior.sum()


@njit(cache=True, nogil=True, error_model="numpy")
def _add_block(
    sums: np.ndarray,
    strengths: np.ndarray,
    mixes: np.ndarray,
    sure: float,
    log_evidence: np.ndarray,
    means: np.ndarray,
    variances: np.ndarray,
    whole: np.ndarray,
    least: np.ndarray,
) -> np.ndarray:
    """Adds a `ByStrength` to the sums. Gives its chance of holding no watermark, under each population."""
    top, empty = max(log_evidence.max(), 0), np.empty(sums.shape[1:])
    evidence, if_empty = np.exp(log_evidence - top), np.exp(-top)
    for strength in range(len(strengths)):
        # The likelihood if a part of it is watermarked, and if all is; and the first, times the amounts and squares.
        if_part = if_whole = 0.0
        firsts, seconds = np.zeros(2), np.zeros(2)
        for group in np.ndindex(evidence.shape[1:]):
            weight = strengths[strength, 0][group] * evidence[0][group] + 1e-300
            if_part += weight
            if_whole += strengths[strength, 1][group] * evidence[1][group] + 1e-300
            for amount in range(2):
                firsts[amount] += weight * means[amount][group]
                seconds[amount] += weight * (variances[amount][group] + means[amount][group] ** 2)
        for mix in range(len(mixes)):
            none, some, only = mixes[mix, 0] * if_empty, mixes[mix, 1], mixes[mix, 2] * if_whole
            total = none + some * if_part + only
            sums[LOG_LIKELIHOOD, strength, mix] += np.log(total) + top
            empty[strength, mix] = none / total
            for amount in range(2):
                mean = (some * firsts[amount] + only * whole[amount]) / total
                variance = max((some * seconds[amount] + only * whole[amount] ** 2) / total - mean**2, 0)
                sums[MEANS + amount, strength, mix] += mean
                sums[VARIANCES + amount, strength, mix] += variance
                sums[DEVIATIONS + amount, strength, mix] += np.sqrt(variance)
            for amount in range(3 if none <= (1 - sure) * total else 0):
                sums[FLOORS + amount, strength, mix] += least[amount]
    return empty


class PassageSums:
    def __init__(self) -> None:
        self.sums = np.zeros((ROWS, *POPULATIONS))

    def add_block(self, model: Model, block: ByStrength) -> np.ndarray:
        """Gives its chance of holding no watermark, under each population."""
        return _add_block(self.sums, _strengths(model)[0], MIXES, constants.SURE_OF_BLOCK, *block)

    def add(self, other: "PassageSums") -> None:
        self.sums += other.sums

    def _posterior(self, model: Model, intact: bool = False) -> np.ndarray:
        logs = self.sums[LOG_LIKELIHOOD] + np.log(_strengths(model)[1])[:, None]
        return special.softmax(logs[: CLASSES + 1] if intact else logs)

    def _drawn(self, model: Model, intact: bool = False) -> np.ndarray:
        """(ROWS, DRAWS): the sums under populations that stand as often as their posterior says."""
        chosen = np.searchsorted(np.cumsum(self._posterior(model, intact)), LEVELS * (1 - 1e-9))
        return self.sums.reshape(ROWS, -1)[:, chosen]

    def least(self, model: Model) -> Amounts:
        """What the blocks that surely hold a watermark have between them."""
        return Amounts(*np.sort(self._drawn(model)[FLOORS:])[:, int(constants.TAIL * DRAWS)])

    def draws(self, model: Model, intact: bool = False) -> np.ndarray:
        """(2, DRAWS): of the two amounts, from their posterior or that given no lost marks. They may be too high."""
        means, variances, deviations = np.split(self._drawn(model, intact)[MEANS:FLOORS], 3)
        spreads = np.sqrt(constants.CAUTION**2 * variances + (constants.SHARED_ERROR * deviations) ** 2)
        drawn = means + spreads * special.ndtri(np.random.default_rng(0).permutation(LEVELS))
        # Much of the spread is that of blocks which are probably empty, and they can only add to the others.
        return np.maximum(drawn, np.array(self.least(model)[1:])[:, None])

    def chance_of_watermark(self, model: Model, block: ByStrength) -> float:
        """That one of the blocks that were added holds any."""
        return 1 - float((self._posterior(model) * PassageSums().add_block(model, block)).sum())
