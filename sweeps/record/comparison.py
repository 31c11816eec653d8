"""Estimators against each other, always on the texts that both answered."""

import numpy as np
import pandas as pd

from sweeps.record import wording
from sweeps.record.averages import SERIES, clustered_means
from sweeps.record.measures import DOCUMENT_ERROR, ERROR, PASSAGE_ERROR, Measure, is_per_document, observe
from sweeps.record.results import BOUNDS, KIND, UNWATERMARKED, Groups, Labels, Results
from sweeps.stages.evaluate import TUNED


def differences(own: pd.DataFrame, other: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """By `keys`, from two sets of observations: the means `own` and `other`, and their difference's `mean`, `low`,
    `high` and `count`."""
    pairs = own.merge(other[["unit", "value"]], on="unit", suffixes=("", "_other"))
    found = clustered_means(pairs.assign(value=pairs.value - pairs.value_other), keys)
    found["own"] = clustered_means(pairs, keys)["mean"]
    return found.assign(other=found.own - found["mean"]).reset_index()


def comparable(results: Results, measure: Measure) -> Groups:
    """The largest groups whose errors mean the same. The protocol decides which positions a truth counts."""
    merged = [axis for axis in results.axes if axis != "protocol"]
    return results.groups(merged, [KIND, BOUNDS] if measure.has_bounds else [KIND])


def overall(results: Results) -> dict[str, float]:
    """Each estimator's mean error. Where a sweep has errors of several meanings, the unusual ones get a suffix."""
    groups, rows = comparable(results, ERROR), observe(results, ERROR)
    suffixes = {
        group: "_unwatermarked" * (labels.get(KIND) == UNWATERMARKED)
        + "_paper" * (labels.get("protocol") == "paper")
        + "_with_bounds" * (BOUNDS in labels)
        for group, labels in enumerate(groups.labels)
    }
    means = rows.groupby(["estimator", rows.cell.map(groups.of_cells).map(suffixes)]).value.mean()
    return {f"{name}/mean_abs_error{suffix}": error for (name, suffix), error in means.items()}


def verdicts(results: Results) -> list[str]:
    """A sentence on the best estimator, for each kind of text and of truth."""
    found = []
    of_tokens = DOCUMENT_ERROR if is_per_document(results, DOCUMENT_ERROR) else ERROR
    for measure, subject in ((of_tokens, "the share of tokens"), (PASSAGE_ERROR, "the share in passages")):
        groups, rows = comparable(results, measure), observe(results, measure)
        rows = rows[rows.estimator.isin([name for name in results.estimators if not name.endswith(TUNED)])]
        for group, own in rows.groupby(rows.cell.map(groups.of_cells)):
            found.append(f"For {subject}{_where(groups.labels[group])}, {_verdict(results, measure, own)}")
    return found


def _where(labels: Labels) -> str:
    kind = f" of {labels[KIND]} text" if KIND in labels else ""
    kind += f" where {labels[BOUNDS]} can give only a lower bound" if BOUNDS in labels else ""
    return kind + (f" under protocol={labels['protocol']}" if "protocol" in labels else "")


def _verdict(results: Results, measure: Measure, rows: pd.DataFrame) -> str:
    series = {wording.display_name(*key): own for key, own in rows.groupby(SERIES)}
    best, *others = _ranked(series)
    texts = "documents" if is_per_document(results, measure) else "cells"
    second = next((name for name in others if series[name].unit.isin(series[best].unit).any()), None)
    if second is None:
        error = np.average(series[best].value, weights=series[best].weight)
        return f"{best} has a mean error of {error:.3f} on {len(series[best]):,} {texts}, and no other to compare."
    (pair,) = differences(series[second].assign(group=0), series[best], ["group"]).to_dict("records")
    least, other = _told_apart(pair["other"], pair["own"])
    numbers = f"a mean error of {least} against {other} for {second}, on {pair['count']:,} {texts}"
    if texts == "cells" or np.isnan(pair["low"]):
        return f"the best estimator is {best}: {numbers}."
    lead = f"95% interval of its lead: {pair['low']:.4f} to {pair['high']:.4f}"
    return f"the best estimator is {best}{'' if pair['low'] > 0 else ', though not clearly'}: {numbers} ({lead})."


def _told_apart(first: float, second: float) -> tuple[str, str]:
    digits = next((digits for digits in (3, 4, 5) if round(first, digits) != round(second, digits)), 3)
    return f"{first:.{digits}f}", f"{second:.{digits}f}"


def _ranked(series: dict[str, pd.DataFrame]) -> list[str]:
    """By how few others beat each on the texts that both answered, so that declining the hard ones gains nothing."""
    errors = pd.DataFrame(
        {name: pd.Series((own.value * own.weight).to_numpy(), own.unit) for name, own in series.items()}
    )
    losses = {name: sum((errors[name] - errors[other]).sum() > 0 for other in series) for name in series}
    return sorted(series, key=lambda name: (losses[name], np.average(series[name].value, weights=series[name].weight)))
