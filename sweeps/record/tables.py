"""Summary tables, as text, Markdown and LaTeX."""

import re
from pathlib import Path

import pandas as pd
from tabulate import tabulate

from sweeps.record.results import REPLICATES, SHARES, Results, display_name
from sweeps.stages.evaluate import TUNED

TERMINAL_ROWS = 40
Rows = list[dict[str, str]]


def caption(results: Results) -> str:
    if not results.has_truth:
        return "Mean estimate (standard deviation over cells); this corpus has no truth"
    return "Mean absolute error × 1000 (standard deviation over cells)"


def summary(results: Results) -> Rows:
    """In the paper's shape: a row for each setting, a column for each estimator."""
    metric, scale, digits = ("abs_error", 1000, 1) if results.has_truth else ("estimate", 1, 3)
    rows = []
    for labels, cells in results.groups(REPLICATES + SHARES):
        row = {}
        for name in results.estimators:
            if len(values := cells[f"{name}/{metric}"].dropna() * scale):
                spread = f" ({values.std():.{digits}f})" if len(values) > 1 else ""
                row[display_name(name)] = f"{values.mean():.{digits}f}{spread}"
        rows.append(labels | row)
    return rows


def statistics(cells: pd.DataFrame, name: str) -> dict[str, float]:
    """All that is measured of one estimator over a group of cells."""

    def column(metric: str, estimator: str = name) -> pd.Series:
        return cells.get(f"{estimator}/{metric}", pd.Series(float("nan"), cells.index))

    low, high, truth = column("low"), column("high"), cells.get("truth", column("truth"))
    found = {
        "error": column("abs_error").mean(),
        "error, all positions": (column("abs_error") * cells["scored_share"]).mean(),
        "coverage": ((low <= truth) & (truth <= high))[low.notna() & truth.notna()].mean(),
        "width": (high - low).mean(),
        "doc. error": column("document_abs_error").mean(),
        "doc. error / OPT's": column("document_abs_error").mean()
        / (column("document_abs_error", "opt").mean() or 1e-9),
        "doc. bias": column("document_bias").mean(),
        "doc. coverage": column("document_coverage").mean(),
        "doc. width": column("document_width").mean(),
        "doc. width / needed": column("document_width").mean()
        / (column("document_needed_width").mean() or float("nan")),
        "IoU": column("iou").mean(),
        "doc. p ≤ 0.01": column("document_detected").mean(),
        "doc. declined": column("document_declined").fillna(0).mean() or float("nan"),
        "ms per doc.": column("document_seconds").mean() * 1000,
    }
    return {title: float(value) for title, value in found.items() if pd.notna(value)}


def details(results: Results) -> Rows:
    return [
        labels | {"estimator": display_name(name)} | {title: f"{value:.4f}" for title, value in found.items()}
        for labels, cells in results.groups(REPLICATES + SHARES)
        for name in results.estimators
        if not name.endswith(TUNED) and (found := statistics(cells, name))
    ]


def _render(rows: Rows, style: str) -> str:
    if style == "github":
        rows = [{key: re.sub(r"([\\`*_<>\[\]|])", r"\\\1", value) for key, value in row.items()} for row in rows]
    text = tabulate(rows, "keys", style, disable_numparse=True)
    return text.replace("≤", r"$\le$") if style.startswith("latex") else text


def write_tables(results: Results, folder: Path) -> None:
    folder.mkdir()
    for name, title, rows in (
        ("summary", caption(results), summary(results)),
        ("details", "Means over cells", details(results)),
    ):
        (folder / f"{name}.md").write_text(f"{title}\n\n{_render(rows, 'github')}\n", "utf-8")
        (folder / f"{name}.tex").write_text(f"% {title}\n{_render(rows, 'latex_booktabs')}\n", "utf-8")


def note(results: Results) -> str:
    """For the parent run's page, where MLflow takes 5,000 characters."""
    table = _render(summary(results)[:TERMINAL_ROWS], "github")
    table = table if len(table) < 4500 else table[:4500].rpartition("\n")[0]
    return f"Figures and results.csv are under **Artifacts**.\n\n{caption(results)}\n\n{table}"


def for_terminal(results: Results) -> str:
    rows = summary(results)
    more = (
        [f"... and {len(rows) - TERMINAL_ROWS:,} more rows in tables/summary.md"] if len(rows) > TERMINAL_ROWS else []
    )
    doubts = [
        f"{display_name(column.split('/')[0])}: {status.replace('_', ' ')} in {count:,} of {len(results.frame):,} cells"
        for column in results.frame
        if column.endswith("/status")
        for status, count in results.frame[column].value_counts().items()
    ]
    return (
        "\n".join([caption(results), _render(rows[:TERMINAL_ROWS], "simple"), *more, *doubts])
        if rows
        else "No cell finished."
    )
