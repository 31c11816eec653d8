"""One sweep from start to end: plan, execute, record, report."""

import sys
import tempfile
import time
from collections import defaultdict, deque
from contextlib import ExitStack
from pathlib import Path

from filelock import FileLock, Timeout
from tqdm import tqdm

from sweeps import signals
from sweeps.cache import Cache
from sweeps.cluster.connection import ClusterOptions, connect
from sweeps.destination import Destination, refuse_temporary
from sweeps.grid import Grid, as_list
from sweeps.plan import Plan, PlannedCell, make_plan
from sweeps.recorder import FIGURES, Recorder
from sweeps.stages import Failure, Stage
from wmprop import plugins
from wmprop.checks import choice
from wmprop.estimation.references import save_reference
from wmprop.watermark import secrets
from wmprop.watermark.pivots import Pivots

# Rough costs, in a language model's tokens, that make the time left meaningful.
SYNTHETIC_TOKEN_COST, STAGE_COST, RECORD_COST = 0.005, 20, 60


def say(message: str) -> None:
    tqdm.write(message, file=sys.stderr)


def run(grid: Grid) -> int:
    options = grid.options
    cluster = plugins.configure(ClusterOptions, "cluster", options["cluster"])
    destination = Destination(**options["tracking"])
    cache = Cache(str(options["cache_dir"]))
    refuse_temporary(cache.folder, "cache_dir")
    exports = options["export_references"] and Path(str(options["export_references"])).expanduser().resolve()
    if exports:
        refuse_temporary(exports, "export_references")
    for figure in as_list(options["figures"]):
        choice("figure", figure, FIGURES)
    choice("value of dry_run", options["dry_run"], [True, False])
    plan = make_plan(grid, cache, secrets.read_key(options["key_file"] and str(options["key_file"])))
    print(plan.describe(), flush=True)
    if cache.damaged:
        say(f"{cache.damaged} damaged cache entries will be computed again.")
    if options["dry_run"]:
        return 0
    with _only_one(cache, plan):
        recorder = Recorder(grid, plan, destination, say)
        try:
            _execute(plan, cache, cluster, recorder)
            if exports:
                _export_references(plan, cache, exports)
            signals.check()
            with tempfile.TemporaryDirectory() as folder:
                return recorder.finish(Path(folder))
        except BaseException:
            recorder.abandon("KILLED" if signals.received() else "FAILED")
            signals.check()  # a library may have turned the interrupt into an error of its own
            raise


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


def _cost(stage: Stage) -> int:
    synthetic = stage.model is not None and stage.model.name == "synthetic"
    return STAGE_COST + int(stage.tokens * (SYNTHETIC_TOKEN_COST if synthetic else 1))


def _progress_bar(stages: list[Stage], cells: int, hidden: bool) -> tqdm:
    return tqdm(
        total=sum(map(_cost, stages)) + RECORD_COST * cells,
        bar_format="{desc} {percentage:3.0f}% |{bar:30}| {elapsed} gone, {remaining} left",
        mininterval=0.2 if sys.stderr.isatty() else 15,
        smoothing=0.02,
        miniters=0,
        disable=hidden,
    )


def _execute(plan: Plan, cache: Cache, cluster: ClusterOptions, recorder: Recorder) -> None:
    to_run = [stage for stage in plan.to_run if cache.load(stage) is None]  # another sweep may have done some
    waiting = defaultdict(list)
    for cell in plan.cells:
        waiting[cell.stage.key].append(cell)
    pending = {stage.key for stage in to_run}
    backlog: deque[tuple[PlannedCell, Failure | None]] = deque(
        (cell, None) for cell in plan.cells if cell.stage.key not in pending
    )
    with ExitStack() as stack:
        executor, ray_session = None, stack.enter_context(ExitStack())
        if to_run:
            ray_session.enter_context(connect(cluster))
            signals.catch()  # Ray replaces the handlers
            from sweeps.cluster.executor import Executor

            executor = Executor(to_run, cache, cluster, say)
            executor.start()  # actors load their models while MLflow opens
        recorder.open()
        signals.check()
        bar = stack.enter_context(_progress_bar(to_run, len(plan.cells), hidden=not to_run and recorder.complete))
        while executor or backlog:
            signals.check()
            for stage, outcome in executor.poll(0 if backlog else 0.5) if executor else []:
                failure = outcome if isinstance(outcome, Failure) else None
                backlog.extend((cell, failure) for cell in waiting[stage.key])
                bar.update(_cost(stage))
            if executor and (executor.done or (common := executor.common_failure())):
                if not executor.done:
                    say(f"Stopping early, because every cell fails alike: {common}")
                executor = None
                ray_session.close()
            deadline = time.monotonic() + 0.1
            while backlog and time.monotonic() < deadline:
                cell, failure = backlog.popleft()
                recorder.record(cell, failure or cache.require(cell.stage))
                bar.update(RECORD_COST)
            bar.set_description_str(f"{len(recorder.rows):,}/{len(plan.cells):,} cells", refresh=False)
            bar.update(0)


def _export_references(plan: Plan, cache: Cache, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for stage in {stage.key: stage for cell in plan.cells for stage in cell.references}.values():
        if (result := cache.load(stage)) is not None:
            text = stage.parents[0] if stage.parents else stage
            origin = {"model": text.model.name, **text.job.settings["sampling"]} if text.model else {}
            method = (result.notes["settings"] or {}).get("method", "binary")
            words = [method, Path(origin.get("model", "corpus")).name, origin.get("temperature"), stage.key[:8]]
            path = folder / f"{'-'.join(str(word) for word in words if word is not None)}.npz"
            save_reference(path, Pivots.from_arrays(result.arrays, result.notes), **origin)
            print(f"Wrote {path}")
