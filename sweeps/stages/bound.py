"""The bound stage: the least mean error that any estimator can have on a pooled mixture."""

import math
from dataclasses import dataclass

import numpy as np

from sweeps.config.cell import Cell
from sweeps.stages.base import Given, Result, Stage
from sweeps.stages.planner import Planner
from sweeps.stages.references import load_reference
from wmprop.estimation.estimators.opt import minimax_deviation


@dataclass(frozen=True, eq=False, kw_only=True)
class Bound(Stage):
    kind = "bound"

    pivots: Stage
    references: tuple[Stage, ...]
    epsilon: float

    def run(self, given: Given) -> Result:
        reference = load_reference(given, self.references, None)
        assert reference is not None
        count = max(int(np.count_nonzero(given[self.pivots].arrays["flat_scored"])), 1)
        # The truth is the share that was drawn, so the variance of that draw comes off the paper's bound.
        variance = minimax_deviation(reference, self.epsilon, count) ** 2 - self.epsilon * (1 - self.epsilon) / count
        return Result({}, {"metrics": {"minimax_bound": math.sqrt(max(variance, 0) * 2 / math.pi)}})


def plan_bound(planner: Planner, cell: Cell, pivots: Stage, references: tuple[Stage, ...]) -> Stage | None:
    if cell.mixing != "pooled" or not references:
        return None
    return planner.add(Bound(code=planner.code(Bound), pivots=pivots, references=references, epsilon=cell.epsilon))
