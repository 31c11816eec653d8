"""Sends the stages that need no model to nodes, as tasks."""

from collections import Counter

from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from sweeps.execution.cluster import workers
from sweeps.execution.cluster.calls import Call, Calls
from sweeps.execution.cluster.placement import Node, task_nodes
from sweeps.execution.schedule import Schedule
from sweeps.stages.base import Stage

# Quick stages share a task, up to these limits, because each task costs Ray some milliseconds.
TASK_SECONDS, TASK_STAGES = 0.5, 64
TASKS_PER_CPU = 2


class Tasks:
    def __init__(self, schedule: Schedule, calls: Calls) -> None:
        self.schedule, self.calls = schedule, calls
        self.seconds: dict[str, float] = {}
        """Of each job, what its latest stage took."""

    def dispatch(self, nodes: list[Node]) -> None:
        load, nodes = Counter(call.worker for call in self.calls.running.values()), task_nodes(nodes)
        while nodes and self.schedule.ready[None]:
            node = min(nodes, key=lambda node: load[node.id] / node.cpus)
            if load[node.id] >= TASKS_PER_CPU * node.cpus:
                break
            task = workers.compute.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node.id, soft=True))
            self.calls.start(task, Call(self.schedule.take(None, self._fits), node.id))
            load[node.id] += 1

    def _fits(self, batch: list[Stage], stage: Stage) -> bool:
        expected = sum(self.seconds.get(one.job, TASK_SECONDS) for one in (*batch, stage))
        return len(batch) < TASK_STAGES and expected <= TASK_SECONDS
