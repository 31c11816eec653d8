"""Measures against the x axis: a panel for each setting, a line for each estimator."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import offset_copy

from sweeps.config.figures import TRUTH
from sweeps.record import wording
from sweeps.record.figures.points import MAX_POINTS, Arrangement, Curve, Numbers
from sweeps.record.figures.sheet import MAX_PAGES, MOST_COLUMNS, Sheet, entitle, label, room_for
from sweeps.record.figures.style import (
    COLOURS,
    DASHES,
    DOTTED,
    GUIDE,
    GUIDE_ON_TOP,
    Look,
    Scale,
    draw_line,
    draw_markers,
    look_of,
)
from sweeps.record.measures import ESTIMATE
from sweeps.record.results import Labels, Results

MOST_BARS = 12  # on one line; more points get a band
SPACING, MOST_SHIFT = 2.4, 6.0  # points, by which lines are moved sideways


@dataclass(frozen=True)
class Panel:
    labels: Labels
    lines: dict[str, list[int]]
    """The points of each overlaid setting, by its name."""


def panels_of(curves: list[Curve], overlaid: Sequence[str]) -> list[Panel]:
    panels: dict[str, Panel] = {}
    for curve in curves:
        own = {axis: value for axis, value in curve.labels.items() if axis not in overlaid}
        line = wording.setting({axis: value for axis, value in curve.labels.items() if axis in overlaid})
        panels.setdefault(str(own), Panel(own, {})).lines.setdefault(line, []).extend(curve.points)
    return list(panels.values())


def looks_of(panels: list[Panel], estimators: list[str]) -> dict[tuple[str, str], Look]:
    """By estimator and overlaid setting."""
    names = dict.fromkeys(name for panel in panels for name in panel.lines)
    by_line = len(estimators) == 1 and len(names) > 1
    return {(one, name): look_of(one, name, number, by_line) for one in estimators for number, name in enumerate(names)}


def pages(results: Results, title: str, found: list[Numbers], arrangement: Arrangement) -> Iterator[Figure]:
    overlaid = arrangement.overlaid or (_widest_axis(arrangement.curves) if found[0].measure.of_text else [])
    panels = panels_of(arrangement.curves, overlaid)
    present = {name for numbers in found for name in numbers.means.estimator}
    painter = _Painter(
        arrangement, looks_of(panels, [name for name in ["", *results.estimators] if name in present]), panels
    )
    sheet = Sheet(results, title)
    painter.explain(sheet, found)
    x_label = wording.AXIS_TITLES.get(str(arrangement.x), str(arrangement.x))
    for page in sheet.pages(panels) if len(found) == 1 else sheet.pages(panels, _columns_of_a_page(panels)):
        titles = [panel.labels for panel in page]
        if len(found) == 1:
            figure, row = sheet.panels(titles, x_label, found[0].measure.title)
            grid = np.array([row])
        else:
            figure, grid = _measure_by_setting(sheet, found, titles, x_label)
        for numbers, own in zip(found, grid, strict=True):
            scale = Scale.fitting(numbers)
            for axes, panel in zip(own, page, strict=True):
                scale.apply(axes, "y")
                painter.draw(axes, numbers, panel)
        yield figure


def _columns_of_a_page(panels: list[Panel]) -> int:
    """Where they need several pages, each value of the first axis gets its own if it can."""
    pages = len({next(iter(panel.labels.values()), "") for panel in panels})
    fits = pages <= MAX_PAGES and len(panels) % pages == 0 and MOST_COLUMNS < len(panels) <= pages * MOST_COLUMNS
    return len(panels) // pages if fits else MOST_COLUMNS


def _widest_axis(curves: list[Curve]) -> list[str]:
    """A measure of the text has no estimators, so the colours are free for the values of one axis."""
    counts = pd.DataFrame([curve.labels for curve in curves]).nunique()
    counts = counts[counts <= len(COLOURS)]
    return [str(counts.idxmax())] if len(counts) else []


def _measure_by_setting(
    sheet: Sheet, found: list[Numbers], titles: list[Labels], x_label: str
) -> tuple[Figure, np.ndarray]:
    """Gives the axes as (measures, settings). The measures of a single setting stand side by side."""
    if len(titles) == 1:
        figure, layout = sheet.frame(1, len(found), (2.3, 2.0), gaps=(0.75, 0), above=room_for(titles, 2.3))
        grid = layout.subplots(squeeze=False)
        for axes, numbers in zip(grid[0], found, strict=True):
            entitle(axes, titles[0], 2.3)
            label(axes, x_label, numbers.measure.title)
        return figure, grid.T
    width = 2.2 if len(titles) <= 4 else 1.6
    figure, layout = sheet.frame(len(found), len(titles), (width, 1.6), gaps=(0.2, 0.22), above=room_for(titles, width))
    grid = layout.subplots(squeeze=False)
    for (row, column), axes in np.ndenumerate(grid):
        is_lowest = row == len(found) - 1
        label(axes, x_label if is_lowest else "", "" if column else found[row].measure.title, column == 0)
        axes.tick_params(labelbottom=is_lowest)
        entitle(axes, {} if row else titles[column], width)
    return figure, grid


class _Painter:
    def __init__(self, arrangement: Arrangement, looks: dict[tuple[str, str], Look], panels: list[Panel]) -> None:
        self.arrangement, self.looks = arrangement, looks
        lines = [points for panel in panels for points in panel.lines.values()]
        self.has_bars = max(map(len, lines)) <= MOST_BARS
        self.points = np.concatenate(lines)

    def explain(self, sheet: Sheet, found: list[Numbers]) -> None:
        sheet.explain(list(self.looks.values()))
        for number, title in enumerate(found[0].guides):
            sheet.explain_guide(title, number)
        sheet.explain_numbers(found, "Bars" if self.has_bars else "Bands")
        if len(self.looks) > 1:
            moved = "moved a little sideways, and " * self._moves(found[0])
            sheet.caption.append(f"Lines are {moved}striped where they coincide.")
        if self.arrangement.pools_neighbours:
            sheet.caption.append(f"Neighbouring cells are pooled into at most {MAX_POINTS} points.")

    def _moves(self, numbers: Numbers) -> bool:
        """Beside a slanting line of truth, an estimate that was moved would look biased."""
        return self.has_bars and numbers.measure is not ESTIMATE

    def draw(self, axes: Axes, numbers: Numbers, panel: Panel) -> None:
        positions, is_truth, series = self.arrangement.positions, self.arrangement.x == TRUTH, []
        # Panels share the truth's axis. A setting's values may differ between them, as those of cases do.
        spanned = self.points if is_truth else np.concatenate(list(panel.lines.values()))
        _x_scale(np.unique(positions[spanned]), is_truth).apply(axes, "x", 6)
        if numbers.measure.target is not None:
            axes.axhline(numbers.measure.target, linestyle=DOTTED, **GUIDE)
        for name, points in panel.lines.items():
            for number, values in enumerate(numbers.guides.values()):
                x = positions[points].sort_values()
                axes.plot(x, values.reindex(x.index), linestyle=DASHES[1 + number], **GUIDE_ON_TOP)
            own = numbers.means[numbers.means.group.isin(points)]
            own = own.assign(x=own.group.map(positions)).sort_values("x", kind="stable")
            series += [(self.looks[estimator, name], rows) for estimator, rows in own.groupby("estimator")]
        order = list(self.looks.values())
        spacing = min(SPACING, 2 * MOST_SHIFT / max(len(series), 1)) * self._moves(numbers)
        for place, (look, rows) in enumerate(sorted(series, key=lambda one: order.index(one[0]))):
            shift = (place - (len(series) - 1) / 2) * spacing
            moved: dict[str, Any] = {"transform": offset_copy(axes.transData, axes.figure, shift, units="points")}  # type: ignore[arg-type]
            x, y, low, high = (rows[column].to_numpy() for column in ("x", "mean", "low", "high"))
            draw_line(axes, x, y, look, place, len(series), **moved)
            # Markers and bars that stay in place are nested, the largest at the back.
            size = 1 if spacing else 1.7 - 0.9 * (place + 1) / len(series)
            draw_markers(axes, x, y, look, rows.lower_bound, size * (3.8 if self.has_bars else 2.2), **moved)
            if numbers.spread and self.has_bars:
                axes.vlines(x, low, high, color=look.colour, linewidth=0.8 * size**2, alpha=0.7, **moved)
            elif numbers.spread:
                axes.fill_between(x, low, high, color=look.colour, alpha=0.15, linewidth=0)


def _x_scale(values: np.ndarray, is_truth: bool) -> Scale:
    """Logarithmic where the values are more evenly spaced that way. A few values are their own ticks."""
    low, high = values[0], values[-1]
    if not is_truth and low > 0 and high >= 4 * low and len(values) > 2:
        steps, ratios = np.diff(values), np.diff(np.log(values))
        if ratios.max() / ratios.min() < steps.max() / steps.min():
            margin = (high / low) ** 0.09
            ticks = tuple(values) if len(values) <= 6 else Scale.logarithmic(low, high, low).ticks
            return Scale(low / margin, high * margin, "log", ticks)
    margin = 0.09 * (high - low) or 0.5
    sparse = not is_truth and len(values) <= 5 and np.all(np.diff(values) > 0.15 * (high - low))
    return Scale(low - margin, high + margin, ticks=tuple(values) if sparse else ())
