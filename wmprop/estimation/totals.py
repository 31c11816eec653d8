"""The one estimator for many blocks together: a corpus, or a long document. It keeps only sums."""

import math
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np

from wmprop.estimation import constants
from wmprop.estimation.constants import GRADES
from wmprop.estimation.likelihoods import Likelihood
from wmprop.estimation.model import Model
from wmprop.estimation.passages import PassageSums
from wmprop.estimation.predictability import Predictability
from wmprop.estimation.references import POOR_FIT_MESSAGE
from wmprop.estimation.results import Estimate
from wmprop.estimation.stats import mixture
from wmprop.estimation.stats.detection import Tally, either
from wmprop.estimation.stats.histograms import histogram
from wmprop.estimation.stats.mixture import Counts, Watermarked
from wmprop.estimation.stats.phrases import Duplication
from wmprop.watermark.pivots import Pivots
from wmprop.watermark.schemes.gumbel import Gumbel

SHARES = np.linspace(0, 1, 2001)
QUANTILES = (0.025, 0.5, 0.975)


@dataclass
class Significance:
    """Of several documents: the test of all their distinct phrases, and the mean of their likelihood ratios."""

    tally: Tally = field(default_factory=Tally)
    log_evidence_sum: float = -math.inf
    count: int = 0

    def add(self, other: "Significance") -> None:
        """Its tally must hold no phrase that this one has."""
        self.tally.add(other.tally)
        self.log_evidence_sum = float(np.logaddexp(self.log_evidence_sum, other.log_evidence_sum))
        self.count += other.count

    @property
    def log_evidence(self) -> float:
        return self.log_evidence_sum - math.log(max(self.count, 1))

    def log_p_value(self) -> float:
        return either(self.tally.log_p_value(), self.log_evidence)


class Total:
    """It holds no model, so that it is small to send to another process."""

    def __init__(self, edges: np.ndarray) -> None:
        self.edges, self.counts = edges, np.zeros(len(edges) - 1)
        self.duplication, self.passages = Duplication(), PassageSums()
        self.size = self.unjudged = 0.0
        """Characters in all, and those of which nothing can be said."""
        self.silent = np.zeros(2)
        """The scored tokens and the characters of code that shows no watermark, in blocks that do."""
        self.signal = self.signal_squares = 0.0
        """Over the blocks, of about how many watermarked tokens each has."""

    def add_pivots(self, model: Model, pivots: Pivots) -> None:
        """Of whole blocks."""
        observed = histogram(pivots, self.edges)
        sums, sizes = observed.block_sums(_rough_weights(model))
        signals = np.minimum(np.maximum(sums, 0), sizes)
        self.counts += observed.totals
        self.signal, self.signal_squares = self.signal + signals.sum(), self.signal_squares + signals @ signals
        self.duplication.add(pivots)

    def add(self, other: "Total") -> None:
        """It may be of another keying, whose bins differ a little."""
        self.counts += _rebinned(other.counts, other.edges, self.edges)
        self.duplication.merge(other.duplication)
        self.passages.add(other.passages)
        self.silent += other.silent
        self.size, self.unjudged = self.size + other.size, self.unjudged + other.unjudged
        self.signal, self.signal_squares = self.signal + other.signal, self.signal_squares + other.signal_squares

    def estimate(self, model: Model) -> Estimate:
        """Without passages where only pivots were added."""
        count, result = self.counts.sum(), Estimate(0.0)
        if self.size:
            inside, sizes = self.passages.draws(model) / np.array([[count], [self.size]])
            low, median, high = np.quantile(sizes, QUANTILES)
            low = max(low - constants.TOTAL_SLACK, low * (1 - constants.MOST_SLACK))
            reach = np.array([low, high + constants.TOTAL_SLACK + self.unjudged / self.size])
            interval = tuple(reach.clip(0, 1).tolist())
            result = replace(result, passage_share=float(median.clip(0, 1)), passage_interval=interval)
            # The grid is finer where neither the passages nor the histogram's noise could reach a large share.
            top = min(max(4 * inside.max(), 50 / math.sqrt(count)), 1.0)
            intact = self.passages.draws(model, intact=True)[0] / count
            prior = _share_prior(intact / top, inside / top, model.origin.intact)
        else:
            top, prior = 1.0, _share_prior(np.ones(1), np.ones(1), model.origin.intact)
            prior[0] += constants.EMPTY
        watermarked, chances = _distributions(model)
        fit = mixture.fit(self.histogram, watermarked, top * SHARES)
        joint = np.exp(fit.log_likelihoods - fit.log_likelihoods.max()) * chances[:, None] * prior
        running = np.cumsum(joint.sum(axis=0)) / joint.sum()
        low, median, high = (top * SHARES[np.searchsorted(running, QUANTILES)]).tolist()
        step = float(top * SHARES[1])
        result = replace(result, proportion=median, interval=(max(low - step, 0.0), min(high + step, 1.0)))
        if model.reference is None:
            return result
        return judged(result, float(fit.p_values[0]), joint[0].sum() / joint.sum())

    @property
    def histogram(self) -> Counts:
        concentration = self.signal_squares / self.signal**2 if self.signal else 1.0
        return Counts(self.counts, np.diff(self.edges), self.duplication.factor, concentration)


