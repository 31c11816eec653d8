"""How much of a corpus lies in passages, learning from all its blocks how strong and how common the watermark is.

Each block is judged under every one of a fixed set of *populations*, and only sums are kept, so memory is constant.
"""

from dataclasses import dataclass, field
from functools import lru_cache
from itertools import product

import numpy as np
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


def _memberships(model: Model, block: ByStrength) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each population, the block's log-likelihood and its chances of the three kinds in MIXES; and for each
    strength, its chances of the groups if a part of it is watermarked."""
    top = max(block.log_evidence.max(), 0)
    by_group = (_strengths(model)[0] * np.exp(block.log_evidence - top)).reshape(POPULATIONS[0], 2, -1) + 1e-300
    part, whole = by_group.sum(axis=2).T
    joint = MIXES.T[:, None, :] * np.array([np.full(len(part), np.exp(-top)), part, whole])[:, :, None]
    total = joint.sum(axis=0)
    return np.log(total) + top, joint / total, by_group[:, 0] / part[:, None]


@dataclass
class PassageSums:
    log_likelihoods: np.ndarray = field(default_factory=lambda: np.zeros(POPULATIONS))
    moments: np.ndarray = field(default_factory=lambda: np.zeros((3, 2, *POPULATIONS)))
    """Over the blocks, for the two amounts of `ByStrength`: the sums of means, of variances and of deviations."""
    floors: np.ndarray = field(default_factory=lambda: np.zeros((3, *POPULATIONS)))
    """The sum of `ByStrength.least`, over the blocks that surely hold a watermark."""
    model: Model | None = None

    @classmethod
    def of(cls, model: Model, block: ByStrength) -> "PassageSums":
        log_likelihoods, (none, part, whole), groups = _memberships(model, block)
        means, squares = (
            part * (if_part.reshape(2, -1) @ groups.T)[:, :, None] + whole * if_whole[:, None, None]
            for if_part, if_whole in ((block.means, block.whole), (block.variances + block.means**2, block.whole**2))
        )
        variances = (squares - means**2).clip(0)
        floors = np.multiply.outer(
            np.zeros(3) if block.least is None else block.least, none <= 1 - constants.SURE_OF_BLOCK
        )
        return cls(log_likelihoods, np.array([means, variances, np.sqrt(variances)]), floors, model)

    def add(self, other: "PassageSums") -> None:
        self.log_likelihoods += other.log_likelihoods
        self.moments += other.moments
        self.floors += other.floors
        self.model = self.model or other.model

    def _posterior(self, intact: bool = False) -> np.ndarray:
        assert self.model is not None
        logs = self.log_likelihoods + np.log(_strengths(self.model)[1])[:, None]
        return special.softmax(logs[: CLASSES + 1] if intact else logs)

    def _populations(self, intact: bool = False) -> np.ndarray:
        """(DRAWS,): flat indices, which stand as often as their posterior says."""
        return np.searchsorted(np.cumsum(self._posterior(intact)), LEVELS * (1 - 1e-9))

    def least(self) -> Amounts:
        """What the blocks that surely hold a watermark have between them."""
        if self.model is None:
            return Amounts(*np.zeros(3))
        return Amounts(*np.quantile(self.floors.reshape(3, -1)[:, self._populations()], constants.TAIL, axis=1))

    def draws(self, intact: bool = False) -> np.ndarray:
        """(2, DRAWS): of the two amounts, from their posterior or that given no lost marks. They may be too high."""
        means, variances, deviations = self.moments.reshape(3, 2, -1)[:, :, self._populations(intact)]
        spreads = np.sqrt(constants.CAUTION**2 * variances + (constants.SHARED_ERROR * deviations) ** 2)
        drawn = means + spreads * special.ndtri(np.random.default_rng(0).permutation(LEVELS))
        # Much of the spread is that of blocks which are probably empty, and they can only add to the others.
        return np.maximum(drawn, np.array(self.least()[1:])[:, None])

    def chance_of_watermark(self, block: ByStrength) -> float:
        """That one of the blocks that were added holds any."""
        assert self.model is not None
        return 1 - float((self._posterior() * _memberships(self.model, block)[1][0]).sum())
