"""One model of how predictable text is, for all schemes: the distribution of each sampled token's surprisal.

A *candidate* is one kind of text, such as one model at one temperature. It switches between a few regimes, each with
its own chances of the grades of surprisal. `scripts/fit.py` fits the built-in ones, and a reference gives more.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numba import njit

from wmprop.estimation import constants
from wmprop.estimation.constants import GRADES, fitted
from wmprop.estimation.likelihoods import Likelihood
from wmprop.estimation.stats.chain import REGIMES
from wmprop.watermark.pivots import Pivots


@dataclass(frozen=True, eq=False)
class Predictability:
    grades: np.ndarray
    """(candidates, REGIMES, GRADES): the chance of each grade."""
    shares: np.ndarray
    ends: np.ndarray
    """With `shares`, (candidates, REGIMES): the long-run shares, and the chances per token that one is drawn anew."""
    prior: np.ndarray
    """(candidates,)."""

    def __len__(self) -> int:
        return len(self.prior)

    def take(self, indices: Sequence[int] | np.ndarray) -> "Predictability":
        return Predictability(*(array[indices] for array in (self.grades, self.shares, self.ends, self.prior)))

    @classmethod
    def join(cls, parts: Sequence["Predictability"], weights: Sequence[float]) -> "Predictability":
        arrays = (np.concatenate([getattr(part, name) for part in parts]) for name in ("grades", "shares", "ends"))
        priors = [weight * part.prior / part.prior.sum() for part, weight in zip(parts, weights, strict=True)]
        return cls(*arrays, prior=np.concatenate(priors) / sum(weights))  # type: ignore[misc]

    @cached_property
    def overall(self) -> np.ndarray:
        """(candidates, GRADES): the chance of each grade, in any regime."""
        return np.einsum("kr,krg->kg", self.shares, self.grades)

    @cached_property
    def evidence(self) -> np.ndarray:
        """(candidates,): a measure of strength that suits any scheme, the mean of 1 - p."""
        return self.overall @ -np.expm1(-constants.SURPRISALS)

    def refitted(self, ratios: np.ndarray, offsets: np.ndarray, rounds: int) -> "Predictability":
        """This one candidate, moved towards a text by Baum and Welch's algorithm.

        `ratios` is (tokens, GRADES), the likelihood of each grade, and `offsets` divides it into documents.
        """
        (grades,), (shares,), (ends,) = self.grades, self.shares, self.ends
        # Pseudo-counts keep what the text says little about near where it started.
        start = constants.PSEUDO_TOKENS * grades, constants.PSEUDO_TOKENS * shares, ends
        for _ in range(rounds):
            emitted = np.maximum(ratios @ grades.T.astype(ratios.dtype), 1e-30)
            belonging, renewed = _expectations(emitted, offsets, shares, ends)
            counts = grades * ((belonging / emitted).T @ ratios) + start[0]
            grades, visits = counts / counts.sum(axis=1, keepdims=True), belonging.sum(axis=0) + start[1]
            shares, ends = visits / visits.sum(), ((renewed + start[1] * start[2]) / visits).clip(constants.RAREST_END)
        return Predictability(grades[None], shares[None], ends[None], np.ones(1))


@cache
def built_in() -> Predictability:
    stored = fitted()
    assert stored["grades"].shape[1:] == (REGIMES, GRADES), "run scripts/fit.py after changing the grid"
    return Predictability(stored["grades"], stored["shares"], stored["ends"], stored["prior"])


def learn(reference: Pivots, likelihood: Likelihood) -> Predictability:
    """A candidate for watermarked pivots, starting from the built-in one that suits them best."""
    blocks, step = reference.blocks, -(-reference.scored_tokens // constants.FITTING_TOKENS)
    sample = Pivots.join([reference.cut(blocks[index : index + 2]) for index in range(0, len(blocks) - 1, step)])
    ratios, general = likelihood.ratios(sample), built_in()
    best = np.log(ratios @ general.overall.T.astype(np.float32)).sum(axis=0).argmax()
    return general.take([best]).refitted(ratios, sample.offsets, constants.FITTING_ROUNDS)


@njit(cache=True, nogil=True, error_model="numpy")
def _expectations(
    emitted: np.ndarray, offsets: np.ndarray, shares: np.ndarray, ends: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each token's chance of each regime, and how often each regime is expected to have ended."""
    entries = shares * ends / np.sum(shares * ends)
    belonging, renewed = np.empty(emitted.shape, emitted.dtype), np.zeros(REGIMES)
    ahead, behind = np.empty(REGIMES), np.empty(REGIMES)
    for document in range(len(offsets) - 1):
        for regime in range(REGIMES):
            ahead[regime], behind[regime] = shares[regime], 1.0
        for token in range(offsets[document], offsets[document + 1]):
            total = ending = 0.0
            for regime in range(REGIMES):
                ahead[regime] *= emitted[token, regime]
                total += ahead[regime]
                ending += ahead[regime] * ends[regime]
            for regime in range(REGIMES):
                belonging[token, regime] = ahead[regime] / total
                ahead[regime] = ((1 - ends[regime]) * ahead[regime] + entries[regime] * ending) / total
        anew = 1.0  # the likelihood of what follows, if the regime is drawn anew; `behind` holds it for each regime
        for token in range(offsets[document + 1] - 1, offsets[document] - 1, -1):
            total = 0.0
            for regime in range(REGIMES):
                behind[regime] = (1 - ends[regime]) * behind[regime] + ends[regime] * anew
                total += belonging[token, regime] * behind[regime]
            later, anew = anew, 0.0
            for regime in range(REGIMES):
                renewed[regime] += belonging[token, regime] * ends[regime] * later / total
                belonging[token, regime] *= behind[regime] / total
                behind[regime] *= emitted[token, regime] / total
                anew += entries[regime] * behind[regime]
    return belonging, renewed
