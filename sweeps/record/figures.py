"""A sweep's figures, as PNG and PDF, in panels by the grid's other axes."""

import textwrap
import zlib
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from sweeps.record.results import REPLICATES, SHARES, Results, display_name
from sweeps.record.tables import statistics
from sweeps.stages.evaluate import CDF_EDGES, TUNED

PANELS_PER_PAGE, MAX_PAGES, MAX_POINTS = 36, 3, 25
# Okabe and Ito's colours, with markers that still differ in grey.
STYLES = {
    "wpl": ("#777777", "x"),
    "mle": ("#CC79A7", "P"),
    "ini": ("#E69F00", "v"),
    "ind": ("#009E73", "s"),
    "opt": ("#D55E00", "o"),
    "adaptive": ("#0072B2", "D"),
    "replay": ("#CC79A7", "^"),
}
# A user's estimator takes one by its name, so that it looks the same in every sweep.
OWN_STYLES = list(product(("black", "#56B4E9", "#882255", "#999933"), "*X<>p"))
# Users' names stay text, and fonts are embedded as publishers ask.
SETTINGS = {
    "text.parse_math": False,
    "pdf.fonttype": 42,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}

Panel = Callable[[Axes, pd.DataFrame, Results, str | None], None]


def _style(name: str) -> dict:
    colour, marker = (
        STYLES.get(base := name.removesuffix(TUNED)) or OWN_STYLES[zlib.crc32(base.encode()) % len(OWN_STYLES)]
    )
    return {
        "color": colour,
        "marker": marker,
        "linestyle": ":" if name.endswith(TUNED) else "-",
        "label": display_name(name),
    }


