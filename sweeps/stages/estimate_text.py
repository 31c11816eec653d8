"""The estimate stage of `adaptive` on a corpus that is read as text: the very answers of `wmprop estimate`."""

import time
from dataclasses import dataclass

import numpy as np

from sweeps.config.cell import Cell
from sweeps.config.values import Keyed
from sweeps.stages.answers import answer, stored
from sweeps.stages.base import Given, Result, Stage
from sweeps.stages.planner import Planner
from sweeps.stages.read import Read
from sweeps.stages.references import load_reference
from sweeps.stages.tokenizer import load_tokenizer
from wmprop.documents.records import fault_of
from wmprop.documents.texts import TextEstimator
from wmprop.estimation.estimators.adaptive import Adaptive
from wmprop.estimation.estimators.base import Estimator
from wmprop.estimation.results import Estimate


@dataclass(frozen=True, eq=False, kw_only=True)
class EstimateText(Stage):
    kind = "estimate"

    read: Read
    tokenizer: Stage
    references: tuple[Stage, ...]
    keyed: Keyed
    per_document: bool

    @property
    def job(self) -> str:
        return "estimate text"

    def run(self, given: Given) -> Result:
        tokenizer, strings = load_tokenizer(given, self.tokenizer), given.strings([self.read])
        reference = load_reference(given, self.references, self.keyed.equivalent.object)
        bounds = iter(given.documents([self.read], "bounds"))
        documents, passages, wholes, seconds = [], [], [], 0.0
        for watermark in self.keyed.enough_for(self.read.least_documents, len(strings)):
            estimator, start = TextEstimator(tokenizer, watermark, reference=reference), time.perf_counter()
            for string in strings:
                one = None if fault_of(string) else estimator.estimate(string)
                documents.append(answer(one or Estimate.declined("it is empty, or no text")))
                passages.append(_within(next(bounds)[:, 0], one.spans if one else []))
            seconds += time.perf_counter() - start
            wholes.append(estimator.whole())
        if not self.per_document:
            return stored(wholes[0])
        return stored(wholes[0], documents, passages, seconds=seconds / len(documents))


def _within(places: np.ndarray, spans: list[tuple[int, int]]) -> np.ndarray:
    return np.searchsorted(np.ravel(spans), places, "right") % 2 == 1


def reads_text(cell: Cell, estimator: Estimator) -> bool:
    """The paper's protocol and pooled mixtures change the pivots, so there it gets those, as the others do."""
    return estimator == Adaptive() and not cell.protocol.scores_repeats and cell.mixing == "sampled"


def plan_text_estimate(planner: Planner, cell: Cell, read: Read, references: tuple[Stage, ...]) -> Stage:
    stage = EstimateText(
        code=planner.code(EstimateText, cell.keyed.watermark.scheme),
        read=read,
        tokenizer=read.tokenizer,
        references=references,
        keyed=cell.keyed,
        per_document=cell.per_document,
    )
    return planner.add(stage)
