"""The score stage: the pivots of a text's tokens. They hold nothing of its truth."""

from dataclasses import dataclass, replace

import numpy as np

from sweeps.config.cell import Cell
from sweeps.config.values import Keyed
from sweeps.stages.base import Given, Result, Stage, Text
from sweeps.stages.planner import Planner
from wmprop.watermark.pivots import Pivots


@dataclass(frozen=True, eq=False, kw_only=True)
class Score(Stage):
    kind = "score"

    text: tuple[Stage, ...]
    keyed: Keyed
    repeats: bool
    """Whether a position counts even if its document has had its context before."""
    least_documents: int
    """A smaller corpus is scored again under further keys, until there are so many."""

    def run(self, given: Given) -> Result:
        documents = given.documents(self.text)
        watermarks = self.keyed.enough_for(self.least_documents, len(documents))
        return self._stored([watermark.score(documents) for watermark in watermarks])

    def _stored(self, parts: list[Pivots]) -> Result:
        pivots = Pivots.join(parts)
        return Result(*(replace(pivots, flat_scored=~np.isnan(pivots.flat)) if self.repeats else pivots).to_arrays())


def plan_score(planner: Planner, cell: Cell, text: Text, least_documents: int = 0) -> Stage:
    if text.pivots:
        return text.pivots
    stage = Score(
        code=planner.code(Score, cell.keyed.watermark.scheme),
        text=text.parts,
        keyed=cell.keyed,
        repeats=cell.protocol.scores_repeats,
        least_documents=least_documents,
    )
    return planner.add(stage)