def _curve(axes: Axes, cells: pd.DataFrame, along: str | None, column: str, **style: object) -> None:
    """The mean over seeds, in a band from the least to the greatest. Along a dense axis, neighbours are pooled too."""
    if column not in cells or cells[column].isna().all():
        return
    ranks = cells[along].astype(float).rank(method="dense") - 1 if along else 0 * cells["truth"]
    points = cells.groupby(ranks // (ranks.max() // MAX_POINTS + 1))
    order = points["truth"].mean().sort_values()
    values = points[column].agg(["mean", "min", "max"]).loc[order.index]
    (line,) = axes.plot(order, values["mean"], linewidth=1.1, markersize=3.5 if len(order) <= 12 else 2, **style)  # type: ignore[arg-type]
    if len(cells) > len(order):
        axes.fill_between(order, values["min"], values["max"], color=line.get_color(), alpha=0.15, linewidth=0)


def _error(axes: Axes, cells: pd.DataFrame, results: Results, along: str | None) -> None:
    for name in results.estimators:
        _curve(axes, cells, along, f"{name}/abs_error", **_style(name))
    _curve(axes, cells, along, "minimax_bound", color="black", linestyle="--", label="minimax bound")
    axes.set_yscale("symlog", linthresh=1e-4, linscale=0.3)
    axes.set_ylim(0, 1)
    axes.set_yticks([0, 1e-3, 1e-2, 0.1, 1], ["0", "0.001", "0.01", "0.1", "1"])
    axes.yaxis.set_minor_locator(NullLocator())


def _estimate(axes: Axes, cells: pd.DataFrame, results: Results, along: str | None) -> None:
    axes.plot([0, 1], [0, 1], color="black", linewidth=0.8, linestyle="--", label="truth")
    for name in results.estimators:
        _curve(axes, cells, along, f"{name}/estimate", **_style(name))
        _curve(
            axes, cells, along, f"{name}/limit", color="black", linestyle=":", label=f"limit of {display_name(name)}"
        )
    axes.set_ylim(-0.02, 1.02)


def _cdf(axes: Axes, cells: pd.DataFrame, results: Results, along: str | None) -> None:
    cells = cells.drop_duplicates(along) if along else cells.iloc[:1]
    chosen = np.unique(np.linspace(0, len(cells) - 1, 6).round().astype(int))
    for shade, index in zip(np.linspace(0, 0.9, len(chosen)), cells.index[chosen], strict=True):
        label = f"{along} = {float(cells[along][index]):.2g}" if along else "pivots"
        axes.plot(CDF_EDGES, [0, *results.cdfs[index]], color=matplotlib.colormaps["viridis"](shade), label=label)


PANELS: dict[str, tuple[Panel, str, str]] = {
    "error": (_error, "True proportion", "Absolute error"),
    "estimate": (_estimate, "True proportion", "Estimate"),
    "cdf": (_cdf, "Pivot", "Empirical CDF"),
}


def _title(labels: dict[str, str]) -> str:
    words = []
    for axis, value in labels.items():
        name = axis.removeprefix("model.").removeprefix("corpus.")
        word = value if axis in ("method", "model", "case") else f"{name}={value}"
        if word != "edit_rate=0.0":
            words.append(word if len(word) < 40 else f"...{word[-37:]}")
    return ", ".join(words)


def _frame(
    rows: int, columns: int, panel: tuple[float, float], left: float = 0.7, share_y: bool = False
) -> tuple[Figure, np.ndarray]:
    """Margins are set in inches, because matplotlib's automatic layout takes longer than the drawing."""
    width, height = max(columns * panel[0] + left + 0.2, 5.0), rows * panel[1] + 1.5
    figure = Figure((width, height))
    spacing = {"left": left / width, "right": 1 - 0.2 / width, "bottom": 0.55 / height, "top": 1 - 0.95 / height}
    spacing |= {"hspace": 0.38, "wspace": 0.12}
    return figure, figure.subplots(rows, columns, sharey=share_y, squeeze=False, gridspec_kw=spacing)


def _add_legend(figure: Figure) -> None:
    lines = {str(line.get_label()): line for axes in figure.axes for line in axes.lines}
    inches = 0.6 + 0.065 * max(map(len, lines), default=0)
    columns = max(1, int(figure.get_figwidth() / inches))
    figure.legend(list(lines.values()), list(lines), loc="upper center", ncols=columns, frameon=False)


def _panel_pages(results: Results, name: str) -> Iterator[Figure]:
    draw, x_label, y_label = PANELS[name]
    along = [axis for axis in SHARES if axis in results.axes]
    # A curve follows one of the two; if both vary, the other gets panels. Each of several cases varies its own.
    groups = list(results.groups((*REPLICATES, *(along if "case" in results.axes else along[:1]))))
    for first in range(0, min(len(groups), MAX_PAGES * PANELS_PER_PAGE), PANELS_PER_PAGE):
        page = groups[first : first + PANELS_PER_PAGE]
        columns = _columns(page)
        figure, grid = _frame(-(-len(page) // columns), columns, (2.7, 2.4))
        for index, axes in enumerate(grid.flat):
            if index >= len(page):
                axes.remove()
                continue
            labels, cells = page[index]
            draw(axes, cells, results, next((axis for axis in along if cells[axis].nunique() > 1), None))
            axes.set_title(textwrap.fill(_title(labels), 42), fontsize=8, y=1.0)
            axes.set(xlim=(-0.02, 1.02), xticks=[0, 0.5, 1], xlabel=x_label if index + columns >= len(page) else "")
            axes.set_ylabel("" if index % columns else y_label)
            axes.tick_params(labelleft=index % columns == 0)
            axes.grid(alpha=0.25)
        yield figure


def _columns(page: list[tuple[dict[str, str], pd.DataFrame]]) -> int:
    """A row for each value of the first axis, where that makes a tidy page."""
    rows = len({next(iter(labels.values()), "") for labels, _ in page})
    tidy = len(page) % rows == 0 and 2 <= len(page) // rows <= 9
    return len(page) // rows if tidy else min(len(page), 4 if len(page) <= 16 else 6)


def _document_pages(results: Results) -> Iterator[Figure]:
    groups = list(results.groups(REPLICATES + SHARES))[:PANELS_PER_PAGE]
    found = {
        name: [statistics(cells, name) for _, cells in groups]
        for name in results.estimators
        if not name.endswith(TUNED)
    }
    titles = {
        "doc. error": "Error per document",
        "doc. bias": "Bias",
        "doc. coverage": "Coverage of 95% intervals",
        "doc. width": "Their width",
        "IoU": "Localisation IoU",
    }
    if not any("doc. error" in row for rows in found.values() for row in rows):
        return
    figure, grid = _frame(1, len(titles), (2.0, 0.4 * len(groups) + 0.3), left=2.6, share_y=True)
    for axes, (statistic, title) in zip(grid.flat, titles.items(), strict=True):
        for offset, (name, rows) in zip(np.linspace(-0.2, 0.2, len(found)), found.items(), strict=True):
            values = [row.get(statistic, np.nan) for row in rows]
            axes.plot(values, np.arange(len(rows)) + offset, markersize=4, **_style(name) | {"linestyle": ""})
        axes.set_title(title, fontsize=9, y=1.0)
        axes.locator_params(axis="x", nbins=3)
        axes.grid(alpha=0.25)
    grid[0, 0].set_yticks(range(len(groups)), [textwrap.fill(_title(labels), 40) for labels, _ in groups], fontsize=8)
    grid[0, 0].set_ylim(len(groups) - 0.5, -0.5)
    yield figure


def write_figures(results: Results, names: list[str], folder: Path) -> None:
    folder.mkdir()
    with matplotlib.rc_context(SETTINGS):  # type: ignore[arg-type]
        for name in names if results.has_truth else ["cdf"]:
            for page, figure in enumerate(
                _document_pages(results) if name == "documents" else _panel_pages(results, name), 1
            ):
                _add_legend(figure)
                for suffix in ("png", "pdf"):
                    figure.savefig(folder / f"{name}{f'-{page}' if page > 1 else ''}.{suffix}", dpi=130)
