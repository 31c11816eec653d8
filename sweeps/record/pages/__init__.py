"""The two HTML pages of a record. Each is one file without scripts, because MLflow shows it in a sandbox.

Jinja escapes all that users and models wrote.
"""

import base64
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from sweeps.record import wording
from sweeps.record.markup import Table
from sweeps.record.results import REPLICATES, Results
from sweeps.record.summary import Summary

SUMMARY, SAMPLES = "summary.html", "samples.html"
MOST_ROWS, MOST_SAMPLED_CELLS = 200, 60

Sample = dict[str, Any]
"""As the evaluate stage notes it."""
Spans = list[list[int]]


@dataclass(frozen=True)
class Shown:
    """A sample, with its rows of the table of documents by estimator."""

    sample: Sample
    rows: dict[str, dict[str, Any]]


def write_summary(
    folder: Path, name: str, command: str, summary: Summary, tables: list[Table], figures: list[Path]
) -> None:
    pictures = {path.stem: base64.b64encode(path.read_bytes()).decode() for path in figures}
    files = sorted(path.name + "/" * path.is_dir() for path in folder.iterdir())
    _write(folder / SUMMARY, name=name, command=command, summary=summary, tables=tables, pictures=pictures, files=files)


def sampled_cells(results: Results) -> list[int]:
    """The first cell of each setting; of many, some that are evenly spread."""
    firsts = results.groups(REPLICATES).of_cells.drop_duplicates().index
    return list(firsts[np.linspace(0, len(firsts) - 1, min(len(firsts), MOST_SAMPLED_CELLS)).round().astype(int)])


def write_samples(folder: Path, name: str, results: Results, samples: dict[int, list[Sample]]) -> None:
    """`samples` are by cell. Without any, there is no page."""
    sections = []
    for cell, own in samples.items():
        rows = results.documents[results.documents.cell == cell]
        shown = [
            Shown(one, {row["estimator"]: row for row in rows[rows.document == one["document"]].to_dict("records")})
            for one in own
        ]
        labels = results.frame.loc[cell, results.axes].dropna().to_dict()
        bounds = set(results.answers.estimator[(results.answers.cell == cell) & results.answers.lower_bound])
        sections += [{"cell": cell, "setting": wording.setting(labels), "shown": shown, "bounds": bounds}] * bool(shown)
    if sections:
        # Users' own estimators and then the default come next to the truth, and the baselines after them.
        estimators = results.estimators[::-1]
        _write(folder / SAMPLES, name=name, sections=sections, cells=len(results.frame), estimators=estimators)


def pieces(text: str, **layers: Spans | None) -> Iterator[tuple[str, str]]:
    """The whole text in order: the names of the layers that cover each piece, and its characters."""
    edges = sorted({0, len(text), *(edge for spans in layers.values() for span in spans or [] for edge in span)})
    for start, end in pairwise(edges):
        names = [name for name, spans in layers.items() if any(first <= start < last for first, last in spans or [])]
        yield " ".join(names), text[start:end]


def _number(value: float | None, form: str = ".2f") -> str:
    return "" if value is None or np.isnan(value) else format(value, form)


def _write(path: Path, **content: Any) -> None:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals |= {"pieces": pieces, "display_name": wording.display_name, "most_rows": MOST_ROWS}
    templates.filters["number"] = _number
    path.write_text(templates.get_template(path.name).render(content), "utf-8", "replace")
