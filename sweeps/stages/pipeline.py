"""The stages of one cell, from its text to its metrics."""

from sweeps.config.cell import Cell
from sweeps.stages.bound import plan_bound
from sweeps.stages.corpus import plan_text
from sweeps.stages.edit import plan_edit
from sweeps.stages.estimate import plan_estimate, takes_reference
from sweeps.stages.evaluate import Evaluate
from sweeps.stages.mixing import Mixture
from sweeps.stages.planner import Planner
from sweeps.stages.references import plan_references
from sweeps.stages.replay import plan_replays
from sweeps.stages.score import plan_score


def plan_cell(planner: Planner, cell: Cell) -> Evaluate:
    text = plan_edit(planner, cell, plan_text(planner, cell))
    pivots = plan_score(planner, cell, text)
    estimators = [plugin.object for plugin in cell.estimators.values()]
    references = plan_references(planner, cell) if any(map(takes_reference, estimators)) else ()
    replays = plan_replays(planner, cell, text) if any(one.needs_replay for one in estimators) else ()
    measures = [plan_bound(planner, cell, pivots, references)]
    stage = Evaluate(
        code=planner.code(Evaluate),
        text=text.parts,
        pivots=pivots,
        estimates=tuple(
            plan_estimate(planner, cell, one, pivots, references, replays) for one in cell.estimators.values()
        ),
        names=tuple(cell.estimators),
        measures=tuple(filter(None, measures)),
        mixture=Mixture.of(cell),
    )
    return planner.add(stage)
