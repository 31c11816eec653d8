"""Keeps actors while models have work left, gives each a turn, and sends them batches."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import ray

from sweeps.config.models import SyntheticModel
from sweeps.config.options import ClusterOptions
from sweeps.execution.cluster import placement, workers
from sweeps.execution.cluster.calls import Call, Calls
from sweeps.execution.cluster.placement import Node, Slot
from sweeps.execution.faults import QUIET_SECONDS
from sweeps.execution.schedule import Schedule, Turn
from sweeps.stages.base import Stage
from wmprop.checks import InputError

GPU_ROWS = 1024


@dataclass(eq=False)
class Actor:
    handle: Any
    turn: Turn
    slot: Slot
    placed: bool = False
    busy: bool = False
    created: float = field(default_factory=time.monotonic)


class Actors:
    def __init__(
        self, schedule: Schedule, calls: Calls, options: ClusterOptions, nodes: list[Node], say: Callable[[str], None]
    ) -> None:
        self.schedule, self.calls, self.say, self.may_grow = schedule, calls, say, bool(options.remote)
        self.models = {stage.model.pool: stage.model for stage in schedule.stages if stage.model}
        self.actors: list[Actor] = []
        self.unusable_gpus: set[str] = set()
        """Their nodes."""
        # The synthetic model has no use for a GPU. On a cluster it takes one all the same, to rehearse a real sweep.
        self.needs_torch = not all(isinstance(model, SyntheticModel) for model in self.models.values())
        self.gpus = 0 if options.gpus == "auto" and not (self.needs_torch or options.remote) else options.gpus
        if self.models and not self._slots(nodes):
            raise InputError(f"cluster.gpus={options.gpus:g}, but this machine has {nodes[0].gpus:g} GPUs")

    @property
    def wanted_gpus(self) -> float:
        """What an actor is waiting for, if none has been placed."""
        if any(actor.placed for actor in self.actors):
            return 0
        return max((actor.slot.gpus for actor in self.actors), default=0)

    def usable(self, nodes: list[Node]) -> list[Node]:
        return [replace(node, gpus=0) if node.id in self.unusable_gpus else node for node in nodes]

    def dispatch(self, nodes: list[Node]) -> None:
        slots = self._slots(nodes)
        for actor in [actor for actor in self.actors if not actor.busy and actor.slot not in slots]:
            self.retire(actor)
        # Work for as many actors as can exist: one stage at least for each, from the earliest turns.
        seats = [turn for turn in self.schedule.turns for _ in range(min(self.schedule.left[turn], len(slots)))]
        self._assign(seats)
        self._grow(slots, seats)
        for actor in self.actors:
            if actor.placed and not actor.busy and (batch := self._batch(actor)):
                actor.busy = True
                self.calls.start(actor.handle.run, Call(batch, actor))

    def note_placed(self, actor: Actor, unusable: workers.UnusableGpu | None, nodes: list[Node]) -> None:
        if unusable is None:
            actor.placed = True
            return
        self.retire(actor)
        if unusable.node not in self.unusable_gpus:
            self.unusable_gpus.add(unusable.node)
            fault = f"Ray counts a GPU on {unusable.host} that torch cannot use ({unusable.reason})"
            if self.gpus != "auto" and not any(node.gpus for node in self.usable(nodes)):
                raise InputError(f"cluster.gpus={self.gpus:g}, but {fault}; cluster.gpus=0 runs on CPUs")
            self.say(f"{fault}, so that machine counts as one without.")

    def retire(self, actor: Actor) -> None:
        ray.kill(actor.handle)
        self.actors.remove(actor)
        self.calls.forget(actor)

    def retire_all(self) -> None:
        while self.actors:
            self.retire(self.actors[-1])

    def _slots(self, nodes: list[Node]) -> list[Slot]:
        # The largest model sets the size of the slots, so that any actor can take any turn.
        parameters = max((model.parameters for model in self.models.values()), default=0)
        return placement.slots(nodes, self.gpus, parameters, self.may_grow)

    def _assign(self, seats: list[Turn]) -> None:
        """An actor keeps its turn while that has a seat for it. Those for which no turn has one end."""
        placed = [actor for actor in self.actors if actor.placed]
        free, moving = Counter(seats[: len(placed)]), []
        for actor in sorted(placed, key=lambda actor: not actor.busy):
            if free[actor.turn]:
                free[actor.turn] -= 1
            elif not actor.busy:
                moving.append(actor)
        turns = free.elements()
        for actor in moving:
            if turn := next(turns, None):
                actor.turn = turn
            else:
                self.retire(actor)
        if len(placed) >= len(seats):
            for actor in [actor for actor in self.actors if not actor.placed]:
                self.retire(actor)

    def _grow(self, slots: list[Slot], seats: list[Turn]) -> None:
        """If an actor's node seems to be held by another job, every slot is tried, and the first to come serve."""
        waiting = any(not one.placed and time.monotonic() - one.created > QUIET_SECONDS for one in self.actors)
        used = {actor.slot for actor in self.actors}
        for slot in (slot for slot in slots if slot not in used):
            if len(self.actors) >= len(seats) and not waiting:
                break
            actor_class = workers.Generator.options(**slot.options(self.unusable_gpus))  # type: ignore[attr-defined]
            handle = actor_class.remote(slot.threads, slot.gpus, slot.memory_share)
            self.actors.append(actor := Actor(handle, seats[len(self.actors) % len(seats)], slot))
            self.calls.running[handle.placed.remote(self.needs_torch and slot.gpus > 0)] = Call([], actor)
            # Ahead of its first batch, which reports any failure.
            handle.load.remote(self.models[actor.turn.pool], self.calls.token)

    def _batch(self, actor: Actor) -> list[Stage]:
        peers = sum(peer.placed and peer.turn == actor.turn for peer in self.actors)
        fair_share = -(-self.schedule.left[actor.turn] // peers)
        most_rows = GPU_ROWS if actor.slot.gpus else self.models[actor.turn.pool].cpu_rows

        def fits(batch: list[Stage], stage: Stage) -> bool:
            rows = sum(one.rows for one in (*batch, stage))
            return stage.batch == batch[0].batch and rows <= most_rows and len(batch) < fair_share

        return self.schedule.take(actor.turn, fits)
