"""What is true of a scored corpus, and how an estimator's answers compare with it."""

import numpy as np

from sweeps.stages import detection
from sweeps.stages.base import Result
from wmprop import ragged
from wmprop.watermark.pivots import Pivots

Metrics = dict[str, float]


class Truth:
    """`marks` and `passage` are of each position, and None where they are not known. `sizes` are the characters that
    each stands for, or ones. `positive` says which documents were watermarked before any edit."""

    def __init__(
        self,
        pivots: Pivots,
        marks: np.ndarray | None,
        passage: np.ndarray | None,
        sizes: np.ndarray,
        positive: np.ndarray | None,
    ) -> None:
        self.pivots, self.passage, self.sizes, self.positive = pivots, passage, sizes, positive
        self.marks = None if marks is None else marks & pivots.flat_scored
        self.share = None if self.marks is None else np.count_nonzero(self.marks) / pivots.scored_tokens
        # These four are of each document.
        self.scored, self.lengths = self._sums(pivots.flat_scored), self._sums(sizes)
        self.shares = _ratios(None if self.marks is None else self._sums(self.marks), self.scored)
        self.passage_shares = _ratios(None if passage is None else self._sums(passage * sizes), self.lengths)

    def _sums(self, values: np.ndarray) -> np.ndarray:
        return ragged.sums(values, self.pivots.offsets)

    def of_text(self) -> Metrics:
        scored, with_context = self.pivots.scored_tokens, np.count_nonzero(~np.isnan(self.pivots.flat))
        metrics = {} if self.share is None else {"truth": self.share}
        if self.passage is not None:
            metrics["passage_truth"] = np.average(self.passage, weights=self.sizes)
        mean_length = len(self.pivots.flat) / len(self.pivots)
        return metrics | {"scored_tokens": scored, "scored_share": scored / with_context, "mean_length": mean_length}

    def of_corpus(self, result: Result) -> Metrics:
        (whole,) = result.arrays["whole"]
        if np.isnan(whole["estimate"]):
            return {}
        metrics = {name: whole[name] for name in whole.dtype.names if not np.isnan(whole[name])}
        metrics |= {name: value for name, value in result.notes["details"].items() if name not in metrics}
        if self.marks is None:
            return metrics
        metrics["abs_error"] = abs(whole["estimate"] - self.share)
        if "flagged" in result.arrays:
            flagged = result.arrays["flagged"] & self.pivots.flat_scored
            if union := np.count_nonzero(flagged | self.marks):
                metrics["iou"] = np.count_nonzero(flagged & self.marks) / union
        return metrics

    def of_best(self, choices: np.ndarray) -> Metrics:
        if self.share is None or np.isnan(choices["estimate"]).all():
            return {}
        best = choices["estimate"][np.nanargmin(np.abs(choices["estimate"] - self.share))]
        return {"estimate": best, "abs_error": abs(best - self.share)}

    def of_documents(self, answers: np.ndarray) -> Metrics:
        answered = ~np.isnan(answers["estimate"])
        metrics = {} if answered.all() else {"document_declined": 1 - answered.mean()}
        if answered.any():
            metrics["document_detected"] = np.mean(answers["p_value"][answered] <= detection.LEVEL)
        # Each document counts by its scored tokens, so that one stuck in a loop, with a handful, cannot dominate.
        numbers = answers["estimate"], answers["low"], answers["high"]
        return metrics | _errors("document", *numbers, self.shares, self.scored)

    def overlaps(self, result: Result) -> np.ndarray:
        """Of each document that has a passage: the IoU of what was found with it."""
        if self.passage is None or (found := result.arrays.get("passages")) is None:
            return np.full(len(self.pivots), np.nan)
        both, either = (self._sums(one * self.sizes) for one in (found & self.passage, found | self.passage))
        return _ratios(both, either * (self.passage_shares > 0))

    def of_passages(self, answers: np.ndarray, overlaps: np.ndarray) -> Metrics:
        numbers = answers["passage_share"], answers["passage_low"], answers["passage_high"]
        metrics = _errors("passage", *numbers, self.passage_shares, self.lengths)
        if (known := ~np.isnan(overlaps)).any():
            metrics["passage_iou"] = np.average(overlaps[known], weights=self.lengths[known])
        return metrics

    def of_detection(self, answers: np.ndarray, negatives: np.ndarray) -> tuple[Metrics, np.ndarray | None, np.ndarray]:
        """Also the ROC curve, and whether each watermarked document is a true positive at 1% false ones.

        Without `negatives`, the answers on a matching corpus, the corpus's own unwatermarked documents serve.
        """
        metrics: Metrics = {}
        curve, hits = None, np.full(len(answers), np.nan)
        if self.positive is None or np.isnan(answers["p_value"]).all():
            return metrics, curve, hits
        own = detection.p_values(answers)
        marked, plain = own[self.positive], detection.p_values(negatives) if len(negatives) else own[~self.positive]
        if len(marked):
            metrics["found"] = float(np.mean(marked <= detection.LEVEL))
        if len(plain):
            metrics["false_alarms"] = float(np.mean(plain <= detection.LEVEL))
            metrics["unwatermarked_scores"] = len(plain)
        if len(marked) and len(plain):
            metrics["auc"], curve = detection.auc(marked, plain), detection.roc(marked, plain)
            if not np.isnan(limit := detection.thresholds(plain, detection.LEVEL)):
                hits[self.positive] = marked < limit
                metrics["true_positives"] = float(np.mean(marked < limit))
        return metrics, curve, hits


def _ratios(parts: np.ndarray | None, wholes: np.ndarray) -> np.ndarray:
    ratios = np.full(len(wholes), np.nan)
    return ratios if parts is None else np.divide(parts, wholes, ratios, where=wholes > 0)


def _errors(
    name: str, estimates: np.ndarray, lows: np.ndarray, highs: np.ndarray, truths: np.ndarray, weights: np.ndarray
) -> Metrics:
    """Weighted means over the documents that have both an answer and a truth."""
    if not (known := ~np.isnan(estimates - truths)).any():
        return {}
    errors, weights = (estimates - truths)[known], weights[known] / weights[known].sum()
    metrics = {"abs_error": weights @ np.abs(errors), "bias": weights @ errors}
    if not np.isnan(widths := (highs - lows)[known]).any():
        metrics["coverage"] = weights @ ((lows <= truths) & (truths <= highs))[known]
        metrics["width"] = weights @ widths
        metrics["needed_width"] = 2 * np.quantile(np.abs(errors), 0.95, weights=weights, method="inverted_cdf")
    return {f"{name}_{metric}": value for metric, value in metrics.items()}
