"""Keeps a pool of actors for each model that has work left, and sends them batches."""

from dataclasses import dataclass
from typing import Any

import ray

from sweeps.config.options import ClusterOptions
from sweeps.execution.cluster import placement, workers
from sweeps.execution.cluster.calls import Call, Calls
from sweeps.execution.cluster.placement import Node, Slot
from sweeps.execution.schedule import Schedule
from sweeps.stages.base import Stage
from wmprop.checks import InputError

GPU_ROWS = 1024


@dataclass(eq=False)
class Actor:
    handle: Any
    pool: str
    slot: Slot
    placed: bool = False
    busy: bool = False


class Actors:
    def __init__(self, schedule: Schedule, calls: Calls, options: ClusterOptions, nodes: list[Node]) -> None:
        self.schedule, self.calls, self.options = schedule, calls, options
        self.models = {stage.model.pool: stage.model for stage in schedule.stages if stage.model}
        self.actors: list[Actor] = []
        if self.models and not options.remote and not self._slots(nodes):
            raise InputError(f"cluster.gpus={options.gpus:g}, but this machine has {nodes[0].gpus:g} GPUs")

    @property
    def wanted(self) -> str:
        """What a sweep that stands still is waiting for."""
        gpus = max((actor.slot.gpus for actor in self.actors), default=0)
        return f"a node with {gpus:g} free GPU" if gpus else "a node with a free CPU"

    def dispatch(self, nodes: list[Node]) -> None:
        slots = self._slots(nodes)
        self._shrink(slots)
        self._grow(slots)
        for actor in self.actors:
            if actor.placed and not actor.busy and (batch := self._batch(actor)):
                actor.busy = True
                self.calls.start(actor.handle.run, Call(batch, actor))

    def retire(self, actor: Actor) -> None:
        ray.kill(actor.handle)
        self.actors.remove(actor)
        self.calls.forget(actor)

    def retire_all(self) -> None:
        while self.actors:
            self.retire(self.actors[-1])

    def _slots(self, nodes: list[Node]) -> list[Slot]:
        # The largest model sets the size of the slots, so that they stay the same from one pool to the next.
        parameters = max((model.parameters for model in self.models.values()), default=0)
        return placement.slots(nodes, self.options.gpus, parameters, bool(self.options.remote))

    def _of(self, pool: str) -> list[Actor]:
        return [actor for actor in self.actors if actor.pool == pool]

    def _shrink(self, slots: list[Slot]) -> None:
        for actor in [actor for actor in self.actors if not actor.busy]:
            peers = self._of(actor.pool)
            crowded = len(peers) > self.schedule.left[actor.pool]
            others_go_first = actor.placed and not all(peer.placed for peer in peers)
            if actor.slot not in slots or (crowded and not others_go_first):
                self.retire(actor)

    def _grow(self, slots: list[Slot]) -> None:
        free = [slot for slot in slots if all(actor.slot != slot for actor in self.actors)]
        for pool, model in self.models.items():
            while free and len(self._of(pool)) < self.schedule.left[pool]:
                slot = free.pop(0)
                handle = workers.Generator.options(**slot.options).remote(slot.threads, slot.gpus, slot.memory_share)  # type: ignore[attr-defined]
                self.actors.append(Actor(handle, pool, slot))
                self.calls.running[handle.placed.remote()] = Call([], self.actors[-1])
                handle.load.remote(model)  # ahead of its first batch, which reports any failure

    def _batch(self, actor: Actor) -> list[Stage]:
        fair_share = -(-self.schedule.left[actor.pool] // sum(peer.placed for peer in self._of(actor.pool)))
        most_rows = GPU_ROWS if actor.slot.gpus else self.models[actor.pool].cpu_rows

        def fits(batch: list[Stage], stage: Stage) -> bool:
            rows = sum(one.rows for one in (*batch, stage))
            return stage.batch == batch[0].batch and rows <= most_rows and len(batch) < fair_share

        return self.schedule.take(actor.pool, fits)
