"""A sweep's figures, as PNG and PDF."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from sweeps.record import measures
from sweeps.record.figures import distributions, dots, lines
from sweeps.record.figures.points import Arrangement, Curve, arrange, numbers_of
from sweeps.record.figures.sheet import MAX_PAGES
from sweeps.record.measures import Measure
from sweeps.record.results import Results

OF_MEASURES: dict[str, tuple[str, list[Measure]]] = {
    "overview": (
        "Each setting, judged on single documents",
        [
            measures.DOCUMENT_ERROR,
            measures.DOCUMENT_COVERAGE,
            measures.PASSAGE_ERROR,
            measures.PASSAGE_IOU,
            measures.TRUE_POSITIVES,
            measures.FALSE_ALARMS,
        ],
    ),
    "estimate": ("The watermarked share of a whole corpus", [measures.ESTIMATE]),
    "error": ("The error on a whole corpus", [measures.ERROR]),
    "documents": (
        "The share of tokens in single documents",
        [measures.DOCUMENT_ERROR, measures.DOCUMENT_BIAS, measures.DOCUMENT_COVERAGE, measures.DOCUMENT_WIDTH],
    ),
    "passages": (
        "Watermarked passages in single documents",
        [measures.PASSAGE_ERROR, measures.PASSAGE_IOU, measures.PASSAGE_COVERAGE],
    ),
    "detection": ("Telling watermarked documents from others", [measures.TRUE_POSITIVES, measures.FALSE_ALARMS]),
    "quality": ("The quality of the text", [measures.PERPLEXITY, measures.REPETITION]),
}
# Users' names stay text, and fonts are embedded as publishers ask.
SETTINGS = {
    "text.parse_math": False,
    "pdf.fonttype": 42,
    "font.size": 9,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e8e8e8",
    "lines.scale_dashes": False,
}
NO_DATES = {"png": {}, "pdf": {"CreationDate": None}}


def write_figures(
    results: Results, names: Sequence[str], folder: Path, x: str | None = None, overlaid: Sequence[str] = ()
) -> list[Path]:
    """Gives the PNG files. A figure of which the sweep has no numbers is left out.

    `x` is the setting on the x axis, and the values of the `overlaid` axes share a panel.
    """
    folder.mkdir(parents=True, exist_ok=True)
    if not names or results.finished.empty:
        return []
    arrangement, written = arrange(results, x, overlaid), []
    with matplotlib.rc_context(SETTINGS):  # type: ignore[arg-type]
        for name in dict.fromkeys(names if results.has_truth else [*names, "cdf"]):
            for page, figure in enumerate(islice(pages(results, name, arrangement), MAX_PAGES), 1):
                written.append(folder / f"{name}{f'-{page}' if page > 1 else ''}.png")
                for suffix, metadata in NO_DATES.items():
                    figure.savefig(written[-1].with_suffix(f".{suffix}"), dpi=130, metadata=metadata)
    return written


def pages(results: Results, name: str, arrangement: Arrangement) -> Iterator[Figure]:
    if name == "cdf":
        return distributions.cdf_pages(results, arrangement)
    if name == "roc":
        return distributions.roc_pages(results, arrangement)
    title, shown = OF_MEASURES[name]
    found = numbers_of(results, shown, arrangement.of_cells) if name != "overview" and arrangement.x else []
    points = {point for numbers in found for point in numbers.means.group}
    curves = [Curve(one.labels, own) for one in arrangement.curves if (own := [p for p in one.points if p in points])]
    if all(len(curve.points) == 1 for curve in curves):  # a panel of one dot says less than a row
        return dots.pages(results, title, shown)
    return lines.pages(results, title, found, replace(arrangement, curves=curves))
