"""The default: finds passages and the share together, and needs no reference."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from wmprop import ragged
from wmprop.checks import choice
from wmprop.estimation.document import Document, concluded
from wmprop.estimation.estimators.base import Estimator
from wmprop.estimation.model import Model
from wmprop.estimation.references import Reference
from wmprop.estimation.results import Estimate
from wmprop.estimation.stats import detection
from wmprop.estimation.stats.phrases import distinct
from wmprop.estimation.totals import Significance, Total
from wmprop.watermark.pivots import Pivots


@dataclass(frozen=True)
class Adaptive(Estimator):
    spans: bool = True
    """False ignores the order of tokens: faster on a large corpus, but without passages or token probabilities."""
    uses_reference: ClassVar[bool] = True

    def __post_init__(self) -> None:
        choice("value of spans", self.spans, [True, False])

    def estimate(self, pivots: Pivots, reference: Reference | None) -> Estimate:
        if reference and pivots.settings is None:  # plain arrays are of the reference's scheme
            like = reference.pooled
            pivots = replace(pivots, levels=pivots.levels or like.levels, scheme=pivots.scheme or like.scheme)
        if not self.spans:
            model = Model.of(pivots, reference)
            total = Total(model.likelihood.edges)
            total.add_pivots(model, pivots)
            return concluded(model, total, detection.log_p_value(pivots))
        return _of_document(pivots, reference) if len(pivots) == 1 else _of_corpus(pivots, reference)


def _of_document(pivots: Pivots, reference: Reference | None, examined: Document | None = None) -> Estimate:
    """It is remembered, because a corpus's documents are often estimated one by one after the whole."""

    def conclude() -> Estimate:
        document = examined or Document(pivots, reference, independent=distinct(pivots))
        findings = document.findings
        result = concluded(document.model, findings, document.log_p_value)
        return replace(
            result, probabilities=[findings.marked.astype(float)], in_passage=[findings.in_passage.astype(float)]
        )

    return pivots.memo((Adaptive, reference), conclude)


def _of_corpus(pivots: Pivots, reference: Reference | None) -> Estimate:
    model = Model.of(pivots, reference)
    total, significance = Total(model.likelihood.edges), Significance()
    marked, in_passage = [], []
    for index, independent in enumerate(ragged.split(distinct(pivots), pivots.offsets)):
        if not (own := pivots[index]).scored_tokens:
            marked.append(np.zeros(len(own.flat)))
            in_passage.append(np.zeros(len(own.flat)))
            continue
        document = Document(own, reference, independent=distinct(own))
        alone = _of_document(own, reference, document)
        marked += alone.probabilities or []
        in_passage += alone.in_passage or []
        tally = document.outcomes.tally(independent[own.flat_scored])
        significance.add(Significance(tally, document.significance.log_evidence, 1))
        total.add(document.findings.total)
    return replace(concluded(model, total, significance.log_p_value()), probabilities=marked, in_passage=in_passage)
