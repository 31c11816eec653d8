"""One sweep from start to end: plan, execute, record, report."""

import sys
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout
from tqdm import tqdm

from sweeps import signals
from sweeps.code.kernels import drop_stale_kernels
from sweeps.code.shipping import UserCode
from sweeps.config.grid import Grid
from sweeps.config.options import ClusterOptions
from sweeps.config.own_code import importing_from
from sweeps.execution.cache import Cache
from sweeps.execution.cluster.connection import connect
from sweeps.execution.exports import export_references
from sweeps.execution.plan import Plan, PlannedCell, make_plan, missing
from sweeps.execution.work import Failure
from sweeps.record.destination import Destination, refuse_temporary
from sweeps.record.recorder import Recorder
from sweeps.record.watcher import watched
from sweeps.stages.base import Stage
from wmprop.watermark import secrets

if TYPE_CHECKING:
    from sweeps.execution.cluster.executor import Executor

# Rough costs, in a language model's tokens, that make the time left meaningful.
STAGE_COST, DOCUMENT_COST, RECORD_COST = 8, 3, 60
RECORDING_SECONDS = 0.1  # at a stretch, before workers get their next stages


@dataclass(frozen=True)
class Ending:
    plan: Plan
    run_id: str | None = None
    """None after a dry run."""
    unfinished: int = 0


def say(message: str) -> None:
    tqdm.write(message, file=sys.stderr)


def run_sweep(grid: Grid) -> Ending:
    options = grid.options
    destination, cache = Destination(**options.tracking.model_dump()), Cache(options.cache_dir)
    refuse_temporary(cache.folder, "cache_dir")
    exports = Path(options.export_references).expanduser().resolve() if options.export_references else None
    if exports:
        refuse_temporary(exports, "export_references")
    with importing_from([Path.cwd(), *grid.folders]):
        plan = make_plan(grid, cache, secrets.read_key(options.key_file))
        print(plan.describe(), flush=True)
        if cache.damaged:
            say(f"{len(cache.damaged)} damaged cache entries will be computed again.")
        if options.dry_run:
            return Ending(plan)
        with (
            _only_one(cache, plan) as lock,
            ExitStack() as last,  # the watcher outlasts Ray's shutdown, in which the driver can still die
            Recorder(grid, plan, cache, destination, say) as recorder,
            ExitStack() as stack,
        ):
            to_run = missing(plan.to_run, cache)  # another sweep may have done some
            executor = stack.enter_context(_started(to_run, plan, cache, options.cluster)) if to_run else None
            recorder.open(has_work=bool(to_run))  # meanwhile, actors load their models
            last.enter_context(watched(destination.uri, recorder.tracker.parent, lock.lock_file))
            signals.check()
            _follow(executor, to_run, plan, cache, recorder)
            if exports:
                export_references(plan, cache, exports)
            signals.check()
            return Ending(plan, recorder.finish(), recorder.unfinished)


@contextmanager
def _started(stages: list[Stage], plan: Plan, cache: Cache, cluster: ClusterOptions) -> Iterator["Executor"]:
    drop_stale_kernels(plan.index)
    with connect(cluster, UserCode.of(plan.index)) as connection:
        signals.catch_again()  # Ray replaces the handlers
        from sweeps.execution.cluster.executor import Executor

        executor = Executor(stages, cache, plan.index, cluster, say, connection)
        executor.dispatch()
        yield executor


def _only_one(cache: Cache, plan: Plan) -> FileLock:
    """The same command twice at once would double its runs."""
    (cache.folder / "locks").mkdir(parents=True, exist_ok=True)
    lock = FileLock(cache.folder / "locks" / plan.id)
    try:
        with lock.acquire(blocking=False):
            pass
    except Timeout:
        say("The same sweep is running in another process; waiting for it to end.")
    return lock


def _costs(stages: list[Stage], plan: Plan) -> dict[str, int]:
    """By key."""
    documents = {
        estimate.key: int(cell.params.get("documents", 0))
        for cell in plan.cells
        for estimate in (*cell.stage.estimates, *cell.stage.negatives)
        if cell.stage.per_document
    }
    costs = {stage.key: STAGE_COST + DOCUMENT_COST * documents.get(stage.key, 0) for stage in stages}
    for stage in stages:
        if stage.model:
            costs[stage.key] += int((stage.tokens_written + stage.tokens_read) * stage.model.token_cost)
    return costs


def _progress_bar(total: int, hidden: bool) -> tqdm:
    return tqdm(
        total=total,
        bar_format="{desc} {percentage:3.0f}% |{bar:30}| {elapsed} gone, {remaining} left",
        mininterval=0.2 if sys.stderr.isatty() else 15,
        smoothing=0,  # tqdm's moving average would leave out the time in which nothing ends
        miniters=0,
        disable=hidden,
    )


def _follow(executor: "Executor | None", to_run: list[Stage], plan: Plan, cache: Cache, recorder: Recorder) -> None:
    """Keeps the workers busy, and records each cell once it has ended."""
    pending, waiting = {stage.key for stage in to_run}, defaultdict(list)
    for cell in plan.cells:
        waiting[cell.stage.key].append(cell)
    backlog: deque[tuple[PlannedCell, Failure | None]] = deque()
    backlog.extend((cell, None) for cell in plan.cells if cell.stage.key not in pending)
    costs = _costs(to_run, plan)
    total = sum(costs.values()) + RECORD_COST * len(plan.cells)
    with _progress_bar(total, hidden=not to_run and recorder.has_all_cells) as bar:
        while (executor and not executor.ended) or backlog:
            signals.check()
            for stage, failure in executor.poll(0 if backlog else 0.5) if executor and not executor.ended else []:
                backlog.extend((cell, failure) for cell in waiting[stage.key])
                bar.update(costs[stage.key])
            deadline = time.monotonic() + RECORDING_SECONDS
            while backlog and time.monotonic() < deadline:
                cell, failure = backlog.popleft()
                recorder.record(cell, failure or cache.require(cell.stage))
                bar.update(RECORD_COST)
            bar.set_description_str(f"{len(recorder.rows):,}/{len(plan.cells):,} cells", refresh=False)
            bar.update(0)
