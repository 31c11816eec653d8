"""The estimate stage: one estimator on a corpus and on its documents. It is given no truth."""

import time
from dataclasses import dataclass, replace

import numpy as np

from sweeps.config.cell import BinaryCorpus, Cell
from sweeps.config.values import Plugin
from sweeps.stages.answers import answer, stored
from sweeps.stages.base import Given, Result, Stage
from sweeps.stages.estimate_text import plan_text_estimate, reads_text
from sweeps.stages.mixing import Mixture
from sweeps.stages.planner import Planner
from sweeps.stages.read import Read, characters
from sweeps.stages.references import load_reference
from wmprop.checks import InputError
from wmprop.estimation import api as estimation
from wmprop.estimation.estimators.base import Estimator
from wmprop.estimation.results import Estimate
from wmprop.watermark.pivots import Pivots
from wmprop.watermark.schemes.base import Scheme


@dataclass(frozen=True, eq=False, kw_only=True)
class RunEstimator(Stage):
    kind = "estimate"
    continues = ("replays",)

    pivots: Stage
    references: tuple[Stage, ...]
    replays: tuple[Stage, ...]
    estimator: Plugin[Estimator]
    scheme: Plugin[Scheme] | None
    mixture: Mixture | None
    whole: bool
    per_document: bool
    paper_choices: bool

    @property
    def job(self) -> str:
        return f"estimate {self.estimator.name}"

    def run(self, given: Given) -> Result:
        estimator, scheme = self.estimator.object, self.scheme.object if self.scheme else None
        pivots, reference = self._pivots(given, scheme), load_reference(given, self.references, scheme)
        if estimator.needs_reference and reference is None:
            return stored(Estimate.declined("it needs a reference, and this cell has none"))
        sizes = characters(given[self.pivots]) if "bounds" in given[self.pivots].arrays else None
        start = time.perf_counter()  # with the whole, in which an estimator may do its documents' work
        whole = estimation.run(estimator, pivots, reference) if self.whole else Estimate.declined("not asked for")
        documents, passages, localises = [], [], False
        for index in range(len(pivots) if self.per_document else 0):
            one, (first, last) = estimation.run(estimator, pivots[index], reference), pivots.offsets[index : index + 2]
            documents.append(answer(one if sizes is None else _in_characters(one, sizes[first:last])))
            passages.append(one.in_passage[0] > 0.5 if one.in_passage else np.zeros(last - first, bool))
            localises |= bool(one.in_passage)
        seconds = (time.perf_counter() - start) / max(len(documents), 1)
        choices = estimator.paper_choices(pivots) if self.paper_choices else ()
        return stored(
            whole if sizes is None else _in_characters(whole, sizes),
            documents,
            passages if localises else None,
            (answer(estimation.run(choice, pivots, reference)) for choice in choices),
            seconds,
        )

    def _pivots(self, given: Given, scheme: Scheme | None) -> Pivots:
        pivots = self.mixture.draw(given, self.pivots)[0] if self.mixture else given.pivots(self.pivots)
        if not pivots.scored_tokens:
            raise InputError(estimation.NOTHING_SCORED)
        replayed = np.concatenate([given[part].arrays["replayed"] for part in self.replays]) if self.replays else None
        # A cell's estimators then share what they work out of one mixture.
        name = repr(scheme), *(part.key for part in self.replays)
        return pivots.memo(name, lambda: replace(pivots, scheme=scheme, replayed=replayed))


def _in_characters(estimate: Estimate, sizes: np.ndarray) -> Estimate:
    """An estimator of pivots knows positions only, and a text's passages are measured in characters."""
    if not estimate.in_passage or estimate.passage_share is None or estimate.passage_interval:
        return estimate
    return replace(estimate, passage_share=float(np.average(np.concatenate(estimate.in_passage), weights=sizes)))


def plan_estimate(
    planner: Planner,
    cell: Cell,
    estimator: Plugin[Estimator],
    pivots: Stage,
    references: tuple[Stage, ...],
    replays: tuple[Stage, ...] = (),
    whole: bool = True,
) -> Stage:
    references = references if takes_reference(estimator.object) else ()
    if isinstance(pivots, Read) and reads_text(cell, estimator.object):
        return plan_text_estimate(planner, cell, pivots, references)
    scheme = None if isinstance(cell.corpus, BinaryCorpus) else cell.keyed.equivalent
    stage = RunEstimator(
        code=planner.code(RunEstimator, estimator.object, *([scheme.object] if scheme else [])),
        pivots=pivots,
        references=references,
        replays=replays if estimator.object.needs_replay else (),
        estimator=estimator,
        scheme=scheme,
        mixture=Mixture.of(cell),
        whole=whole,
        per_document=cell.per_document,
        paper_choices=whole and cell.protocol.tunes_on_truth,
    )
    return planner.add(stage)


def takes_reference(estimator: Estimator) -> bool:
    return estimator.needs_reference or estimator.uses_reference
