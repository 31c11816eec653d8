"""The evaluate stage, the last of a cell: its estimates against the truth."""

import re
from dataclasses import dataclass

import numpy as np

from sweeps.stages.base import Given, Result, Stage
from sweeps.stages.estimate import RunEstimator
from sweeps.stages.mixing import Mixture
from wmprop import ragged
from wmprop.estimation.stats.histograms import histogram
from wmprop.watermark.pivots import Pivots

TUNED = "_tuned_on_truth"
CDF_EDGES = np.linspace(0, 1, 51)
DETECTED_BELOW = 0.01


@dataclass(frozen=True, eq=False, kw_only=True)
class Evaluate(Stage):
    """Gives `metrics`, `statuses` and `document_seconds`; the pivots' `cdf`; and each document's `tokens`, `truth`
    and, as `answers/<estimator>`, estimates."""

    kind = "evaluate"
    continues = ("text", "pivots", "estimates")

    text: tuple[Stage, ...]
    pivots: Stage
    estimates: tuple[RunEstimator, ...]
    names: tuple[str, ...]
    """Of those estimates, as the user calls their estimators."""
    measures: tuple[Stage, ...]
    """Stages whose notes hold further `metrics`."""
    mixture: Mixture | None

    def run(self, given: Given) -> Result:
        pivots, truth = given.pivots(self.pivots), given.truth(self.text)
        if self.mixture:
            pivots, kept = self.mixture.draw(given, self.pivots)
            truth = None if truth is None else truth & kept
        judge = _Judge(pivots, truth)
        metrics, statuses, seconds = judge.of_text(), {}, {}
        arrays = {"cdf": np.cumsum(histogram(pivots, CDF_EDGES).shares), "tokens": judge.scored, "truth": judge.truths}
        for name, stage in zip(self.names, self.estimates, strict=True):
            result, documents = given[stage], given[stage].arrays["documents"]
            metrics |= _named(name, judge.of_corpus(result) | judge.of_documents(documents))
            metrics |= _named(name + TUNED, judge.of_best(result.arrays["choices"]))
            if result.notes["status"] != "ok":
                statuses[name] = f"{result.notes['status']}: {result.notes['message']}"
            if len(documents):
                arrays[f"answers/{name}"], seconds[name] = documents, result.notes["seconds"]
        for measure in self.measures:
            metrics |= given[measure].notes["metrics"]
        return Result(arrays, {"metrics": metrics, "statuses": statuses, "document_seconds": seconds})


def _named(estimator: str, metrics: dict[str, float]) -> dict[str, float]:
    """An estimator names its own details, and MLflow refuses most punctuation."""
    return {f"{estimator}/" + re.sub(r"[^\w-]", "_", name): float(value) for name, value in metrics.items()}


class _Judge:
    def __init__(self, pivots: Pivots, truth: np.ndarray | None) -> None:
        self.pivots = pivots
        self.marks = None if truth is None else truth & pivots.flat_scored
        self.truth = None if self.marks is None else np.count_nonzero(self.marks) / pivots.scored_tokens
        self.scored = ragged.sums(pivots.flat_scored, pivots.offsets)
        self.truths = np.full(len(pivots), np.nan)
        """Of each document."""
        if self.marks is not None:
            np.divide(ragged.sums(self.marks, pivots.offsets), self.scored, self.truths, where=self.scored > 0)

    def of_text(self) -> dict[str, float]:
        scored, with_context = self.pivots.scored_tokens, np.count_nonzero(~np.isnan(self.pivots.flat))
        sizes = {"scored_tokens": scored, "scored_share": scored / with_context}
        return sizes if self.truth is None else {"truth": self.truth, **sizes}

    def of_corpus(self, result: Result) -> dict[str, float]:
        (whole,) = result.arrays["whole"]
        if np.isnan(whole["estimate"]):
            return {}
        metrics = {name: whole[name] for name in ("estimate", "p_value", "low", "high") if not np.isnan(whole[name])}
        metrics |= {name: value for name, value in result.notes["details"].items() if name not in metrics}
        if self.marks is None:
            return metrics
        metrics["abs_error"] = abs(whole["estimate"] - self.truth)
        if "flagged" in result.arrays:
            flagged = result.arrays["flagged"] & self.pivots.flat_scored
            if union := np.count_nonzero(flagged | self.marks):
                metrics["iou"] = np.count_nonzero(flagged & self.marks) / union
        return metrics

    def of_best(self, choices: np.ndarray) -> dict[str, float]:
        if self.truth is None or np.isnan(choices["estimate"]).all():
            return {}
        best = choices["estimate"][np.nanargmin(np.abs(choices["estimate"] - self.truth))]
        return {"estimate": best, "abs_error": abs(best - self.truth)}

    def of_documents(self, answers: np.ndarray) -> dict[str, float]:
        answered = ~np.isnan(answers["estimate"])
        metrics = {} if answered.all() else {"document_declined": 1 - answered.mean()}
        if not answered.any():
            return metrics
        answers, truths = answers[answered], self.truths[answered]
        metrics["document_detected"] = np.mean(answers["p_value"] <= DETECTED_BELOW)
        if self.marks is None:
            return metrics
        # Each document counts by its scored tokens, so that one stuck in a loop, with a handful, cannot dominate.
        errors, weights = answers["estimate"] - truths, self.scored[answered] / self.scored[answered].sum()
        metrics |= {"document_abs_error": weights @ np.abs(errors), "document_bias": weights @ errors}
        if not np.isnan(answers["low"]).any():
            needed = 2 * np.quantile(np.abs(errors), 0.95, weights=weights, method="inverted_cdf")
            metrics["document_coverage"] = weights @ ((answers["low"] <= truths) & (truths <= answers["high"]))
            metrics |= {"document_width": weights @ (answers["high"] - answers["low"]), "document_needed_width": needed}
        return metrics
