"""The page around a figure's panels: its title, legend and caption."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from typing import Any, TypeVar

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.gridspec import GridSpec
from matplotlib.lines import Line2D

from sweeps.record import wording
from sweeps.record.figures.points import Numbers
from sweeps.record.figures.style import DASHES, DOTTED, GUIDE, Look
from sweeps.record.measures import TRUE_POSITIVES
from sweeps.record.results import Labels, Results

T = TypeVar("T")

PANELS_PER_PAGE, MAX_PAGES, MOST_COLUMNS = 36, 3, 9
# Sizes are in inches, because matplotlib's automatic layout takes longer than the drawing.
CHARACTER, LINE, LEAST_WIDTH = 0.064, 0.15, 5.5
SHARED = ("model", "method", "prompts", "temperature", "epsilon", "edit", "edit_rate", "documents", "length")


@dataclass
class Sheet:
    results: Results
    title: str
    legend: dict[str, Line2D] = field(default_factory=dict)
    caption: list[str] = field(default_factory=list)

    def explain(self, looks: Sequence[Look], with_lines: bool = True) -> None:
        for look in (look for look in looks if look.label):
            dashes: Any = look.dashes if with_lines else ""
            self.legend[look.label] = Line2D(
                [], [], color=look.colour, marker=look.marker, markersize=4, linestyle=dashes, linewidth=1.2
            )

    def explain_numbers(self, shown: list[Numbers], spread_as: str) -> None:
        if any(numbers.means.lower_bound.any() for numbers in shown):
            hollow = Line2D([], [], color="#444444", marker="o", markersize=4, markerfacecolor="white", linestyle="")
            self.legend["hollow: a lower bound"] = hollow
        for place, spread in enumerate(dict.fromkeys(numbers.spread for numbers in shown if numbers.spread)):
            own = " and ".join(f"“{numbers.measure.title}”" for numbers in shown if numbers.spread == spread)
            self.caption.append(f"In {own}: {spread}." if place else f"{spread_as}: {spread}.")
        if any(numbers.measure is TRUE_POSITIVES and numbers.spread for numbers in shown):
            self.caption.append("Those of true positives take the threshold as given.")
        if targets := [numbers.measure for numbers in shown if numbers.measure.target]:
            listed = " and ".join(dict.fromkeys(f"{measure.target:.0%}" for measure in targets))
            self.legend[f"target: {listed}"] = Line2D([], [], linestyle=DOTTED, **GUIDE)

    def explain_guide(self, title: str, number: int = 0) -> None:
        self.legend[title] = Line2D([], [], linestyle=DASHES[1 + number], **GUIDE)

    def pages(self, items: Sequence[T], most: int = PANELS_PER_PAGE) -> Iterator[Sequence[T]]:
        """Pages of about equal size."""
        if len(items) > most * MAX_PAGES:
            self.caption.append(f"Only the first {most * MAX_PAGES} of {len(items):,} settings are shown.")
            items = items[: most * MAX_PAGES]
        size = -(-len(items) // -(-len(items) // most)) if items else 1
        return (items[first : first + size] for first in range(0, len(items), size))

    def frame(
        self,
        rows: int,
        columns: int,
        panel: tuple[float, float],
        left: float = 0.75,
        gaps: tuple[float, float] = (0.2, 0.6),
        above: float = 0.4,
    ) -> tuple[Figure, GridSpec]:
        """`panel` is the width and height of each, `gaps` the room between columns and between rows, and `above` the
        room for the first row's titles."""
        width = max(left + columns * (panel[0] + gaps[0]) - gaps[0] + 0.25, LEAST_WIDTH)
        caption = textwrap.fill(" ".join([*self.caption, _shared(self.results)]), int((width - 0.3) / CHARACTER * 1.05))
        legend_rows = _legend_rows(list(self.legend), width)
        top, bottom = 0.4 + 0.19 * legend_rows + above, 0.65 + LINE * (caption.count("\n") + 1)
        height = top + rows * (panel[1] + gaps[1]) - gaps[1] + bottom
        figure = Figure((width, height))
        figure.text(0.5, 1 - 0.1 / height, self.title, ha="center", va="top", fontsize=10.5, fontweight="bold")
        figure.text(0.15 / width, 0.08 / height, caption, va="bottom", fontsize=8, color="#444444")
        if self.legend:
            figure.legend(
                list(self.legend.values()),
                list(self.legend),
                loc="upper center",
                bbox_to_anchor=(0.5, 1 - 0.27 / height),
                ncols=-(-len(self.legend) // legend_rows),
                frameon=False,
                fontsize=8,
                handlelength=2.6,
                columnspacing=1.4,
            )
        spacing = {"left": left / width, "right": 1 - 0.25 / width, "bottom": bottom / height, "top": 1 - top / height}
        spacing |= {"wspace": gaps[0] / panel[0], "hspace": gaps[1] / panel[1]}
        return figure, figure.add_gridspec(rows, columns, **spacing)

    def panels(self, titles: Sequence[Labels], x_label: str, y_label: str) -> tuple[Figure, list[Axes]]:
        """A panel for each setting, all with the same axes."""
        places, panel = _places(titles), (2.1, 1.65) if len(titles) > 1 else (4.0, 2.6)
        above, (rows, columns) = room_for(titles, panel[0]), np.max(places, axis=0) + 1
        figure, grid = self.frame(rows, columns, panel, gaps=(0.25, above + 0.3), above=above)
        panels = [figure.add_subplot(grid[place]) for place in places]
        for axes, labels, (row, column) in zip(panels, titles, places, strict=True):
            entitle(axes, labels, panel[0])
            is_lowest, is_first = (row + 1, column) not in places, (row, column - 1) not in places
            label(axes, x_label if is_lowest else "", y_label if is_first else "", is_first)
        return figure, panels


def entitle(axes: Axes, labels: Labels, width: float) -> None:
    axes.set_title(_wrapped(labels, width), fontsize=8.5, y=1.0)


def label(axes: Axes, x_label: str, y_label: str, with_y_ticks: bool = True) -> None:
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.tick_params(labelleft=with_y_ticks)
    axes.grid()


def room_for(titles: Sequence[Labels], width: float) -> float:
    return 0.1 + LINE * max(len(_wrapped(labels, width).splitlines()) for labels in titles)


def _legend_rows(names: list[str], width: float) -> int:
    """The fewest that fit. matplotlib fills a legend column by column."""
    for rows in range(1, len(names)):
        columns = np.array_split(list(map(len, names)), -(-len(names) // rows))
        if sum(0.55 + CHARACTER * column.max() for column in columns) <= width:
            return rows
    return len(names)


def _wrapped(labels: Labels, width: float) -> str:
    return textwrap.fill(wording.setting(labels), int(width / CHARACTER))


def _places(titles: Sequence[Labels]) -> list[tuple[int, int]]:
    """The row and column of each panel. Panels that differ in the fastest axis alone are in line, if that is tidy."""
    changes = Counter(axis for one, next_one in pairwise(titles) for axis in one if one[axis] != next_one.get(axis))
    fastest = max(reversed(changes), key=changes.__getitem__, default="")
    lines = groupby(titles, lambda labels: [item for item in labels.items() if item[0] != fastest])
    sizes = [len(list(line)) for _, line in lines]
    if min(len(sizes), max(sizes)) > 1 and max(len(sizes), *sizes) <= MOST_COLUMNS and np.median(sizes) == max(sizes):
        places = [(line, step) for line, size in enumerate(sizes) for step in range(size)]
        return places if len(sizes) <= max(sizes) else [(step, line) for line, step in places]
    rows = -(-len(titles) // (4 if len(titles) <= 16 else 6))
    return [divmod(index, -(-len(titles) // rows)) for index in range(len(titles))]


def _shared(results: Results) -> str:
    """The main settings that all cells have in common."""
    values = {key: results.column(key).unique() for key in SHARED if key in results.params}
    shared = {key: found[0] for key, found in values.items() if len(found) == 1 and isinstance(found[0], str)}
    return f"All cells: {wording.setting(shared)}." if shared else ""
