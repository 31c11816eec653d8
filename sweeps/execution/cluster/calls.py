"""The calls that are under way on Ray, and the results that they take as arguments."""

from dataclasses import dataclass
from typing import Any

import ray
from cachetools import LRUCache

from sweeps.execution.cache import Cache, size_of
from sweeps.execution.hub_token import HubToken
from sweeps.stages.base import Result, Stage

SHARED_BYTES = 2**28
INLINE_BYTES = 2**15  # a result this small travels inside its call


@dataclass(frozen=True)
class Call:
    stages: list[Stage]
    """Empty for the call that tells when an actor has been placed."""
    worker: Any
    """An actor, or a task's ticket."""


class Calls:
    def __init__(self, cache: Cache, token: HubToken) -> None:
        self.cache, self.token = cache, token
        self.running: dict[ray.ObjectRef, Call] = {}
        # Of a stage's key: its result in Ray's object store, and its size. One that is too large stays alone.
        self._shared: LRUCache = LRUCache(SHARED_BYTES, lambda entry: min(entry[1], SHARED_BYTES))

    def start(self, function: Any, call: Call, **more: Any) -> None:
        own = {stage.key for stage in call.stages}
        parents = {parent.key: parent for stage in call.stages for parent in stage.parents if parent.key not in own}
        shared = map(self._share, parents.values())
        self.running[function.remote(call.stages, list(parents), *shared, token=self.token, **more)] = call

    def ended(self, timeout: float) -> list[ray.ObjectRef]:
        """Waits for the first."""
        references = list(self.running)
        return (
            ray.wait(references, timeout=timeout)[0] and ray.wait(references, num_returns=len(references), timeout=0)[0]
        )

    def forget(self, worker: Any) -> None:
        self.running = {reference: call for reference, call in self.running.items() if call.worker is not worker}

    def forget_shared(self) -> None:
        """A node that is lost takes its objects with it."""
        self._shared.clear()

    def _share(self, stage: Stage) -> "ray.ObjectRef | Result":
        if stage.key not in self._shared:
            result = self.cache.require(stage)
            if size_of(result) <= INLINE_BYTES:
                return result
            self._shared[stage.key] = ray.put(result), size_of(result)
        return self._shared[stage.key][0]
