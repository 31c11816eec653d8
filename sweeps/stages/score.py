"""The score stage: the pivots of a text. They hold nothing of its truth."""

from dataclasses import dataclass, replace

import numpy as np

from sweeps.config.cell import Cell
from sweeps.config.values import Keyed
from sweeps.stages.base import Given, Result, Stage, Text
from sweeps.stages.planner import Planner


@dataclass(frozen=True, eq=False, kw_only=True)
class Score(Stage):
    kind = "score"

    text: tuple[Stage, ...]
    keyed: Keyed
    repeats: bool
    """Whether a position counts even if its document has had its context before."""

    def run(self, given: Given) -> Result:
        pivots = self.keyed.watermark.score(given.documents(self.text))
        if self.repeats:
            pivots = replace(pivots, flat_scored=~np.isnan(pivots.flat))
        return Result(*pivots.to_arrays())


def plan_score(planner: Planner, cell: Cell, text: Text) -> Stage:
    if text.pivots:
        return text.pivots
    code = planner.code(Score, cell.keyed.watermark.scheme)
    return planner.add(Score(code=code, text=text.parts, keyed=cell.keyed, repeats=cell.protocol.scores_repeats))
