"""Which cells make each point of a figure, which points each panel, and the numbers at the points."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sweeps.config.figures import TRUTH, is_numeric
from sweeps.record import measures
from sweeps.record.averages import average
from sweeps.record.measures import Measure, has_trials, is_per_document
from sweeps.record.results import REPLICATES, SHARES, Labels, Results, numbered

MAX_POINTS = 25
GUIDES = {measures.ESTIMATE: [measures.TRUTH, measures.LIMIT], measures.ERROR: [measures.MINIMAX]}


@dataclass(frozen=True)
class Curve:
    labels: Labels
    points: list[int]


@dataclass(frozen=True)
class Arrangement:
    x: str | None
    overlaid: Sequence[str]
    of_cells: pd.Series
    """The number of each cell's point. A cell that has no x has none."""
    positions: pd.Series
    """Of each point, on the x axis."""
    curves: list[Curve]
    pools_neighbours: bool = False


def arrange(results: Results, x: str | None, overlaid: Sequence[str]) -> Arrangement:
    if x == TRUTH and not results.has_truth:
        x = None
    if (x := x or default_x(results)) is None:
        groups = results.groups(REPLICATES)
        curves = [Curve(labels, [point]) for point, labels in enumerate(groups.labels)]
        return Arrangement(None, overlaid, groups.of_cells, pd.Series(0.0, range(len(curves))), curves)
    groups = results.groups((*REPLICATES, *(SHARES if x == TRUTH else [x])), apart=())
    cells = pd.DataFrame({"curve": groups.of_cells, "rate": "", "x": results.column(x).astype(float)})
    cells["along"] = cells.x
    if x == TRUTH:  # a curve follows epsilon or else the rate; if both vary, each rate gets a curve
        epsilon, rate = (results.column(axis) for axis in SHARES)
        mixes, edits = (values.groupby(cells.curve).transform("nunique") > 1 for values in (epsilon, rate))
        cells["along"], cells["rate"] = epsilon.where(mixes, rate).astype(float), rate.where(mixes & edits, "")
    cells = cells[cells.x.notna()]
    rank = cells.groupby(["curve", "rate"]).along.rank(method="dense") - 1
    cells["step"] = rank // (rank.max() // MAX_POINTS + 1)
    cells["point"] = numbered(cells[["curve", "rate", "step"]].assign(kind=results.kinds))
    positions = cells.groupby("point").x.mean()
    curves = [
        Curve(groups.labels[curve] | ({"edit_rate": rate} if rate else {}), list(own.point.unique()))
        for (curve, rate), own in cells.sort_values("curve", kind="stable").groupby(["curve", "rate"], sort=False)
    ]
    curves = _from_unedited(curves) if x in (TRUTH, "edit_rate") else curves
    return Arrangement(x, overlaid, cells.point, positions, curves, rank.max() >= MAX_POINTS)


def default_x(results: Results) -> str | None:
    """The truth if epsilon is swept, else the numeric axis with most values. An epsilon of 0 is only a control."""

    def most_values(axis: str, values: pd.Series) -> int:
        return values.groupby(results.groups((*REPLICATES, axis), apart=()).of_cells).nunique().max()

    columns = {axis: results.column(axis) for axis in results.axes if axis not in REPLICATES}
    counts = {axis: most_values(axis, values) for axis, values in columns.items() if is_numeric(values.dropna())}
    epsilons = counts.pop("epsilon", 0)
    others = [axis for axis in sorted(counts, key=lambda axis: -counts[axis]) if counts[axis] > 1]
    if epsilons - (results.column("epsilon").astype(float) == 0).any() > 1 or (epsilons > 1 and not others):
        return TRUTH if results.has_truth else "epsilon"
    return others[0] if others else None


def _from_unedited(curves: list[Curve]) -> list[Curve]:
    """Along the rate, the unedited text is no curve of its own but the start of each edit's."""

    def rest(curve: Curve) -> str:
        return str([item for item in curve.labels.items() if item[0].split(".")[0] != "edit"])

    starts = {rest(curve): curve for curve in curves if curve.labels.get("edit") == "none" and len(curve.points) == 1}
    edited = [curve for curve in curves if curve not in starts.values()]
    continued = set(map(rest, edited))
    return [
        *(start for name, start in starts.items() if name not in continued),
        *(Curve(one.labels, starts[rest(one)].points + one.points) if rest(one) in starts else one for one in edited),
    ]


@dataclass(frozen=True)
class Numbers:
    """A measure at each point."""

    measure: Measure
    means: pd.DataFrame
    """As `average` gives them, with the point as `group`."""
    guides: dict[str, pd.Series]
    """By title, what the means should be compared with at each point."""
    spread: str
    """What `low` and `high` are; empty if no point has any."""


def numbers_of(results: Results, shown: list[Measure], points: pd.Series) -> list[Numbers]:
    """Of those measures that the sweep has."""
    found = []
    for measure in shown:
        if (means := average(results, measure, points)).empty:
            continue
        if is_per_document(results, measure) or has_trials(results, measure):
            spread = "95% intervals over the documents that all estimators answered"
        elif measure is measures.ESTIMATE and means["count"].max() == 1:
            spread, keys = "the estimators' own 95% intervals", ["group", "estimator"]
            own = results.answers.assign(group=results.answers.cell.map(points))[[*keys, "low", "high"]]
            means = means.drop(columns=["low", "high"]).merge(own[~results.answers.lower_bound], "left", keys)
        else:
            spread = "from the least to the greatest value among a point's cells, such as its seeds"
        guides = {guide.title: average(results, guide, points) for guide in GUIDES.get(measure, [])}
        at_points = {title: own.groupby("group")["mean"].mean() for title, own in guides.items() if len(own)}
        found.append(Numbers(measure, means, at_points, spread if np.any(means.high > means.low) else ""))
    return found
