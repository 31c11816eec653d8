"""For those who have the generating model: likelihood ratios from its own probabilities, with no reference.

A Gumbel-watermarked token beats every rival in the keyed draw; any other token does so only with its probability P.
The exact ratio is therefore 1{it wins} / P. A missing prompt, an edit or a wrong temperature blurs P, so the ratio is
averaged over an error in the token's log-odds. That error's size is fitted, and if it is large the estimator declines.
"""

from dataclasses import dataclass
from functools import cache
from itertools import pairwise, product
from typing import ClassVar

import numpy as np

from wmprop import ragged
from wmprop.checks import number
from wmprop.estimation import constants
from wmprop.estimation.estimators.base import Estimator
from wmprop.estimation.model import Prior
from wmprop.estimation.posteriors import Counted, Posterior, examine, weigh
from wmprop.estimation.predictability import Predictability, built_in
from wmprop.estimation.references import Reference
from wmprop.estimation.results import Estimate
from wmprop.estimation.stats.chain import REGIMES, Observed
from wmprop.watermark.pivots import REPLAY_TEMPERATURES as TEMPERATURES
from wmprop.watermark.pivots import Pivots


def prompt_blur(positions: np.ndarray) -> np.ndarray:
    """The error that a missing prompt leaves in the log-odds, as it fades along the text."""
    size, delay, fading = constants.PROMPT_BLUR
    return size / (positions + delay) ** fading


def ratio(log_odds: np.ndarray, deficit: np.ndarray, blur: np.ndarray | float) -> np.ndarray:
    """The mean of 1{wins} / P over an asymmetric Laplace error. The token wins where its `deficit` is below 0."""
    upward, gap = (1 + blur) / (2 + blur), np.abs(deficit)
    slow, fast = np.exp(-gap / blur), np.exp(-gap - gap / blur)
    chance = np.where(deficit < 0, 1 - (1 - upward) * fast, upward * slow)
    tilted = np.where(deficit < 0, 1 / (2 + blur) + upward * (1 - slow), fast / (2 + blur))
    return chance + np.exp(-log_odds.clip(-40)) * tilted


@dataclass(frozen=True)
class Replay(Estimator):
    temperature: float | None = None
    """None: unknown, and fitted."""
    needs_replay: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if self.temperature is not None:
            number("temperature", self.temperature, TEMPERATURES[0], TEMPERATURES[-1])

    def estimate(self, pivots: Pivots, reference: Reference | None) -> Estimate:
        replayed = pivots.replayed
        assert replayed is not None
        temperatures = constants.FITTED_TEMPERATURES if self.temperature is None else np.array([self.temperature])
        # Log-odds are nearly linear in the inverse temperature.
        blend = np.array([np.interp(-1 / temperatures, -1 / TEMPERATURES, row) for row in np.eye(len(TEMPERATURES))])
        positions = np.arange(len(pivots.flat)) - np.repeat(pivots.offsets[:-1], np.diff(pivots.offsets))
        errors = list(product(constants.BLURS, (0, 1)))

        def ratios(window: slice) -> np.ndarray:
            log_odds, rival = (replayed[window].transpose(2, 0, 1) @ blend).transpose(0, 2, 1)
            deficit = np.log(-np.log(pivots.flat[window])) + rival - log_odds
            fading, outlier = prompt_blur(positions[window]), ratio(log_odds, deficit, constants.OUTLIER_BLUR)
            found = np.array([ratio(log_odds, deficit, np.hypot(blur, missing * fading)) for blur, missing in errors])
            found = ((1 - constants.OUTLIERS) * found + constants.OUTLIERS * outlier).clip(1e-6, 1e8)
            found = np.where(pivots.flat_scored[window] & np.isfinite(found), found, 1)
            return np.repeat(found.reshape(-1, found.shape[-1]).T[:, :, None], REGIMES, axis=2).astype(np.float32, "C")

        prior = _prior(len(errors) * len(temperatures))
        parts = [
            _examine(ratios(slice(*ends)), prior, pivots.flat_scored[slice(*ends)]) for ends in pairwise(pivots.blocks)
        ]
        marked = np.array([part.chance * part.amounts.marked.mean() for part in parts]) + 1e-9
        fitted = (marked @ [part.weights for part in parts] / marked.sum()).reshape(len(errors), len(temperatures), -1)
        blurs, chances = np.array(errors)[:, 0], fitted.sum(axis=(1, 2))
        details = {"temperature": float(fitted.sum(axis=(0, 2)) @ temperatures), "blur": float(chances @ blurs)}
        if chances[blurs >= constants.TOO_BLURRED].sum() > constants.DECLINING:
            return Estimate.declined(
                "the model does not reproduce the watermarked tokens: the text was edited, cut by top-k or top-p, "
                "or written by another model, and replay would be biased; use adaptive"
            )
        proportion, (low, high) = _add_up(parts, ragged.sums(pivots.flat_scored, pivots.blocks))
        in_runs = fitted.sum(axis=(0, 1)) @ [
            layout.renewal < 1 or layout.retention == 1 for layout in constants.BARE.layouts
        ]
        missed = constants.MISSED_PER_BLUR * details["blur"] * float(in_runs) * proportion
        probabilities = ragged.split(np.concatenate([part.chance * part.marked for part in parts]), pivots.offsets)
        interval = max(low - constants.REPLAY_SLACK, 0.0), min(high + constants.REPLAY_SLACK + missed, 1.0)
        return Estimate(proportion, interval, probabilities=probabilities, details=details)


@cache
def _prior(candidates: int) -> Prior:
    """The model says how predictable each token is, so the regimes are all alike."""
    return Prior.of(
        Predictability.join([built_in().take([0])] * candidates, [1.0] * candidates), constants.BARE.layouts
    )


def _examine(ratios: np.ndarray, prior: Prior, scored: np.ndarray) -> Posterior:
    ones = np.ones(len(scored), np.float32)
    observed = Observed(ratios, ones, ones)
    return examine(observed, prior, weigh(observed, prior), Counted(0, scored.astype(np.float32), ones))


def _add_up(parts: list[Posterior], counts: np.ndarray) -> tuple[float, tuple[float, float]]:
    """Each block's own result is sharp, so their sum needs no help from the corpus."""
    found = [
        part.summary(part.amounts.marked / count, count) for part, count in zip(parts, counts.clip(1), strict=True)
    ]
    if len(found) == 1:
        return found[0]
    proportion = float(counts @ [share for share, _ in found] / counts.sum())
    margins = counts * [(high - low) / 2 for _, (low, high) in found] / counts.sum()
    margin = float(np.hypot(np.linalg.norm(margins), constants.SHARED_ERROR * margins.sum()))
    return proportion, (max(proportion - margin, 0.0), min(proportion + margin, 1.0))
