"""Means of a measure over groups of cells, with their uncertainty."""

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from sweeps.record.measures import Measure, has_trials, is_per_document, observe
from sweeps.record.results import Results

UPPER = 0.975  # the quantile that ends a 95% interval
SERIES = ["estimator", "lower_bound"]
"""An estimator's lower bounds are never pooled with its estimates."""


def average(results: Results, measure: Measure, groups: pd.Series) -> pd.DataFrame:
    """A row for each `group` and series: `mean`, `low`, `high`, `count`, and over cells their `std`.

    Only texts that all of a group's estimators answered count. Over documents or trials, `low` and `high` are a 95%
    interval; over cells, they are the least and the greatest value.
    """
    if (rows := observe(results, measure)).empty:
        return pd.DataFrame(columns=["group", *SERIES, "mean", "low", "high", "count"])
    rows = rows.assign(group=rows.cell.map(groups)).dropna(subset="group")
    rows = rows[rows.groupby("unit").value.transform("size") == rows.groupby("group").estimator.transform("nunique")]
    keys = ["group", *SERIES]
    if is_per_document(results, measure):
        return clustered_means(rows, keys, measure).reset_index()
    found = rows.groupby(keys).value.agg(mean="mean", low="min", high="max", count="size", std="std")
    if has_trials(results, measure):  # the cells of one seed may share their trials
        found["low"], found["high"] = wilson(
            found["mean"], rows.drop_duplicates([*keys, "cluster"]).groupby(keys).weight.sum()
        )
    return found.reset_index()


def wilson(rate: pd.Series, trials: pd.Series) -> tuple[pd.Series, pd.Series]:
    """The 95% interval of a rate. It keeps a width where every trial succeeds."""
    pull = ndtri(UPPER) ** 2 / trials
    centre, reach = rate + pull / 2, np.sqrt(pull * rate * (1 - rate) + pull**2 / 4)
    return (centre - reach) / (1 + pull), (centre + reach) / (1 + pull)


def clustered_means(rows: pd.DataFrame, keys: list[str], measure: Measure | None = None) -> pd.DataFrame:
    """By `keys`, the weighted mean of `value` with a 95% interval that takes only whole clusters as independent."""
    sums = (
        rows.assign(total=rows.value * rows.weight, count=1)
        .groupby([*keys, "cluster"])[["total", "weight", "count"]]
        .sum()
    )
    whole = sums.groupby(keys).transform("sum")
    # The variance of a ratio of sums, from the residuals of its clusters (Cochran, Sampling Techniques, section 2.11).
    residuals = (sums.total - sums.weight * whole.total / whole.weight) / whole.weight
    found = (
        sums.assign(variance=residuals**2, squares=(sums.weight / whole.weight) ** 2, clusters=1).groupby(keys).sum()
    )
    mean, freedom = found.total / found.weight, (found.clusters - 1).where(found.clusters > 1)
    variance = found.variance * found.clusters / freedom
    reach = stdtrit(freedom, UPPER) * np.sqrt(variance)
    if measure and measure.is_rate:
        trials = (mean * (1 - mean) / variance).where(variance > 1e-12, 1 / found.squares)
        low, high = wilson(mean, trials.clip(upper=found["count"]))
    elif measure and measure.is_error:  # a few documents may make most of it, so the interval is of its logarithm
        factor = np.exp((reach / mean).where(mean > 0, reach))
        low, high = mean / factor, (mean * factor).clip(upper=1)
    else:
        low, high = mean - reach, mean + reach
    return pd.DataFrame({"mean": mean, "low": low, "high": high, "count": found["count"]})
