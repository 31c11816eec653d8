"""The plan: the cells, and which of their stages the cache lacks."""

from collections import Counter
from dataclasses import dataclass

from sweeps import cells
from sweeps.cache import Cache
from sweeps.graph import Graph
from sweeps.grid import Grid
from sweeps.stages import Stage, digest
from wmprop.checks import InputError

MAX_SHARDS = 2_000_000


@dataclass(frozen=True, eq=False)
class PlannedCell:
    id: str
    params: dict[str, str]
    stage: Stage
    references: list[Stage]


@dataclass(frozen=True)
class Plan:
    id: str
    cells: list[PlannedCell]
    axes: list[str]
    """The params that were swept and differ between cells."""
    stages: list[Stage]
    to_run: list[Stage]
    """Parents before children, cell by cell."""

    def describe(self) -> str:
        lines = [f"Plan: {len(self.cells):,} cell{'s' * (len(self.cells) != 1)}"]
        for axis in self.axes:
            values = list(dict.fromkeys(cell.params[axis] for cell in self.cells if axis in cell.params))
            shown = values if len(values) <= 8 else [*values[:3], "...", f"{values[-1]} ({len(values):,} values)"]
            lines.append(f"  {axis}: {', '.join(shown)}")
        missing = Counter(stage.job.kind for stage in self.to_run)
        for kind, count in Counter(stage.job.kind for stage in self.stages).items():
            lines.append(f"  {kind + ' stages':16}{count - missing[kind]:7,} cached {missing[kind]:7,} to run")
        tokens = sum(stage.tokens for stage in self.to_run if stage.job.kind != "replay")
        return "\n".join([*lines, f"  {tokens:,} tokens to generate"])


def make_plan(grid: Grid, cache: Cache, secret_key: int | None) -> Plan:
    unique: dict[str, tuple[cells.Cell, dict[str, str]]] = {}
    for point in grid.points:
        cell = cells.validate(point)
        params = cells.params(cell, point.labels, secret_key is not None)
        unique.setdefault(str(params), (cell, params))
    graph = Graph([cell for cell, _ in unique.values()], grid.models, secret_key)
    planned = []
    for cell, params in unique.values():
        stage = graph.estimate(cell)
        references = [graph.stages[key] for key in stage.job.parents.get("references", [])]
        planned.append(PlannedCell(digest([stage.key, params]), params, stage, references))
        if len(graph.stages) > MAX_SHARDS:
            raise InputError(f"the grid needs more than {MAX_SHARDS:,} stages; split it into several sweeps")
    axes = [
        key
        for key in sorted(grid.swept, key=lambda key: key != "case")
        if len({cell.params.get(key) for cell in planned}) > 1
    ]
    targets = [cell.stage for cell in planned]
    if grid.options["export_references"]:
        targets += [reference for cell in planned for reference in cell.references]
    identity = digest([grid.name, sorted(cell.id for cell in planned)])
    return Plan(identity, planned, axes, list(graph.stages.values()), _missing(targets, cache))


def _missing(targets: list[Stage], cache: Cache) -> list[Stage]:
    """Looks no further back than the first intact result."""
    visited: set[str] = set()
    missing: list[Stage] = []

    def visit(stage: Stage) -> None:
        if stage.key not in visited:
            visited.add(stage.key)
            if cache.load(stage) is None:
                for parent in stage.parents:
                    visit(parent)
                missing.append(stage)

    for target in targets:
        visit(target)
    return missing
