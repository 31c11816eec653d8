"""Decides where work goes: generation to GPUs if there are any, and the rest to the nodes that have none."""

from dataclasses import dataclass
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

# Several narrow actors beat one wide one: threads that wait for each other stall whenever a task takes a core.
CPU_ACTORS_PER_NODE = 4
BYTES_PER_PARAMETER = 12  # while loading, with room for a batch


@dataclass(frozen=True)
class Node:
    id: str
    cpus: int
    gpus: float
    memory: float


@dataclass(frozen=True)
class Slot:
    """Room for one generation actor."""

    node: str | None
    index: int
    gpus: float
    threads: int = 1
    cpus: float = 0
    memory_share: float = 1.0

    @property
    def options(self) -> dict[str, Any]:
        pinned = NodeAffinitySchedulingStrategy(self.node, soft=False) if self.node else None
        return {"num_cpus": self.cpus, "num_gpus": self.gpus, "scheduling_strategy": pinned}


def alive_nodes() -> list[Node]:
    nodes = ((node["NodeID"], node["Resources"]) for node in ray.nodes() if node["Alive"])
    return [Node(id, int(has.get("CPU", 0)), has.get("GPU", 0), has.get("memory", 0)) for id, has in nodes]


def task_nodes(nodes: list[Node]) -> list[Node]:
    usable = [node for node in nodes if node.cpus]
    return [node for node in usable if not node.gpus] or usable


def slots(nodes: list[Node], gpus: Any, parameters: int, may_grow: bool) -> list[Slot]:
    if gpus == "auto":
        gpus = int(any(node.gpus >= 1 for node in nodes))
    if gpus:
        # One more than fits is left waiting, which is how an autoscaler learns that a GPU is wanted.
        count = sum(int(node.gpus / gpus + 1e-9) for node in nodes) + may_grow
        return [Slot(None, index, gpus, memory_share=min(gpus, 1)) for index in range(count)]
    result = []
    for node in nodes:
        count = min(node.cpus, CPU_ACTORS_PER_NODE, max(1, int(node.memory / (BYTES_PER_PARAMETER * parameters + 1))))
        for index in range(count):
            threads = node.cpus // count
            # Actors reserve half of the cores that they use, so that tasks can run beside them.
            reserved = 0 if node.cpus == 1 else threads // 2 or 0.25
            result.append(Slot(node.id, index, 0, threads, reserved, 1 / count))
    return result
