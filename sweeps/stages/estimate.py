"""The estimate stage: one estimator on a corpus and on its documents. It is given no truth."""

import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sweeps.config.cell import BinaryCorpus, Cell
from sweeps.config.values import Plugin
from sweeps.stages.base import Given, Result, Stage
from sweeps.stages.mixing import Mixture
from sweeps.stages.planner import Planner
from sweeps.stages.references import load_reference
from wmprop.checks import InputError
from wmprop.estimation import api as estimation
from wmprop.estimation.estimators.base import Estimator
from wmprop.estimation.results import Estimate
from wmprop.watermark.pivots import Pivots
from wmprop.watermark.schemes.base import Scheme

NUMBERS = ("estimate", "low", "high", "p_value")
ANSWER = np.dtype([(name, float) for name in NUMBERS])
"""An estimate's numbers. Those that it lacks are NaN."""


@dataclass(frozen=True, eq=False, kw_only=True)
class RunEstimator(Stage):
    """Gives ANSWERs: `whole`, `documents`, and `choices` for the paper's settings; and `flagged` for each position."""

    kind = "estimate"
    continues = ("replays",)

    pivots: Stage
    references: tuple[Stage, ...]
    replays: tuple[Stage, ...]
    estimator: Plugin[Estimator]
    scheme: Plugin[Scheme] | None
    mixture: Mixture | None
    per_document: bool
    paper_choices: bool

    @property
    def job(self) -> str:
        return f"estimate {self.estimator.name}"

    def run(self, given: Given) -> Result:
        estimator, scheme = self.estimator.object, self.scheme.object if self.scheme else None
        pivots, reference = self._pivots(given, scheme), load_reference(given, self.references, scheme)
        if estimator.needs_reference and reference is None:
            return _stored(Estimate.declined("it needs a reference, and this cell has none"), [], [], 0.0)
        whole, start = estimation.run(estimator, pivots, reference), time.perf_counter()
        count = len(pivots) if self.per_document else 0
        documents = [_answer(estimation.run(estimator, pivots[index], reference)) for index in range(count)]
        seconds = (time.perf_counter() - start) / max(count, 1)
        choices = estimator.paper_choices(pivots) if self.paper_choices else ()
        return _stored(whole, documents, [_answer(estimation.run(one, pivots, reference)) for one in choices], seconds)

    def _pivots(self, given: Given, scheme: Scheme | None) -> Pivots:
        pivots = self.mixture.draw(given, self.pivots)[0] if self.mixture else given.pivots(self.pivots)
        if not pivots.scored_tokens:
            raise InputError(estimation.NOTHING_SCORED)
        replayed = np.concatenate([given[part].arrays["replayed"] for part in self.replays]) if self.replays else None
        return replace(pivots, scheme=scheme, replayed=replayed)


def _answer(result: Estimate) -> tuple[float, ...]:
    if result.status == "declined":
        return (np.nan,) * len(NUMBERS)
    return (result.proportion, *(result.interval or (np.nan, np.nan)), result.p_value)


def _stored(whole: Estimate, documents: list[Any], choices: list[Any], seconds: float) -> Result:
    answers = {"whole": [_answer(whole)], "documents": documents, "choices": choices}
    arrays: dict[str, np.ndarray] = {name: np.array(rows, ANSWER) for name, rows in answers.items()}
    if whole.probabilities is not None:
        arrays["flagged"] = np.concatenate(whole.probabilities) > 0.5
    details = {name: float(value) for name, value in whole.details.items()}
    return Result(arrays, {"status": whole.status, "message": whole.message, "details": details, "seconds": seconds})


def plan_estimate(
    planner: Planner,
    cell: Cell,
    estimator: Plugin[Estimator],
    pivots: Stage,
    references: tuple[Stage, ...],
    replays: tuple[Stage, ...],
) -> RunEstimator:
    scheme = None if isinstance(cell.corpus, BinaryCorpus) else cell.keyed.equivalent
    stage = RunEstimator(
        code=planner.code(RunEstimator, estimator.object, *([scheme.object] if scheme else [])),
        pivots=pivots,
        references=references if takes_reference(estimator.object) else (),
        replays=replays if estimator.object.needs_replay else (),
        estimator=estimator,
        scheme=scheme,
        mixture=Mixture.of(cell),
        per_document=cell.per_document,
        paper_choices=cell.protocol.tunes_on_truth,
    )
    return planner.add(stage)


def takes_reference(estimator: Estimator) -> bool:
    return estimator.needs_reference or estimator.uses_reference
