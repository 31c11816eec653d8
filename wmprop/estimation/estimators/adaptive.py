"""The default: finds passages and the share together, and needs no reference."""

from dataclasses import dataclass, replace
from typing import ClassVar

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
        total = Total(Model.of(pivots, reference))
        if not self.spans:
            total.add_pivots(pivots)
            return concluded(total, detection.log_p_value(pivots))
        significance, probabilities, single = Significance(), [], len(pivots) == 1
        for index, (start, end) in enumerate(zip(pivots.offsets, pivots.offsets[1:], strict=False)):
            if not pivots.flat_scored[start:end].any():
                probabilities.append(pivots.flat_scored[start:end].astype(float))
                continue
            own = pivots if single else pivots[index]
            document = Document(own, reference, independent=distinct(own))
            findings = document.findings
            probabilities.append(findings.marked.astype(float))
            if single:
                result = concluded(findings, document.log_p_value)
                return replace(result, probabilities=probabilities)
            significance.add(document.tally(distinct(pivots)[start:end]), document.significance.log_evidence)
            total.add(findings.total)
        return replace(concluded(total, significance.log_p_value()), probabilities=probabilities)
