"""The HTML page. Its markup is page.html, in which Jinja escapes all that users wrote."""

import os
import tempfile
import uuid
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from enum import IntEnum
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import jinja2
import numpy as np
from markupsafe import Markup

from wmprop.documents.records import Record
from wmprop.documents.report import wording
from wmprop.documents.results import TextEstimate
from wmprop.documents.unassessed import runs

# Outside the passages, a run of so many tokens is shown as doubtful from this chance of lying in one.
DOUBTFUL, LEAST_DOUBTFUL = 0.25, 3
OUTCOMES = ("found", "not found", "cannot tell", "not read")


class Kind(IntEnum):
    PLAIN, DOUBTFUL, UNASSESSED, PASSAGE = range(4)


@dataclass(frozen=True)
class Row:
    """What the table keeps of a document."""

    number: int
    name: str
    outcome: str
    share: float = 0.0
    shown_share: str = ""
    interval: str = ""


class Page:
    """Documents wait in a temporary file, because the total that heads the page is known only at the end."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.rows: list[Row] = []
        self.first: dict[str, Any] = {}
        self.templates = jinja2.Environment(
            loader=jinja2.FileSystemLoader(Path(__file__).parent),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self.templates.globals |= {"wording": wording, "pieces": pieces, "Kind": Kind}
        self.templates.filters["sentence"] = lambda text: text[:1].upper() + text[1:]

    def __enter__(self) -> Self:
        self.body = tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace", newline="", dir=self.path.parent)
        return self

    def __exit__(self, *_: Any) -> None:
        self.body.close()

    def add(self, record: Record, result: TextEstimate | None) -> None:
        """Without a result, the record has its error."""
        self.rows.append(_row(len(self.rows) + 1, record.name, result))
        document = {"record": record, "result": result, "number": len(self.rows)}
        if len(self.rows) == 1:  # a page of one document is laid out otherwise
            self.first = document
            return
        for waiting in [self.first, document] if len(self.rows) == 2 else [document]:
            self.body.writelines(self.templates.get_template("section.html").generate(waiting))

    def write(self, total: TextEstimate, facts: dict[str, str], skipped: dict[str, list[str]]) -> None:
        """The file is replaced at one stroke, so a failure leaves an earlier page as it was."""
        self.body.seek(0)
        counts = Counter(row.outcome for row in self.rows)
        parts = self.templates.get_template("page.html").generate(
            self.first,
            total=total,
            rows=sorted(self.rows, key=lambda row: (OUTCOMES.index(row.outcome), -row.share)),
            counts={outcome: counts[outcome] for outcome in OUTCOMES},
            sections=map(Markup, iter(lambda: self.body.read(2**20), "")),
            facts=facts | {"Date": datetime.now().astimezone().strftime("%Y-%m-%d %H:%M %Z")},
            skipped=skipped,
        )
        if self.path.exists() and not self.path.is_file():  # a pipe or a device, which must not be replaced
            _write(self.path, parts)
            return
        target = self.path.resolve()
        partial = target.with_name(f".{uuid.uuid4().hex}.partial")
        try:
            partial.touch(target.stat().st_mode if target.exists() else 0o666)
            _write(partial, parts)
            os.replace(partial, target)
        finally:
            partial.unlink(missing_ok=True)


def _write(path: Path, parts: Iterator[str]) -> None:
    with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
        file.writelines(parts)


def _row(number: int, name: str, result: TextEstimate | None) -> Row:
    if result is None or not result.found:
        return Row(number, name, "not read" if result is None else "cannot tell" if result.undecided else "not found")
    shown = wording.share(result), wording.interval(result.passage_interval)
    return Row(number, name, "found", result.passage_share, *shown)


def pieces(text: str, result: TextEstimate) -> Iterator[tuple[int, int, str]]:
    """The whole text in order: each piece's kind, the number of passages begun so far, and its characters."""
    kinds, doubtful = np.zeros(len(text), np.uint8), []
    if result.probabilities is not None:
        starts = np.append(result.token_starts, np.int32(len(text)))
        outside = result.probabilities >= DOUBTFUL
        for first, last in np.searchsorted(starts, np.array(result.spans, starts.dtype)).reshape(-1, 2):
            outside[first:last] = False
        doubtful = starts[runs(outside, LEAST_DOUBTFUL)].tolist()
    for kind, spans in ((Kind.DOUBTFUL, doubtful), (Kind.UNASSESSED, result.unassessed), (Kind.PASSAGE, result.spans)):
        for start, end in spans:
            kinds[start:end] = kind
    numbers, number = {start: number for number, (start, _) in enumerate(result.spans, 1)}, 0
    for start, end in pairwise(sorted({0, len(text), *numbers, *(np.flatnonzero(np.diff(kinds)) + 1).tolist()})):
        number = numbers.get(start, number)
        yield kinds[start], number, text[start:end]
