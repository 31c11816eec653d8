"""WPL (Zhao et al., arXiv 2410.03600): smooth the scores with Aligator, and report the share above a threshold."""

from dataclasses import dataclass, replace

import numpy as np
from numba import njit

from wmprop import ragged
from wmprop.checks import choice, number
from wmprop.estimation.estimators.base import Estimator
from wmprop.estimation.references import Reference
from wmprop.estimation.results import Estimate
from wmprop.generation.kernels.floats import FAST, exp
from wmprop.watermark.pivots import Pivots

f32 = np.float32
THRESHOLDS = {"surprise": (1.3, 1.5, 1.7), "pivot": (0.73**2, 0.75**2, 0.77**2)}
SHORTEST_LEVEL, SHIFTS = 5, 30


@njit(cache=True, nogil=True, fastmath=FAST, error_model="numpy")
def _forecast(scores: np.ndarray, backward: bool) -> np.ndarray:
    """One pass over every column of (position, shift). The columns share their experts' bounds, so they vectorise."""
    count, shifts = scores.shape
    forecasts = np.full((count, shifts), np.nan, np.float32)
    weights, means = np.ones((64, shifts)), np.zeros((64, shifts), np.float32)
    experts, seen = np.zeros(64, np.int64), np.zeros(64, np.int64)
    previous, least = np.zeros(shifts, np.float32), np.empty(shifts, np.float32)
    before, after, forecast = np.empty(shifts), np.empty(shifts), np.empty(shifts)
    for index in range(count - 1, -1, -1) if backward else range(count):
        score, position, top = scores[index], index + 1, SHORTEST_LEVEL
        while position >> top >= 1 and (((position >> top) + 1) << top) - 1 <= count:
            if experts[top] != position >> top:
                experts[top], seen[top] = position >> top, 0
                for shift in range(shifts):
                    weights[top, shift], means[top, shift] = 1, previous[shift]
            top += 1
        previous = score
        if top == SHORTEST_LEVEL:
            continue
        before[:], after[:], forecast[:], least[:] = 0, 0, 0, np.inf
        for level in range(SHORTEST_LEVEL, top):
            weight, mean = weights[level], means[level]
            for shift in range(shifts):
                before[shift] += weight[shift]
                forecast[shift] += weight[shift] * mean[shift]
                least[shift] = min(least[shift], (score[shift] - mean[shift]) * (score[shift] - mean[shift]))
        for level in range(SHORTEST_LEVEL, top):
            seen[level] += 1
            weight, mean, rate = weights[level], means[level], f32(1 / seen[level])
            for shift in range(shifts):
                miss = score[shift] - mean[shift]
                # The total is restored below, so losses can count from the least, which keeps `exp` in range.
                factor = exp(max(f32(0.5) * (least[shift] - miss * miss), f32(-79)))
                weight[shift] = max(weight[shift] * factor, 1e-250)
                mean[shift] += rate * miss
                after[shift] += weight[shift]
        for shift in range(shifts):
            forecasts[index, shift] = forecast[shift] / before[shift]
            after[shift] = before[shift] / after[shift]
        for level in range(SHORTEST_LEVEL, top):
            for shift in range(shifts):
                weights[level, shift] *= after[shift]
    return forecasts


def surprise(values: np.ndarray) -> np.ndarray:
    """-log(1 - Y): standard exponential without a watermark."""
    return -np.log(np.maximum((1 - values).astype(np.float32), np.float32(2**-25)))


def smooth(scores: np.ndarray) -> np.ndarray:
    """The mean forecast over both directions and all circular shifts; NaN where no expert ever reaches."""
    shifts = range(0, len(scores), max(1, len(scores) // SHIFTS))
    rolled = np.zeros((len(scores), -(-len(shifts) // 16) * 16), np.float32)  # whole vector registers
    for column, shift in enumerate(shifts):
        rolled[:, column] = np.roll(scores, shift)
    forecasts = _forecast(rolled, False)
    forecasts += _forecast(rolled, True)
    total, defined = np.zeros(len(scores)), np.zeros(len(scores))
    for column, shift in enumerate(shifts):
        forecast = np.roll(forecasts[:, column], -shift)
        total += np.nan_to_num(forecast) / 2
        defined += ~np.isnan(forecast)
    return np.where(defined > 0, total / defined.clip(1), np.nan)


@dataclass(frozen=True)
class Wpl(Estimator):
    threshold: float | None = None
    """None: the middle one of the paper's three."""
    scores: str | None = None
    """What is smoothed. None: "pivot" for the inverse scheme, else "surprise", which is -log(1 - pivot)."""

    def __post_init__(self) -> None:
        choice("scores", self.scores, [None, *THRESHOLDS])
        if self.threshold is not None:
            number("threshold", self.threshold, 0)

    def _kind(self, pivots: Pivots) -> str:
        return self.scores or ("pivot" if (pivots.settings or {}).get("method") == "inverse" else "surprise")

    def estimate(self, pivots: Pivots, reference: Reference | None) -> Estimate:
        if pivots.scored_tokens < 2 ** (SHORTEST_LEVEL + 1):
            return Estimate.declined(f"wpl needs at least {2 ** (SHORTEST_LEVEL + 1)} scored tokens")
        kind, values = self._kind(pivots), pivots.flat[pivots.flat_scored]
        smoothed = pivots.memo(("wpl", kind), lambda: smooth(values if kind == "pivot" else surprise(values)))
        flags = np.zeros(len(pivots.flat))
        flags[pivots.flat_scored] = smoothed > (THRESHOLDS[kind][1] if self.threshold is None else self.threshold)
        # A position that is not scored lies in a passage if the next scored one does.
        following = (np.cumsum(pivots.flat_scored) - pivots.flat_scored).clip(max=len(values) - 1)
        inside = flags[pivots.flat_scored][following]
        return Estimate(
            float(flags.sum() / len(values)),
            probabilities=ragged.split(flags, pivots.offsets),
            passage_share=float(inside.mean()),
            in_passage=ragged.split(inside, pivots.offsets),
        )

    def paper_choices(self, pivots: Pivots) -> list[Estimator]:
        return [replace(self, threshold=threshold) for threshold in THRESHOLDS[self._kind(pivots)]]
