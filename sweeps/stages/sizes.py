"""Refuses a grid whose plan would not fit in memory, before any of it is made."""

from collections.abc import Iterable

from sweeps.config.cell import Cell, GeneratedCorpus
from sweeps.stages.planner import Planner
from wmprop.checks import InputError

# A shard's stage takes about 2 KB and 50 µs to plan, and each use of it by a cell 0.1 KB.
MAX_SHARDS, MAX_USES = 500_000, 5_000_000


def admit(planner: Planner, cells: Iterable[Cell]) -> None:
    """Gives them to the planner. It stops at the first that passes a limit, so that a refusal is quick."""
    corpora: set[tuple[object, ...]] = set()
    shards = uses = 0
    for cell in cells:
        planner.cells.append(cell)
        if isinstance(cell.corpus, GeneratedCorpus):
            size = planner.model(cell.model).shard_documents
            for name, documents in _corpora(cell).items():
                own = -(-documents // size)
                shards, uses = shards + own * (name not in corpora), uses + own
                corpora.add(name)
        for count, most, what in ((shards, MAX_SHARDS, "has"), (uses, MAX_USES, "has cells that read")):
            if count > most:
                raise InputError(
                    f"the grid {what} more than {most:,} shards of documents, which is the limit; "
                    "split it into several sweeps, or lower documents"
                )


def _corpora(cell: Cell) -> dict[tuple[object, ...], int]:
    """The documents of each corpus that a cell may need, by what tells it from those of other cells."""
    common = cell.model, cell.prompts, cell.sampling, cell.seed, cell.length
    epsilon = cell.epsilon if cell.mixing == "sampled" else 1.0
    family = len(cell.reference.model) * len(cell.reference.temperature)
    return {
        (*common, cell.keyed, epsilon, cell.documents): cell.documents,
        (*common, cell.keyed, str(cell.reference), cell.held_out_documents): family * cell.held_out_documents,
        (*common, cell.documents): cell.documents if cell.negatives and cell.per_document else 0,
    }
