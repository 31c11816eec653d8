"""Runs a plan's stages on Ray, and stores each result as it arrives."""

import time
from collections import Counter, OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import ray
from ray import exceptions
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from sweeps.cache import Cache
from sweeps.cluster import placement, workers
from sweeps.cluster.connection import ClusterOptions
from sweeps.cluster.placement import Slot
from sweeps.schedule import Schedule, queue_of
from sweeps.stages import Failure, Result, Stage
from wmprop.checks import InputError

ATTEMPTS = 4
# After a failure the order is shuffled, so this many alike with no success is no accident of the grid.
COMMON_FAILURES = 12
SHARED_BYTES = 2**28
TASK_SECONDS = 0.5
CPU_BATCH, LARGE_BATCH = 128, 1024
LOST = (
    exceptions.RayActorError,
    exceptions.WorkerCrashedError,
    exceptions.ObjectLostError,
    exceptions.OutOfMemoryError,
    exceptions.NodeDiedError,
    exceptions.ActorUnschedulableError,
    exceptions.LocalRayletDiedError,
)

Outcomes = list[tuple[Stage, Result | Failure]]


@dataclass(eq=False)
class Actor:
    handle: Any
    queue: str
    slot: Slot
    placed: bool = False
    busy: bool = False


@dataclass(frozen=True)
class Call:
    stages: list[Stage]
    actor: Actor | None = None
    node: str | None = None


