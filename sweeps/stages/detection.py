"""How well p-values tell watermarked documents from a matching unwatermarked corpus."""

import numpy as np

ROC_RATES = np.round(np.geomspace(0.001, 1, 61), 6)
"""The false-positive rates at which a ROC curve is stored."""
LEVEL = 0.01


def p_values(answers: np.ndarray) -> np.ndarray:
    """An estimator that declines a document has found nothing in it."""
    return np.nan_to_num(answers["p_value"], nan=1.0)


def thresholds(negatives: np.ndarray, rates: np.ndarray | float) -> np.ndarray:
    """A new unwatermarked document has a p-value below each with a chance of at most its rate.

    That chance is k / (n + 1) for the k-th least of n. NaN where they are too few for the rate.
    """
    ranks = np.floor(np.asarray(rates) * (len(negatives) + 1) + 1e-9).astype(int)
    return np.concatenate([[np.nan], np.sort(negatives), [np.inf]])[ranks]


def roc(positives: np.ndarray, negatives: np.ndarray) -> np.ndarray:
    """The true-positive rate at each of ROC_RATES."""
    limits = thresholds(negatives, ROC_RATES)
    return np.where(np.isnan(limits), np.nan, np.searchsorted(np.sort(positives), limits) / len(positives))


def auc(positives: np.ndarray, negatives: np.ndarray) -> float:
    """The chance that a watermarked document has the lower p-value of a pair. A tie counts half."""
    ordered = np.sort(negatives)
    below = np.searchsorted(ordered, positives, "left") + np.searchsorted(ordered, positives, "right")
    return float(1 - below.mean() / (2 * len(negatives)))
