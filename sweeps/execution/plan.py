"""The plan: the cells, and which of their stages the cache lacks."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from sweeps.code.index import CodeIndex
from sweeps.config.grid import Grid
from sweeps.config.validation import cells_of
from sweeps.digests import digest
from sweeps.execution.cache import Cache
from sweeps.stages.base import Stage
from sweeps.stages.pipeline import Pipeline, plan_cell
from sweeps.stages.planner import Planner
from sweeps.stages.sizes import admit


@dataclass(frozen=True, eq=False)
class PlannedCell(Pipeline):
    id: str
    """Of what was asked, and not of the code or data that answers it: a cell keeps its run when those change."""
    params: dict[str, str]


@dataclass(frozen=True)
class Plan:
    id: str
    cells: list[PlannedCell]
    axes: list[str]
    """The params that tell the cells apart."""
    stages: list[Stage]
    to_run: list[Stage]
    """Parents before children, cell by cell."""
    index: CodeIndex
    has_secret: bool

    def describe(self) -> str:
        lines = [f"Plan: {len(self.cells):,} cell{'s' * (len(self.cells) != 1)}"]
        for axis in self.axes:
            values = list(dict.fromkeys(cell.params[axis] for cell in self.cells if axis in cell.params))
            lines.append(f"  {axis}: {listed(values)}")
        missing = Counter(stage.kind for stage in self.to_run)
        counts, depths = Counter(stage.kind for stage in self.stages), _depths(self.stages)
        for kind, count in sorted(counts.items(), key=lambda item: depths[item[0]]):
            lines.append(f"  {kind + ' stages':16}{count - missing[kind]:7,} cached {missing[kind]:7,} to run")
        return "\n".join([*lines, f"  {sum(stage.tokens_written for stage in self.to_run):,} tokens to generate"])


def listed(values: list[str], most: int = 12) -> str:
    return ", ".join(values if len(values) <= most else [*values[:3], "...", f"{values[-1]} ({len(values):,} values)"])


def _depths(stages: list[Stage]) -> dict[str, int]:
    """Of each kind, the most stages that come before one of it."""
    of_stage: dict[str, int] = {}
    of_kind: dict[str, int] = {}
    for stage in stages:
        of_stage[stage.key] = max((of_stage.get(parent.key, 0) + 1 for parent in stage.parents), default=0)
        of_kind[stage.kind] = max(of_kind.get(stage.kind, 0), of_stage[stage.key])
    return of_kind


def make_plan(grid: Grid, cache: Cache, secret_key: int | None) -> Plan:
    planner, cells = Planner(), []
    admit(planner, cells_of(grid, secret_key))
    for cell in planner.cells:
        identity = digest([cell.params, cell.keyed.key_id])
        cells.append(PlannedCell(**vars(plan_cell(planner, cell)), id=identity, params=cell.params))
    cache.inputs |= planner.inputs
    targets: list[Stage] = [cell.stage for cell in cells]
    if grid.options.export_references:
        targets += [reference for cell in cells for reference in cell.references]
    identity = digest([grid.name, sorted(cell.id for cell in cells)])
    stages = list(planner.stages.values())
    return Plan(
        identity,
        cells,
        _axes(grid.swept, cells),
        stages,
        missing(targets, cache),
        planner.index,
        secret_key is not None,
    )


def _axes(swept: list[str], cells: list[PlannedCell]) -> list[str]:
    def variety(keys: list[str]) -> int:
        return len({tuple(map(cell.params.get, keys)) for cell in cells})

    def varies(key: str) -> bool:
        """Among the cells that have it: one value of `edit.span` beside other edits is no axis."""
        return len({cell.params[key] for cell in cells if key in cell.params}) > 1

    axes = list(filter(varies, sorted(swept, key=lambda key: key != "case")))
    # A swept key need not be a param, as with `reference={...},{...}`. No table may then pool the cells.
    told_apart = variety(axes)
    for key in dict.fromkeys(key for cell in cells for key in cell.params) if told_apart < len(cells) else []:
        if (more := variety([*axes, key])) > told_apart:
            axes, told_apart = [*axes, key], more
    return axes


def missing(targets: Iterable[Stage], cache: Cache) -> list[Stage]:
    """Looks no further back than the first intact result."""
    visited: set[str] = set()
    found: list[Stage] = []

    def visit(stage: Stage) -> None:
        if stage.key not in visited:
            visited.add(stage.key)
            if cache.load(stage) is None:
                for parent in stage.parents:
                    visit(parent)
                found.append(stage)

    for target in targets:
        visit(target)
    return found
