"""Sends the stages that need no model to Ray as tasks, and notices when none of them gets a CPU."""

import time
import uuid
from collections.abc import Callable

import ray
from ray.experimental.internal_kv import _internal_kv_list

from sweeps.execution.cluster import workers
from sweeps.execution.cluster.calls import Call, Calls
from sweeps.execution.cluster.placement import Node, any_node_but, task_nodes
from sweeps.execution.faults import QUIET_SECONDS
from sweeps.execution.schedule import Schedule
from sweeps.stages.base import Stage

# Quick stages share a task, up to these limits, because each task costs Ray some milliseconds.
TASK_SECONDS, TASK_STAGES = 0.5, 64
# The second waits: the CPU then never does, and an autoscaler sees the demand.
TASKS_PER_CPU = 2


class Tasks:
    def __init__(self, schedule: Schedule, calls: Calls, say: Callable[[str], None]) -> None:
        self.schedule, self.calls, self.say = schedule, calls, say
        self.seconds: dict[str, float] = {}
        """Of each job, what its latest stage took."""
        self.spares_gpu_nodes = True
        self.prefix = f"wmprop/{uuid.uuid4().hex}/"
        self.moved = time.monotonic()
        """When a task was last sent, or seen to run."""

    @property
    def sent(self) -> dict[ray.ObjectRef, Call]:
        return {reference: call for reference, call in self.calls.running.items() if isinstance(call.worker, str)}

    def dispatch(self, nodes: list[Node]) -> None:
        chosen = task_nodes(nodes) if self.spares_gpu_nodes else nodes
        spared = [node.id for node in nodes if node.gpus and node.cpus and node not in chosen]
        if spared and self.sent and not self.are_moving() and time.monotonic() - self.moved > QUIET_SECONDS:
            self.say("The nodes without a GPU are busy with other work, so this sweep's tasks now go to any node.")
            self._recall()
            chosen, spared, self.spares_gpu_nodes = nodes, [], False
        task = workers.compute.options(label_selector=any_node_but(spared))
        for _ in range(TASKS_PER_CPU * max(sum(node.cpus for node in chosen), 1) - len(self.sent)):
            if not (batch := self.schedule.take(None, self._fits)):
                break
            ticket, self.moved = self.prefix + uuid.uuid4().hex, time.monotonic()
            self.calls.start(task, Call(batch, ticket), ticket=ticket)

    def are_moving(self) -> bool:
        """Ray does not tell a waiting task from a long one, so each leaves its ticket on the head while it runs."""
        if time.monotonic() - self.moved < 1:
            return True
        tickets = {call.worker.encode() for call in self.sent.values()}
        if runs := bool(tickets and tickets.intersection(_internal_kv_list(self.prefix))):
            self.moved = time.monotonic()
        return runs

    def _recall(self) -> None:
        for reference, call in self.sent.items():
            ray.cancel(reference)
            del self.calls.running[reference]
            for stage in call.stages:
                self.schedule.put(stage)

    def _fits(self, batch: list[Stage], stage: Stage) -> bool:
        expected = sum(self.seconds.get(one.job, TASK_SECONDS) for one in (*batch, stage))
        return len(batch) < TASK_STAGES and expected <= TASK_SECONDS