class Executor:
    def __init__(
        self, stages: Sequence[Stage], cache: Cache, options: ClusterOptions, say: Callable[[str], None]
    ) -> None:
        self.schedule, self.cache, self.options, self.say = Schedule(stages), cache, options, say
        self.models = {queue_of(stage): stage.model for stage in stages if stage.model}
        self.actors: list[Actor] = []
        self.early: Outcomes = []
        self.calls: dict[Any, Call] = {}
        self.shared: OrderedDict[str, tuple[Any, int]] = OrderedDict()
        self.losses: Counter[str] = Counter()
        self.failures: Counter[tuple[str, str]] = Counter()
        self.seconds: dict[str, float] = {}
        self.nodes, self.nodes_seen = placement.alive_nodes(), time.monotonic()
        self.last_active, self.said_waiting = time.monotonic(), False
        if self.models and not options.remote and not placement.slots(self.nodes, options.gpus, 0, False):
            raise InputError(f"cluster.gpus={options.gpus}, but this machine has {self.nodes[0].gpus:g} GPUs")

    @property
    def done(self) -> bool:
        return not self.schedule.unfinished

    def start(self) -> None:
        """Get the first actors loading their models, without waiting long for them."""
        self._dispatch()
        deadline = time.monotonic() + 3
        while not any(actor.busy for actor in self.actors) and self.actors and time.monotonic() < deadline:
            self.early = self.poll(0.1)

    def poll(self, timeout: float) -> Outcomes:
        """Start what can start, and give the stages that have ended."""
        self._dispatch()
        outcomes, self.early = self.early, []
        if not self.calls:
            time.sleep(timeout)
        elif ray.wait(list(self.calls), timeout=timeout)[0]:
            for reference in ray.wait(list(self.calls), num_returns=len(self.calls), timeout=0)[0]:
                outcomes += self._collect(reference, self.calls.pop(reference))
            self._dispatch()
        self._watch_for_stall()
        return outcomes

    def _dispatch(self) -> None:
        if time.monotonic() - self.nodes_seen > 1:
            self.nodes, self.nodes_seen = placement.alive_nodes(), time.monotonic()
        self._resize_pools()
        for actor in self.actors:
            if actor.placed and not actor.busy and (batch := self._generation_batch(actor)):
                actor.busy = True
                self.calls[actor.handle.run.remote(batch[0].model, *self._arguments(batch))] = Call(batch, actor)
        load, nodes = Counter(call.node for call in self.calls.values()), placement.task_nodes(self.nodes)
        while nodes and self.schedule.ready[None]:
            node = min(nodes, key=lambda node: load[node.id] / node.cpus)
            if load[node.id] >= 2 * node.cpus:
                break
            batch = self.schedule.take(None, self._fits_task)
            task = workers.compute.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node.id, soft=True))
            self.calls[task.remote(*self._arguments(batch))] = Call(batch, node=node.id)
            load[node.id] += 1

    def _fits_task(self, batch: list[Stage], stage: Stage) -> bool:
        seconds = self.seconds.get(stage.job.kind, TASK_SECONDS)
        return stage.job.kind == batch[0].job.kind and len(batch) < min(32, TASK_SECONDS / max(seconds, 1e-4) - 1)

    def _generation_batch(self, actor: Actor) -> list[Stage]:
        peers = sum(other.queue == actor.queue and other.placed for other in self.actors)
        fair_share = -(-self.schedule.left[actor.queue] // peers)
        most = CPU_BATCH if actor.queue != "synthetic" and not actor.slot.gpus else LARGE_BATCH

        def fits(batch: list[Stage], stage: Stage) -> bool:
            alike = {(one.job.kind, one.model, one.job.settings.get("length")) for one in (batch[0], stage)}
            documents = sum(one.job.settings["count"] for one in (*batch, stage))
            return len(alike) == 1 and stage.job.kind == "generate" and documents <= most and len(batch) < fair_share

        return self.schedule.take(actor.queue, fits)

    def _resize_pools(self) -> None:
        queues = [queue for queue in self.models if queue and self.schedule.left[queue]]
        # The largest model sets the size of the slots, so that they stay the same from one pool to the next.
        slots = placement.slots(
            self.nodes,
            self.options.gpus,
            max((model.parameters for model in self.models.values()), default=0),
            bool(self.options.remote),
        )
        for actor in [actor for actor in self.actors if not actor.busy]:
            crowded = sum(other.queue == actor.queue for other in self.actors) > self.schedule.left[actor.queue]
            unplaced_peer = any(other.queue == actor.queue and not other.placed for other in self.actors)
            if actor.slot not in slots or (crowded and not (actor.placed and unplaced_peer)):
                self._retire(actor)
        free = [slot for slot in slots if all(actor.slot != slot for actor in self.actors)]
        for queue in queues:
            while free and sum(actor.queue == queue for actor in self.actors) < self.schedule.left[queue]:
                slot = free.pop(0)
                handle = workers.Generator.options(**slot.options).remote(slot.threads, slot.gpus, slot.memory_share)  # type: ignore[attr-defined]
                self.actors.append(Actor(handle, queue, slot))
                self.calls[handle.placed.remote()] = Call([], self.actors[-1])
                handle.load.remote(self.models[queue])  # ahead of its first batch, which reports any failure

    def _retire(self, actor: Actor) -> None:
        ray.kill(actor.handle)
        self.actors.remove(actor)
        self.calls = {reference: call for reference, call in self.calls.items() if call.actor is not actor}

    def _arguments(self, batch: list[Stage]) -> list[Any]:
        parents = {parent.key: parent for stage in batch for parent in stage.parents}
        return [[stage.job for stage in batch], list(parents), *map(self._share, parents.values())]

    def _share(self, stage: Stage) -> Any:
        """Put a stored result where workers can reach it. Only the most recent stay there."""
        if stage.key not in self.shared:
            result = self.cache.require(stage)
            while len(self.shared) > 256 or sum(size for _, size in self.shared.values()) > SHARED_BYTES:
                self.shared.popitem(last=False)
            self.shared[stage.key] = ray.put(result), sum(array.nbytes for array in result.arrays.values())
        self.shared.move_to_end(stage.key)
        return self.shared[stage.key][0]

    def _collect(self, reference: Any, call: Call) -> Outcomes:
        try:
            answer = ray.get(reference)
        except LOST as error:
            return self._recover(call, error)
        except exceptions.RayError as error:  # a stage's own errors come back as values, so this is the worker's
            raise InputError(f"a worker's environment is broken: {_last_line(error)}") from None
        if call.actor:
            call.actor.placed, call.actor.busy = True, False
        if isinstance(answer, Failure):
            model = call.stages[0].model
            rest = self.schedule.take(queue_of(call.stages[0]), lambda *_: True)
            for stage in rest:
                if stage.model != model:
                    self.schedule.put(stage)
            doomed = [stage for stage in call.stages + rest if stage.model == model]
            return [(lost, answer) for stage in doomed for lost in self.schedule.fail(stage)]
        return [ended for pair in zip(call.stages, answer or [], strict=True) for ended in self._settle(*pair)]

    def _settle(self, stage: Stage, outcome: Result | Failure) -> Outcomes:
        kind = stage.job.kind
        if isinstance(outcome, Result):
            self.cache.store(stage, outcome)
            self.schedule.finish(stage)
            self.seconds[kind] = outcome.notes["ran"][kind]["seconds"]
            return [(stage, outcome)]
        if not self.failures:
            self.schedule.shuffle()
        self.failures[kind, outcome.message] += 1
        return [(lost, outcome) for lost in self.schedule.fail(stage)]

    def common_failure(self) -> str | None:
        """The message of a failure that every cell seems to meet."""
        for (kind, message), count in self.failures.items():
            if count >= COMMON_FAILURES and kind not in self.seconds:
                return message
        return None

    def _recover(self, call: Call, error: Exception) -> Outcomes:
        self.say(f"Lost a worker, so its work runs again: {_last_line(error)}")
        self.nodes = placement.alive_nodes()
        self.shared.clear()
        if call.actor:
            self._retire(call.actor)
            if not call.stages:
                self.losses["starts"] += 1
                if self.losses["starts"] >= ATTEMPTS * len(self.nodes) and not self.seconds:
                    raise InputError(f"generation actors do not start: {_last_line(error)}")
        outcomes: Outcomes = []
        for stage in call.stages:
            self.losses[stage.key] += 1
            if self.losses[stage.key] < ATTEMPTS:
                self.schedule.put(stage)
            else:
                outcomes += self._settle(
                    stage, Failure(f"its worker died {ATTEMPTS} times, perhaps for lack of memory", str(error))
                )
        return outcomes

    def _watch_for_stall(self) -> None:
        if self.done or any(call.stages for call in self.calls.values()):
            self.last_active, self.said_waiting = time.monotonic(), False
            return
        waited = time.monotonic() - self.last_active
        gpus = max((actor.slot.gpus for actor in self.actors), default=0)
        wanted = f"a node with {gpus:g} free GPU" if gpus else "a node with a free CPU"
        if waited > 10 and not self.said_waiting:
            self.say(f"Waiting for {wanted}, for up to {self.options.wait_seconds:g} s (cluster.wait_seconds).")
            self.said_waiting = True
        if waited > max(self.options.wait_seconds, 11):
            raise InputError(f"waited {waited:.0f} s for {wanted}, and none came; add one, or change cluster.gpus")


def _last_line(error: Exception) -> str:
    if cause := getattr(error, "cause", None):
        return f"{type(cause).__name__}: {cause}"[:500]
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    return next((line for line in reversed(lines) if "Error" in line), lines[0] if lines else type(error).__name__)[
        :500
    ]
