"""The stages of one cell, from its text to its metrics."""

from dataclasses import dataclass, replace

from sweeps.config.cell import MAX_CELL_TOKENS, Cell, FileCorpus, GeneratedCorpus
from sweeps.stages.align import plan_align
from sweeps.stages.base import Stage, Text
from sweeps.stages.bound import plan_bound
from sweeps.stages.corpus import plan_text
from sweeps.stages.decode import as_strings
from sweeps.stages.edit import plan_edit
from sweeps.stages.estimate import plan_estimate, takes_reference
from sweeps.stages.evaluate import Evaluate
from sweeps.stages.judge import plan_judge
from sweeps.stages.mixing import Mixture
from sweeps.stages.outside import plan_file
from sweeps.stages.planner import Planner
from sweeps.stages.prompts import plan_prompts
from sweeps.stages.read import plan_read
from sweeps.stages.references import plan_references
from sweeps.stages.replay import plan_replays
from sweeps.stages.score import plan_score


@dataclass(frozen=True, eq=False)
class Pipeline:
    stage: Evaluate
    corpus: Text
    """As it is scored, after any edit. It has `written` if it is read as text."""
    unwatermarked: Text | None
    """Likewise, the corpus against which detection is judged."""
    references: tuple[Stage, ...]


def plan_cell(planner: Planner, cell: Cell) -> Pipeline:
    original = plan_text(planner, cell)
    text = _plan_edited(planner, cell, original)
    pivots = _plan_pivots(planner, cell, text)
    estimators = [plugin.object for plugin in cell.estimators.values()]
    references = plan_references(planner, cell) if any(map(takes_reference, estimators)) else ()
    replays: tuple[Stage, ...] = ()
    if any(one.needs_replay for one in estimators):
        replays = plan_replays(planner, cell, Text((pivots,)) if text.written else text)
    unwatermarked, negatives = _plan_negatives(planner, cell, references)
    measures = [plan_bound(planner, cell, pivots, references)]
    is_generated = isinstance(cell.corpus, GeneratedCorpus)
    stage = Evaluate(
        code=planner.code(Evaluate),
        text=(plan_align(planner, cell, text, pivots),) if text.written else text.parts,
        originals=original.originals or original.parts,
        is_passage=text.is_passage,
        pivots=pivots,
        estimates=tuple(
            plan_estimate(planner, cell, one, pivots, references, replays) for one in cell.estimators.values()
        ),
        names=tuple(cell.estimators),
        negatives=tuple(negatives.values()),
        negative_names=tuple(negatives),
        judged=plan_judge(planner, cell, text),
        measures=tuple(filter(None, measures)),
        mixture=Mixture.of(cell),
        per_document=cell.per_document,
        tokenizer=text.tokenizer,
        prompts=plan_prompts(planner, cell, "corpus") if is_generated and text.tokenizer else None,
    )
    return Pipeline(planner.add(stage), text, unwatermarked, references)


def _plan_edited(planner: Planner, cell: Cell, original: Text) -> Text:
    text = replace(plan_edit(planner, cell, original), tokenizer=original.tokenizer, is_passage=original.is_passage)
    return as_strings(planner, cell, text) if text.written or cell.scoring == "text" else text


def _plan_pivots(planner: Planner, cell: Cell, text: Text, least_documents: int = 0) -> Stage:
    return (plan_read if text.written else plan_score)(planner, cell, text, least_documents)


def _plan_negatives(
    planner: Planner, cell: Cell, references: tuple[Stage, ...]
) -> tuple[Text | None, dict[str, Stage]]:
    """The cell's corpus without the watermark, under the same edit, and each estimator's answers on it."""
    if not (cell.negatives and cell.per_document and cell.epsilon):
        return None, {}
    twin, corpus = cell.but(epsilon=0.0), cell.corpus
    plain = (
        plan_file(planner, cell, corpus).unwatermarked if isinstance(corpus, FileCorpus) else plan_text(planner, twin)
    )
    if plain is None:
        return None, {}
    text = _plan_edited(planner, twin, plain)
    pivots = _plan_pivots(planner, twin, text, min(cell.negatives, MAX_CELL_TOKENS // 2 // cell.length))
    return text, {
        name: plan_estimate(planner, twin, estimator, pivots, references, whole=False)
        for name, estimator in cell.estimators.items()
        if not estimator.object.needs_replay
    }
