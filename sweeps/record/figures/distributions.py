"""Figures of whole curves: the ROC of each setting, and the distribution of its pivots."""

from collections.abc import Iterator

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from sweeps.config.figures import TRUTH
from sweeps.record import wording
from sweeps.record.figures.lines import looks_of, panels_of
from sweeps.record.figures.points import Arrangement, Curve
from sweeps.record.figures.sheet import Sheet
from sweeps.record.figures.style import DASHES, DOTTED, GUIDE, GUIDE_ON_TOP, Scale, draw_line
from sweeps.record.results import KIND, REPLICATES, Results
from sweeps.stages.detection import LEVEL

MOST_CDFS = 6


def _means(results: Results, curve: str, groups: pd.Series) -> dict[tuple[int, str], pd.Series]:
    """By group and estimator, the mean of the cells' curves: y, indexed by x."""
    rows = results.curves[results.curves.curve == curve]
    means = rows.groupby([rows.cell.map(groups), "estimator", "x"]).y.mean()
    return {key: own.droplevel([0, 1]) for key, own in means.groupby(level=[0, 1])}


def roc_pages(results: Results, arrangement: Arrangement) -> Iterator[Figure]:
    groups = results.groups(REPLICATES, [KIND])
    if not (means := _means(results, "roc", groups.of_cells)):
        return
    settings = [Curve(groups.labels[group], [group]) for group in dict.fromkeys(int(group) for group, _ in means)]
    panels, present = panels_of(settings, arrangement.overlaid), {name for _, name in means}
    looks = looks_of(panels, [name for name in results.estimators if name in present])
    rates = pd.concat(means.values(), axis=1).dropna(how="all").index
    least = min(rates[0], LEVEL) / 1.3
    sheet = Sheet(results, "ROC curves of single documents")
    sheet.legend |= {look.label: Line2D([], [], color=look.colour, linestyle=look.dashes) for look in looks.values()}
    sheet.explain_guide("chance")
    sheet.legend["1% false positives"] = Line2D([], [], linestyle=DOTTED, **GUIDE)
    sheet.caption.append(
        "Against the matching unwatermarked corpus, averaged over seeds. Lines are striped where they coincide. "
        "They start at the least rate that the number of its scores resolves."
    )
    for page in sheet.pages(panels):
        figure, row = sheet.panels([panel.labels for panel in page], "False positives", "True positives")
        for axes, panel in zip(row, page, strict=True):
            Scale(least, 1.1, "log", tuple(tick for tick in (0.001, 0.01, 0.1, 1) if tick > least)).apply(axes, "x")
            Scale(-0.03, 1.03, ticks=(0, 0.5, 1)).apply(axes, "y")
            axes.plot(rates, rates, linestyle=DASHES[1], **GUIDE)
            axes.axvline(LEVEL, linestyle=DOTTED, **GUIDE)
            keys = [(look, (panel.lines.get(line, [-1])[0], name)) for (name, line), look in looks.items()]
            drawn = [(look, means[key][rates]) for look, key in keys if key in means]
            for place, (look, y) in enumerate(drawn):
                draw_line(axes, rates, y, look, place, len(drawn))
        yield figure


def cdf_pages(results: Results, arrangement: Arrangement) -> Iterator[Figure]:
    if not (means := _means(results, "cdf", arrangement.of_cells)):
        return
    positions, x = arrangement.positions, str(arrangement.x)
    shades = (positions.rank(method="dense") - 1) / max(positions.nunique() - 1, 1)
    colours = {point: matplotlib.colormaps["viridis"](0.9 * shade) for point, shade in shades.items()}
    sheet = Sheet(results, "The distribution of the pivots")
    for point in _spaced(positions.drop_duplicates()) if arrangement.x else []:
        sheet.legend[f"{wording.SYMBOLS.get(x, x)} = {round(positions[point], 2 if x == TRUTH else 6):g}"] = Line2D(
            [], [], color=colours[point]
        )
    sheet.explain_guide("no watermark")
    sheet.caption.append(f"Each curve is the mean over a point's cells. A panel shows at most {MOST_CDFS}.")
    for page in sheet.pages(arrangement.curves):
        figure, row = sheet.panels([curve.labels for curve in page], "Pivot", "Empirical CDF")
        for axes, curve in zip(row, page, strict=True):
            for along in "xy":
                Scale(-0.02, 1.02, ticks=(0, 0.5, 1)).apply(axes, along)
            axes.plot([0, 1], [0, 1], linestyle=DASHES[1], **GUIDE_ON_TOP)
            for point in (point for point in _spaced(positions[curve.points]) if (point, "") in means):
                axes.plot(means[point, ""], color=colours[point], linewidth=1.2)
        yield figure


def _spaced(positions: pd.Series) -> pd.Index:
    """A few of these points, evenly from the first to the last."""
    return positions.sort_values().index[np.unique(np.linspace(0, len(positions) - 1, MOST_CDFS).round().astype(int))]
