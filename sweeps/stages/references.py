"""A cell's references, and the pool stage, which makes one from the positions that are known to be watermarked."""

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import product

from cachetools import LRUCache

from sweeps.config.cell import Cell, FileCorpus
from sweeps.stages.base import Given, Result, Stage, Text
from sweeps.stages.corpus import plan_text
from sweeps.stages.outside import plan_file
from sweeps.stages.planner import Planner
from sweeps.stages.score import plan_score
from wmprop.estimation.references import Reference
from wmprop.watermark.pivots import Pivots
from wmprop.watermark.schemes.base import Scheme

# Many cells share a reference, which a worker then fits once. It keeps from 4 large ones to 80 small ones.
_recent: LRUCache = LRUCache(4_000_000, lambda reference: min(max(len(reference.pooled.flat), 50_000), 1_000_000))


@dataclass(frozen=True, eq=False, kw_only=True)
class Pool(Stage):
    kind = "pool"

    pivots: tuple[Stage, ...]
    text: tuple[Stage, ...]
    """Of all those pivots, in their order."""

    def run(self, given: Given) -> Result:
        pivots, truth = Pivots.join([given.pivots(part) for part in self.pivots]), given.truth(self.text)
        return Result(
            *(pivots if truth is None else replace(pivots, flat_scored=pivots.flat_scored & truth)).to_arrays()
        )


def load_reference(given: Given, parts: tuple[Stage, ...], scheme: Scheme | None) -> Reference | None:
    name = (scheme is None, *(part.key for part in parts))
    if parts and name not in _recent:
        pivots = [given.pivots(part, scheme) for part in parts]
        for one in pivots:
            one.flat.flags.writeable = False  # other estimators get the same
        _recent[name] = Reference.of(pivots)
    return _recent.get(name)


def plan_references(planner: Planner, cell: Cell) -> tuple[Stage, ...]:
    if cell.reference.documents == 0:
        return ()
    if isinstance(cell.corpus, FileCorpus):
        if own := plan_file(planner, cell, cell.corpus).references:
            return tuple(_plan_pool(planner, cell, [text]) for text in own)
        if not cell.protocol.pools_reference:
            return ()
    if cell.protocol.pools_reference:
        return (planner.once(("pool", _but_for_shares(cell)), lambda: _plan_pool_over_epsilon(planner, cell)),)
    variants = (
        cell.but(
            model=model or cell.model,
            sampling=replace(cell.sampling, temperature=temperature or cell.sampling.temperature),
        )
        for model, temperature in product(cell.reference.model, cell.reference.temperature)
    )
    return tuple(plan_score(planner, variant, plan_text(planner, variant, "reference")) for variant in variants)


def _plan_pool(planner: Planner, cell: Cell, texts: list[Text]) -> Stage:
    pivots = tuple(plan_score(planner, cell, text) for text in texts)
    parts = tuple(part for text in texts for part in text.parts)
    return planner.add(Pool(code=planner.code(Pool), pivots=pivots, text=parts))


def _plan_pool_over_epsilon(planner: Planner, cell: Cell) -> Stage:
    epsilons = planner.once("epsilons", lambda: _epsilons(planner))[_but_for_shares(cell)]
    texts = (plan_text(planner, cell.but(epsilon=epsilon)) for epsilon in sorted(epsilons))
    return _plan_pool(planner, cell, list({text.parts[0].key: text for text in texts}.values()))


def _epsilons(planner: Planner) -> dict[str, set[float]]:
    found = defaultdict(set)
    for cell in planner.cells:
        found[_but_for_shares(cell)].add(cell.epsilon)
    return found


def _but_for_shares(cell: Cell) -> str:
    """Equal for cells that differ only in epsilon and the edit."""
    return str([item for item in cell.params.items() if item[0].split(".")[0] not in ("epsilon", "edit", "edit_rate")])
