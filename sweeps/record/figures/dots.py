"""Measures without an x axis: a row for each setting, a column for each measure, a dot for each estimator."""

import textwrap
from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from sweeps.record import wording
from sweeps.record.figures.points import Numbers, numbers_of
from sweeps.record.figures.sheet import CHARACTER, Sheet
from sweeps.record.figures.style import DASHES, DOTTED, GUIDE, Look, Scale, draw_markers, look_of
from sweeps.record.measures import Measure
from sweeps.record.results import REPLICATES, Results
from sweeps.stages.evaluate import TUNED

LONGEST_LINE = 48


def pages(results: Results, title: str, shown: list[Measure]) -> Iterator[Figure]:
    groups = results.groups(REPLICATES)
    if not (found := numbers_of(results, shown, groups.of_cells)):
        return
    present = {name for numbers in found for name in numbers.means.estimator if not name.endswith(TUNED)}
    looks = {name: look_of(name) for name in ["", *results.estimators] if name in present}
    sheet = Sheet(results, title)
    sheet.explain(list(looks.values()), with_lines=False)
    for number, guide in enumerate(found[0].guides):
        sheet.legend[guide] = Line2D([], [], linestyle=DASHES[number], **GUIDE)
    sheet.explain_numbers(found, "Bars")
    for page in sheet.pages(sorted({group for numbers in found for group in numbers.means.group})):
        names = [textwrap.fill(wording.setting(groups.labels[group]), LONGEST_LINE) for group in page]
        left = 0.35 + CHARACTER * max(len(line) for name in names for line in name.split("\n"))
        row = max(0.062 * len(looks) + 0.06, 0.05 + 0.14 * max(name.count("\n") + 1 for name in names))
        panel = (1.65 if len(found) > 2 else 2.6, max(row * len(page), 0.7))
        figure, layout = sheet.frame(1, len(found), panel, left, gaps=(0.22, 0), above=0.3)
        grid = layout.subplots(squeeze=False)
        for axes, numbers in zip(grid[0], found, strict=True):
            _draw(axes, numbers, page, looks)
        grid[0, 0].set_yticks(range(len(page)), names)
        yield figure


def _draw(axes: Axes, numbers: Numbers, page: Sequence[int], looks: dict[str, Look]) -> None:
    Scale.fitting(numbers).apply(axes, "x", 3)
    axes.set(ylim=(len(page) - 0.5, -0.5), yticks=[], xlabel=textwrap.fill(numbers.measure.title, 26))
    axes.tick_params(left=False, labeltop=len(page) > 8)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x", color="#dddddd")
    for row in range(0, len(page), 2):
        axes.axhspan(row - 0.5, row + 0.5, color="#f4f4f4", linewidth=0, zorder=0)
    if numbers.measure.target is not None:
        axes.axvline(numbers.measure.target, linestyle=DOTTED, **GUIDE)
    places = np.arange(len(page))
    for number, values in enumerate(numbers.guides.values()):
        axes.vlines(values.reindex(page), places - 0.45, places + 0.45, linestyle=DASHES[number], **GUIDE)
    means = numbers.means[numbers.means.group.isin(page)]
    for place, (name, look) in enumerate(looks.items()):
        own = means[means.estimator == name]
        y = np.searchsorted(page, own.group) + 0.85 * ((place + 0.5) / len(looks) - 0.5)
        axes.hlines(y, own.low, own.high, color=look.colour, linewidth=0.8, alpha=0.7)
        draw_markers(axes, own["mean"], y, look, own.lower_bound, 3.8)
