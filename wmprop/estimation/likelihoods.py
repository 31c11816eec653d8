"""How each scheme's evidence is distributed, given the probability p that the sampled token had.

This is all that differs between schemes. Gumbel has a formula, a tournament has a small chain over its layers, and any
other scheme is run on made-up distributions.
"""

from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from scipy import special

from wmprop.estimation import constants
from wmprop.estimation.constants import GRADES, SURPRISALS
from wmprop.estimation.stats.histograms import edges_for, histogram
from wmprop.estimation.tournament import Tournament
from wmprop.watermark import keyed
from wmprop.watermark.pivots import Pivots
from wmprop.watermark.schemes.base import Scheme, binomial_levels
from wmprop.watermark.schemes.greenred import GreenRed
from wmprop.watermark.schemes.gumbel import Gumbel
from wmprop.watermark.schemes.synthid import SynthId


def grades_of(surprisals: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each one's place in `SURPRISALS`, rounded at random so that the mean is kept."""
    places = np.interp(surprisals, SURPRISALS, np.arange(GRADES))
    return (places + rng.random(places.shape)).astype(np.int64).clip(max=GRADES - 1)


@dataclass(frozen=True)
class Likelihood:
    scheme: Scheme = field(compare=False)
    identity: tuple[type, str]
    """The scheme's class and options: a user's own may not be hashable."""
    levels: tuple[float, ...] | None
    layered: bool
    """Whether the pivots come with a tournament's layers, which hold more than their count."""

    @staticmethod
    def of(pivots: Pivots) -> "Likelihood":
        """Where pivots name no scheme, their levels suggest one, and plain arrays count as Gumbel."""
        scheme = pivots.scheme or _suggested_by(pivots.levels)
        identity = type(scheme), repr(vars(scheme))
        return _remembered(Likelihood(scheme, identity, pivots.levels or scheme.levels, pivots.layers is not None))

    def __reduce__(self) -> tuple[Any, ...]:
        """Without its tables, which another process has or computes."""
        return Likelihood, (self.scheme, self.identity, self.levels, self.layered)

    @cached_property
    def edges(self) -> np.ndarray:
        return edges_for(self.levels)

    @cached_property
    def null(self) -> np.ndarray:
        return np.diff(self.edges)

    @cached_property
    def bin_chances(self) -> np.ndarray:
        """(bins, GRADES): where a watermarked token's pivot falls."""
        if type(self.scheme) is Gumbel:
            chances = np.diff(self.edges[:, None] ** np.exp(SURPRISALS), axis=0)  # Beta(1 / p, 1)
        elif type(self.scheme) is SynthId:
            depth = self._tournament.depth if self.layered else self.scheme.depth
            below = np.vstack([np.zeros(GRADES), Tournament(depth).count_chances(depth).cumsum(axis=0)])
            steps = binomial_levels(depth, 0.5)
            chances = np.diff([np.interp(self.edges, steps, column) for column in below.T]).T
        else:
            chances = _sampled_chances(self.scheme, self.edges)
        return (1 - constants.STRAY) * chances + constants.STRAY * self.null[:, None]

    @cached_property
    def _tournament(self) -> Tournament:
        assert self.levels is not None
        return Tournament.with_levels(self.levels)

    @property
    def from_table(self) -> bool:
        """Whether the layers' patterns are a finite sample, which shows in a coin that is not quite fair."""
        return self.layered and abs(self._tournament.coin - 0.5) > 1e-9

    @cached_property
    def _bin_ratios(self) -> np.ndarray:
        return (self.bin_chances / self.null[:, None]).astype(np.float32)

    def ratios(self, pivots: Pivots) -> np.ndarray:
        """(positions, GRADES): the likelihood of a watermark, against none. 1 where a position is not scored."""
        if self.layered and pivots.layers is not None:
            ratios = (1 - constants.STRAY) * self._tournament.ratios(pivots.layers) + constants.STRAY
        else:
            ratios = self._bin_ratios[histogram(pivots, self.edges).bins]
        ratios[~pivots.flat_scored] = 1
        return ratios

    @cached_property
    def outcome_chances(self) -> tuple[np.ndarray, np.ndarray]:
        """For an exact test, each position falls into one of a few outcomes: the pivots' bins, unless there are layers.

        These are their chances without a watermark and, (outcomes, GRADES), with one.
        """
        return self._tournament.outcome_table[1:] if self.layered else (self.null, self.bin_chances)

    def outcomes(self, pivots: Pivots) -> np.ndarray:
        if self.layered and pivots.layers is not None:
            return self._tournament.outcomes(pivots.layers)
        return histogram(pivots, self.edges).bins


@lru_cache(maxsize=32)
def _remembered(likelihood: Likelihood) -> Likelihood:
    """An equal one whose tables may be computed already."""
    return likelihood


def _suggested_by(levels: tuple[float, ...] | None) -> Scheme:
    if levels is None:
        return Gumbel()
    return GreenRed(1 - levels[1]) if len(levels) == 3 else SynthId(min(len(levels) - 2, 32))


def _sampled_chances(scheme: Scheme, edges: np.ndarray) -> np.ndarray:
    from wmprop.generation.kernels import cpu

    rng, rows, size = np.random.default_rng(0), 4096, constants.MADE_UP_VOCABULARY
    # Zipf's law, from nearly flat to one certain token, with the ranks' weights jumbled.
    slopes = np.geomspace(*constants.MADE_UP_SLOPES, rows)[:, None]
    logits = -slopes * np.log(np.arange(size) + rng.random((rows, size)) * 0.9 + 0.55)
    logits = special.log_softmax(logits, axis=1).astype(np.float32)
    counts = np.zeros((len(edges) - 1, GRADES))
    for batch in range(constants.MADE_UP_TOKENS // rows):
        contexts, noise = rng.integers(2**31, size=(rows, 4)), keyed.private_states(np.arange(rows), batch, 0)
        tokens = scheme.sample(cpu, logits.copy(), 1, contexts, noise)
        bins = np.searchsorted(edges[1:-1], scheme.pivots(1, contexts, tokens))
        np.add.at(counts, (bins, grades_of(-logits[np.arange(rows), tokens], rng)), 1)
    # A grade that was seldom drawn leans on the one before it; a certain token says nothing.
    chances, previous = np.empty_like(counts), np.diff(edges)
    for grade, column in enumerate(counts.T):
        previous = chances[:, grade] = (column + constants.LEANING * previous) / (column.sum() + constants.LEANING)
    return chances
