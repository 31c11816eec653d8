"""Runs a plan's stages on Ray, and stores each result as it arrives."""

import time
from collections.abc import Callable, Sequence
from functools import lru_cache

import ray
from cachetools.func import ttl_cache
from ray import exceptions

from sweeps.code.index import CodeIndex
from sweeps.config.options import ClusterOptions
from sweeps.execution.cache import Cache
from sweeps.execution.cluster import placement
from sweeps.execution.cluster.actors import Actor, Actors
from sweeps.execution.cluster.calls import Call, Calls
from sweeps.execution.cluster.connection import Connection
from sweeps.execution.cluster.tasks import Tasks
from sweeps.execution.cluster.workers import Done
from sweeps.execution.faults import Faults, StallWatch
from sweeps.execution.hub_token import HubToken
from sweeps.execution.schedule import Schedule
from sweeps.execution.work import Failure, Outcome
from sweeps.stages.base import Result, Stage
from wmprop.checks import InputError

LOST = (
    exceptions.RayActorError,
    exceptions.WorkerCrashedError,
    exceptions.ObjectLostError,
    exceptions.OutOfMemoryError,
    exceptions.NodeDiedError,
    exceptions.ActorUnschedulableError,
    exceptions.LocalRayletDiedError,
)

Ended = list[tuple[Stage, Failure | None]]


class Executor:
    def __init__(
        self,
        stages: Sequence[Stage],
        cache: Cache,
        index: CodeIndex,
        options: ClusterOptions,
        say: Callable[[str], None],
        connection: Connection,
    ) -> None:
        self.cache, self.index, self.say, self.connection = cache, index, say, connection
        self.alive_nodes = ttl_cache(ttl=1)(placement.alive_nodes)
        self.schedule, self.calls = Schedule(stages), Calls(cache, HubToken.of(options))
        self.tasks = Tasks(self.schedule, self.calls, say)
        self.actors = Actors(self.schedule, self.calls, options, self.alive_nodes(), say)
        self.faults, self.stall = Faults(), StallWatch(options.wait_seconds, say)
        self.say_once = lru_cache(say)
        self.ended = False

    def dispatch(self) -> None:
        """Starts what can start."""
        self.connection.check()
        nodes = self.actors.usable(self.alive_nodes())
        self.actors.dispatch(nodes)
        self.tasks.dispatch(nodes)

    def poll(self, timeout: float) -> Ended:
        """The stages that have ended, with those that can no longer run because of them."""
        self.connection.check()
        settled: Ended = []
        if not self.calls.running:
            time.sleep(timeout)
        elif references := self.calls.ended(timeout):
            outdated = self.index.outdated()
            for reference in references:
                if call := self.calls.running.pop(reference, None):
                    settled += self._collect(reference, call, outdated)
        if not self.schedule.unfinished or self.faults.common_failure:
            self._end()
            return settled
        self.dispatch()
        if settled or any(actor.busy for actor in self.actors.actors) or self.tasks.are_moving():
            self.stall.note_progress()
        else:
            gpus = self.actors.wanted_gpus
            self.stall.note_waiting(f"a node with {gpus:g} free GPU" if gpus else "a node with a free CPU")
        return settled

    def _end(self) -> None:
        if self.schedule.unfinished:
            self.say(f"Stopping early, because every cell fails alike: {self.faults.common_failure}")
        self.ended = True
        self.actors.retire_all()
        self.calls.running.clear()
        self.calls.forget_shared()
        self.connection.release()

    def _collect(self, reference: ray.ObjectRef, call: Call, outdated: set[str]) -> Ended:
        self.connection.check()
        try:
            answer = ray.get(reference)
        except LOST as error:
            return self._recover(call, error)
        except exceptions.RayError as error:  # a stage's own errors come back as values, so this is the worker's
            if not any(outdated.intersection(stage.code.fingerprints) for stage in call.stages):
                raise InputError(f"a worker's environment is broken: {_last_line(error)}") from None
            answer = Done([self._changed] * len(call.stages))
        if not call.stages:
            self.actors.note_placed(call.worker, answer, self.alive_nodes())
            return []
        if isinstance(call.worker, Actor):
            call.worker.busy = False
        if answer.notice:
            self.say_once(answer.notice)
        settled: Ended = []
        for stage, outcome in zip(call.stages, answer.outcomes, strict=True):
            settled += self._settle(stage, self._changed if outdated.intersection(stage.code.fingerprints) else outcome)
        return settled

    @property
    def _changed(self) -> Failure:
        names = ", ".join(sorted(self.index.touched))
        return Failure(f"its code or data changed during the sweep ({names}); run the sweep again", is_own=False)

    def _settle(self, stage: Stage, outcome: Outcome) -> Ended:
        if stage.key not in self.schedule.unfinished:  # a parent in the same task has failed
            return []
        if isinstance(outcome, Result):
            self.cache.store(stage, outcome)
            self.schedule.finish(stage)
            self.faults.note_success(stage)
            self.tasks.seconds[stage.job] = outcome.notes["ran"][stage.kind]["seconds"]
            return [(stage, None)]
        if not self.faults.failures:
            self.schedule.shuffle()
        failure = self.calls.token.explained(outcome)
        self.faults.note_failure(stage, failure)
        return [(lost, failure) for lost in self.schedule.fail(stage)]

    def _recover(self, call: Call, error: Exception) -> Ended:
        self.say(f"Lost a worker, so its work runs again: {_last_line(error)}")
        self.alive_nodes.cache_clear()
        self.calls.forget_shared()
        if isinstance(call.worker, Actor):
            self.actors.retire(call.worker)
        if not call.stages:
            self.faults.note_lost_start(len(self.actors.actors) + 1, _last_line(error))
        settled: Ended = []
        for stage in call.stages:
            self.tasks.seconds.pop(stage.job, None)  # they go one by one for now, so that only the culprit fails
            if failure := self.faults.note_loss(stage, str(error)):
                settled += self._settle(stage, failure)
            else:
                self.schedule.put(stage)
        return settled


def _last_line(error: Exception) -> str:
    if cause := getattr(error, "cause", None):
        return f"{type(cause).__name__}: {cause}".splitlines()[0][:500]
    lines = [line.strip() for line in str(error).splitlines() if line.strip()] or [type(error).__name__]
    return next((line for line in reversed(lines) if "Error" in line), lines[0])[:500]
