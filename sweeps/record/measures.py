"""What tables and figures show of a sweep, and how each is observed in its results."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sweeps.record.results import Results
from sweeps.stages.detection import LEVEL

Formula = Callable[[pd.DataFrame], pd.Series]


@dataclass(frozen=True)
class Measure:
    metric: str
    """A cell's metric, without the estimator's name."""
    title: str = ""
    of_document: Formula | None = None
    """From the table of documents. Where a record has that table, it takes the place of the metric."""
    of_cell: Formula | None = None
    """From `Results.answers`, for what is no metric of its own."""
    weight: str | None = None
    """The column by which a document counts, as in a cell's metric: one stuck in a loop, with a handful of scored
    tokens, must not dominate."""
    trials: str | None = None
    """Of a cell's rate: the metric that says of how many it is a share."""
    of_text: bool = False
    """Whether it belongs to the text rather than to an estimator."""
    has_bounds: bool = True
    """False for passages and detection, which are the same where an estimator's share of tokens is a lower bound."""
    is_rate: bool = False
    """Whether each document succeeds or fails."""
    is_error: bool = False
    may_be_logarithmic: bool = False
    target: float | None = None


def _held(low: pd.Series, truth: pd.Series, high: pd.Series) -> pd.Series:
    return ((low <= truth) & (truth <= high)).astype(float).where(low.notna() & truth.notna())


def _declined(cells: pd.DataFrame) -> pd.Series:
    """Nothing unless some estimator declines some document."""
    return cells.document_declined.fillna(0 if cells.document_declined.any() else np.nan)


ESTIMATE = Measure("estimate", "Estimate")
ERROR = Measure("abs_error", "Absolute error", is_error=True, may_be_logarithmic=True)
ERROR_OF_ALL = Measure("", of_cell=lambda cells: cells.abs_error * cells.scored_share)
COVERAGE = Measure("", of_cell=lambda cells: _held(cells.low, cells.truth, cells.high))
WIDTH = Measure("", of_cell=lambda cells: cells.high - cells.low)
DECLINED = Measure("", of_cell=_declined)
MILLISECONDS = Measure("", of_cell=lambda cells: cells.document_seconds * 1000)
TRUTH = Measure("truth", "truth", of_text=True)
MINIMAX = Measure("minimax_bound", "minimax bound", of_text=True)
LIMIT = Measure("limit", "limit of the MLE")

DOCUMENT_ERROR = Measure(
    "document_abs_error",
    "Error per document",
    lambda rows: abs(rows.estimate - rows.truth),
    weight="tokens",
    is_error=True,
)
DOCUMENT_BIAS = Measure("document_bias", "Bias", lambda rows: rows.estimate - rows.truth, weight="tokens", target=0)
DOCUMENT_COVERAGE = Measure(
    "document_coverage",
    "Interval coverage",
    lambda rows: _held(rows.low, rows.truth, rows.high),
    weight="tokens",
    is_rate=True,
    target=0.95,
)
DOCUMENT_WIDTH = Measure("document_width", "Interval width", lambda rows: rows.high - rows.low, weight="tokens")

PASSAGE_ERROR = Measure(
    "passage_abs_error",
    "Error of passage share",
    lambda rows: abs(rows.passage_share - rows.passage_truth),
    weight="extent",
    has_bounds=False,
    is_error=True,
)
PASSAGE_IOU = Measure("passage_iou", "Passage IoU", lambda rows: rows.passage_iou, weight="extent", has_bounds=False)
PASSAGE_COVERAGE = Measure(
    "passage_coverage",
    "Passage coverage",
    lambda rows: _held(rows.passage_low, rows.passage_truth, rows.passage_high),
    weight="extent",
    has_bounds=False,
    is_rate=True,
    target=0.95,
)
PASSAGE_WIDTH = Measure(
    "passage_width",
    "Passage interval width",
    lambda rows: (rows.passage_high - rows.passage_low).where(rows.passage_truth.notna()),
    weight="extent",
    has_bounds=False,
)

AUC = Measure("auc", "AUC", has_bounds=False)
TRUE_POSITIVES = Measure(
    "true_positives", "True positives at 1% false", lambda rows: rows.true_positive, has_bounds=False, is_rate=True
)
FOUND = Measure("found", "Found at p ≤ 0.01", has_bounds=False)
FALSE_ALARMS = Measure(
    "false_alarms", "False alarms at p ≤ 0.01", trials="unwatermarked_scores", has_bounds=False, target=LEVEL
)
DETECTED = Measure("document_detected", has_bounds=False)

PERPLEXITY = Measure("perplexity", "Perplexity", of_text=True, may_be_logarithmic=True)
REPETITION = Measure("repetition", "Repetition", of_text=True)
LENGTH = Measure("mean_length", "Mean length in tokens", of_text=True)


def is_per_document(results: Results, measure: Measure) -> bool:
    return bool(measure.of_document and len(results.documents))


def has_trials(results: Results, measure: Measure) -> bool:
    return measure.trials in results.answers


def observe(results: Results, measure: Measure) -> pd.DataFrame:
    """A row for each `value`, of a document or else of a cell, with its `cell`, `estimator`, `lower_bound`, `weight`,
    `unit` (the same for all that is said of one text) and `cluster` (the same for texts that are not independent)."""
    if measure.of_text:
        cells = results.finished.index[~results.corpora.duplicated()]
        rows = pd.DataFrame({"cell": cells, "estimator": "", "lower_bound": False})
        rows["value"] = results.column(measure.metric)[cells].to_numpy()
    else:
        rows = results.answers[["cell", "estimator", "lower_bound"]]
        own = measure.of_cell(results.answers) if measure.of_cell else results.answers.get(measure.metric, np.nan)
        rows = rows.assign(value=own)
    weight = results.answers[measure.trials] if has_trials(results, measure) else 1.0
    rows = rows.assign(document=0, weight=weight, lower_bound=rows.lower_bound & measure.has_bounds)
    if measure.of_document and is_per_document(results, measure):
        documents = results.documents
        own = documents[["cell", "estimator", "document"]].assign(
            value=measure.of_document(documents), weight=documents[measure.weight] if measure.weight else 1.0
        )
        rows = own.dropna().merge(rows[["cell", "estimator", "lower_bound"]])
    rows = rows[rows.value.notna() & (rows.weight > 0)]
    count = int(rows.document.max()) + 1 if len(rows) else 1
    return rows.assign(
        unit=rows.cell.map(results.corpora) * count + rows.document,
        cluster=rows.cell.map(results.seeds) * count + rows.document,
    )
