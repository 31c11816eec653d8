"""Decides where work goes: models to GPUs if there are any, and the rest to the nodes that have none."""

from collections.abc import Collection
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
    """Room for one actor."""

    node: str | None
    index: int
    gpus: float
    threads: int = 1
    cpus: float = 0
    memory_share: float = 1.0
    not_on: frozenset[str] = frozenset()

    def options(self, unusable_gpus: set[str]) -> dict[str, Any]:
        pinned = NodeAffinitySchedulingStrategy(self.node, soft=False) if self.node else None
        selector = any_node_but(unusable_gpus if self.gpus else self.not_on)
        return {"num_cpus": self.cpus, "num_gpus": self.gpus, "scheduling_strategy": pinned, "label_selector": selector}


def any_node_but(ids: Collection[str]) -> dict[str, str] | None:
    """A label selector. Unlike a list of wanted nodes, it admits those that an autoscaler has yet to add."""
    return {"ray.io/node-id": f"!in({','.join(sorted(ids))})"} if ids else None


def alive_nodes() -> list[Node]:
    nodes = ((node["NodeID"], node["Resources"]) for node in ray.nodes() if node["Alive"])
    return [Node(id, int(has.get("CPU", 0)), has.get("GPU", 0), has.get("memory", 0)) for id, has in nodes]


def task_nodes(nodes: list[Node]) -> list[Node]:
    usable = [node for node in nodes if node.cpus]
    return [node for node in usable if not node.gpus] or usable


def slots(nodes: list[Node], gpus: Any, parameters: int, may_grow: bool) -> list[Slot]:
    """With `may_grow` there is one more than fits. Its actor waits, which tells an autoscaler that a node is wanted."""
    if gpus == "auto":
        gpus = int(any(node.gpus >= 1 for node in nodes))
    if gpus:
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
    if may_grow:  # a whole new node; once that has come, its own slots replace this one
        cpus = min((node.cpus for node in nodes if node.cpus), default=1)
        result.append(Slot(None, 0, 0, cpus, cpus, not_on=frozenset(node.id for node in nodes)))
    return result
