"""A sweep's tables: what each one holds."""

from pathlib import Path

import pandas as pd

from sweeps.record import measures
from sweeps.record.averages import SERIES, average
from sweeps.record.comparison import differences
from sweeps.record.markup import Table
from sweeps.record.measures import Measure, is_per_document, observe
from sweeps.record.results import KIND, REPLICATES, SHARES, Groups, Results
from sweeps.record.wording import display_name
from sweeps.stages.evaluate import TUNED

SAME_TEXTS = "A row's numbers are of the texts that all estimators of its setting answered"
OVERALL = {
    "doc. error": measures.DOCUMENT_ERROR,
    "doc. coverage": measures.DOCUMENT_COVERAGE,
    "passage error": measures.PASSAGE_ERROR,
    "IoU": measures.PASSAGE_IOU,
    "true positives at 1%": measures.TRUE_POSITIVES,
    "false alarms": measures.FALSE_ALARMS,
}
DETAILS = {
    "error": measures.ERROR,
    "error, all positions": measures.ERROR_OF_ALL,
    "coverage": measures.COVERAGE,
    "width": measures.WIDTH,
    "doc. error": measures.DOCUMENT_ERROR,
    "doc. bias": measures.DOCUMENT_BIAS,
    "doc. coverage": measures.DOCUMENT_COVERAGE,
    "doc. width": measures.DOCUMENT_WIDTH,
    "doc. needed width": Measure("document_needed_width"),
    "token IoU": Measure("iou"),
    "doc. declined": measures.DECLINED,
    "ms per doc.": measures.MILLISECONDS,
}
DETECTION = {
    "AUC": measures.AUC,
    "true positives at 1%": measures.TRUE_POSITIVES,
    "found": measures.FOUND,
    "false alarms": measures.FALSE_ALARMS,
}
WITHOUT_TRUTH = {"p ≤ 0.01, right or wrong": measures.DETECTED}
PASSAGES = {
    "error": measures.PASSAGE_ERROR,
    "IoU": measures.PASSAGE_IOU,
    "coverage": measures.PASSAGE_COVERAGE,
    "width": measures.PASSAGE_WIDTH,
}
QUALITY = {"mean length": measures.LENGTH, "perplexity": measures.PERPLEXITY, "repetition": measures.REPETITION}

Row = tuple[int, dict[str, str]]
"""The number of its group, and its entries."""


def summary(results: Results) -> Table:
    """In the paper's shape: a row for each setting, a column for each estimator."""
    groups = results.groups(REPLICATES + SHARES)
    measure, scale, digits = (measures.ERROR, 1000, 1) if results.has_truth else (measures.ESTIMATE, 1, 3)
    entries: dict[int, dict[str, str]] = {group: {} for group in range(len(groups.labels))}
    found = average(results, measure, groups.of_cells)
    for row in found.to_dict("records"):
        spread = f" ({row['std'] * scale:.{digits}f})" if row["count"] > 1 else ""
        entry = f"{row['mean'] * scale:.{digits}f}{spread}{'†' * row['lower_bound']}"
        entries[row["group"]][display_name(row["estimator"])] = entry
    caption = (
        "Mean absolute error × 1000 (standard deviation over cells)"
        if results.has_truth
        else "Mean estimate (standard deviation over cells); this corpus has no truth"
    )
    caption += ". † Of a lower bound" * bool(found.lower_bound.any())
    return _table("summary", caption, groups, list(entries.items()), list(map(display_name, results.estimators)))


def overall(results: Results) -> Table:
    groups = results.groups([axis for axis in results.axes if axis not in ("case", "protocol")])
    return _of_measures("overall", "Single documents, over all settings", results, groups, OVERALL)