def judged(result: Estimate, fit_p_value: float, chance_of_match: float) -> Estimate:
    """With what became of the reference."""
    if fit_p_value < constants.POOR_FIT or chance_of_match < constants.DOUBTED_BELOW:
        result = replace(result, status="poor_fit", message=POOR_FIT_MESSAGE)
    return replace(result, fit_p_value=fit_p_value)


def _rebinned(counts: np.ndarray, edges: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    return counts if edges is wanted else np.diff(np.interp(wanted, edges, np.append(0, np.cumsum(counts))))


def _share_prior(if_intact: np.ndarray, inside: np.ndarray, chance: float) -> np.ndarray:
    """Over SHARES, from draws of the share in passages: with this chance it has all its marks, else any part."""
    intact, diluted = (
        np.bincount((draws.clip(0, 1) * (len(SHARES) - 1)).round().astype(int), minlength=len(SHARES)) / len(draws)
        for draws in (if_intact, inside)
    )
    diluted = np.cumsum((diluted / np.arange(1, len(SHARES) + 1))[::-1])[::-1]
    # The even part lets a histogram that shows more marks than the passages hold overrule them.
    return chance * intact + (1 - chance) * diluted + constants.OUTLYING / len(SHARES)


@lru_cache(maxsize=16)
def _rough_weights(model: Model) -> np.ndarray:
    """For each bin: their mean is 0 without a watermark, and 1 with a typical one."""
    (watermarked, chances), null = _distributions(model), model.likelihood.null
    signal = chances @ watermarked.chances - null
    weights = signal / (signal + 2 * null)
    return (weights - null @ weights) / (signal @ weights)


@lru_cache(maxsize=16)
def _distributions(model: Model) -> tuple[Watermarked, np.ndarray]:
    """What the watermarked pivots' histogram may be, and the prior chance of each. A reference's own comes first."""
    general = _of_candidates(model.general, model.likelihood)
    if model.reference is None:
        return general, model.general.prior
    own = model.reference.histograms(model.likelihood).watermarked
    drifting = _of_candidates(model.reference.candidates(model.likelihood), model.likelihood)
    similar = Watermarked(own.chances, own.common + drifting.between.mean(axis=0), drifting.between.mean(axis=0)[None])
    chances = np.array([constants.MATCHING, constants.SIMILAR, *constants.UNRELATED * model.general.prior])
    return Watermarked.join([own, similar, general]), chances


def _of_candidates(candidates: Predictability, likelihood: Likelihood) -> Watermarked:
    grades, chances = candidates.overall, candidates.overall @ likelihood.bin_chances.T
    distances = np.subtract.outer(np.arange(GRADES), np.arange(GRADES))
    drift = _after_softmax(grades, np.exp(-np.abs(distances) / constants.DRIFT_REACH))
    drift = likelihood.bin_chances @ drift @ likelihood.bin_chances.T
    error = constants.EXACT_FORM_ERROR if type(likelihood.scheme) is Gumbel else constants.FORM_ERROR
    # An error in the likelihood lies in the marked tokens that were not certain.
    form = _after_softmax(chances, np.eye(chances.shape[1])) * (error * candidates.evidence[:, None, None]) ** 2
    return Watermarked(chances, constants.CORPUS_DRIFT**2 * drift + form, constants.DOCUMENT_DRIFT**2 * drift)


def _after_softmax(chances: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Of each row of `chances`, from the covariance of their logarithms."""
    slopes = chances[:, :, None] * (np.eye(chances.shape[1]) - chances[:, None, :])
    return slopes @ covariance @ slopes