def paired(results: Results) -> Table:
    groups, rows = results.groups(REPLICATES + SHARES), []
    for measure in (measures.DOCUMENT_ERROR, measures.PASSAGE_ERROR, measures.PASSAGE_IOU):
        if not is_per_document(results, measure) or (own := observe(results, measure)).empty:
            continue
        # The default estimator is the one to beat; without it, the last of the usual order.
        present = [name for name in results.estimators if (own.estimator == name).any()]
        rival = "adaptive" if "adaptive" in present else present[-1]
        theirs = own[own.estimator == rival]
        own = own[own.estimator != rival].assign(group=own.cell.map(groups.of_cells))
        own = own.merge(theirs[["unit", "lower_bound"]], on="unit", suffixes=("", "_rival"))
        pairs = differences(own, theirs, ["group", *SERIES, "lower_bound_rival"]).to_dict("records")
        for row in sorted(pairs, key=lambda row: present.index(row["estimator"])):
            entries = {
                "measure": measure.title,
                "A": display_name(row["estimator"], row["lower_bound"]),
                "B": display_name(rival, row["lower_bound_rival"]),
                "documents": f"{row['count']:,}",
                "mean of A": f"{row['own']:.4f}",
                "mean of B": f"{row['other']:.4f}",
                "A - B": f"{row['mean']:+.4f}",
                "95% interval": "" if pd.isna(row["low"]) else f"{row['low']:+.4f} to {row['high']:+.4f}",
            }
            winner = "A" if (row["mean"] < 0) == measure.is_error else "B"
            rows.append((row["group"], entries | {"better": entries[winner] if row["low"] * row["high"] > 0 else ""}))
    caption = (
        "Estimators in pairs, on the documents that both answered. In the interval, a document counts once however "
        "many cells it recurs in. One is named better where the interval excludes 0"
    )
    return _table("paired", caption, groups, rows, list(rows[0][1]) if rows else [])


def all_tables(results: Results) -> list[Table]:
    """But those that have no rows."""
    pooled, each = results.groups(REPLICATES + SHARES), results.groups(REPLICATES, [KIND])
    detection = (
        "AUC and true positives at 1% false positives are against the matching unwatermarked corpus. Found and false "
        "alarms are the shares of watermarked and of unwatermarked documents with p ≤ 0.01"
    )
    unknown = WITHOUT_TRUTH if results.column("truth").isna().any() else {}
    tables = [
        overall(results),
        summary(results),
        paired(results),
        _of_measures("details", f"Means over cells and documents. {SAME_TEXTS}", results, pooled, DETAILS),
        _of_measures("detection", detection, results, each, DETECTION | unknown),
        _of_measures("passages", f"The share that lies in watermarked passages. {SAME_TEXTS}", results, each, PASSAGES),
        _of_measures("quality", "The text itself, after its edit", results, each, QUALITY),
    ]
    return [table for table in tables if table.rows]


def write_tables(tables: list[Table], folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for table in tables:
        (folder / f"{table.name}.md").write_text(f"{table.caption}\n\n{table.markdown()}\n", "utf-8")
        (folder / f"{table.name}.tex").write_text(f"% {table.caption}\n{table.latex()}\n", "utf-8")


def _of_measures(name: str, caption: str, results: Results, groups: Groups, columns: dict[str, Measure]) -> Table:
    """A row for each group and estimator."""
    rows: dict[tuple[int, str], dict[str, str]] = {}
    for title, measure in columns.items():
        is_counted = is_per_document(results, measure)
        for row in average(results, measure, groups.of_cells).to_dict("records"):
            # The first measure that an estimator has gives the row its name and its count.
            named = {"estimator": display_name(row["estimator"], row["lower_bound"])} if row["estimator"] else {}
            entries = rows.setdefault((row["group"], row["estimator"]), named)
            entries[title] = f"{row['mean']:.{4 if row['mean'] < 10 else 1}f}"
            if is_counted:
                entries.setdefault("documents", f"{row['count']:,}")
    order = ["", *(name for name in results.estimators if not name.endswith(TUNED))]
    listed = [(group, rows[group, one]) for group in range(len(groups.labels)) for one in order if (group, one) in rows]
    return _table(name, caption, groups, listed, ["estimator", "documents", *columns])


def _table(name: str, caption: str, groups: Groups, rows: list[Row], columns: list[str]) -> Table:
    """Each row leads with its group's labels. A column with no entry is left out."""
    rows = sorted(rows, key=lambda row: row[0])
    axes = list(dict.fromkeys(axis for group, _ in rows for axis in groups.labels[group]))
    used = [column for column in columns if any(column in entries for _, entries in rows)]
    body = [
        [*(groups.labels[group].get(axis, "") for axis in axes), *(entries.get(column, "") for column in used)]
        for group, entries in rows
    ]
    return Table(name, caption, [*axes, *used], body)
