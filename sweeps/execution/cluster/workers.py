"""The code that Ray runs: an actor that keeps a model loaded, and a task for everything else.

It imports the library only once it is called: an actor must first set its threads, and a worker that cannot import
a package must live to say so.
"""

import gc
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import ray
from ray.experimental.internal_kv import _internal_kv_del, _internal_kv_put

if TYPE_CHECKING:
    from sweeps.config.models import Model
    from sweeps.execution.hub_token import HubToken
    from sweeps.execution.work import Failure, Outcome
    from sweeps.stages.base import Result, Stage


class UnusableGpu(NamedTuple):
    node: str
    host: str
    reason: str


class Done(NamedTuple):
    outcomes: "list[Outcome]"
    notice: str | None = None
    """What the model has to tell the user, who does not see a worker's log."""


def _node() -> str:
    return f"{socket.gethostname()}/{ray.get_runtime_context().get_node_id()[:8]}"


@contextmanager
def _no_collection() -> Iterator[None]:
    """Importing torch and transformers makes a million objects, and no garbage. No later search need visit them."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@ray.remote(num_cpus=1, max_retries=0)
def compute(stages: "list[Stage]", keys: list[str], *parents: "Result", token: "HubToken", ticket: str) -> Done:
    from sweeps.execution import work

    token.log_in()
    _internal_kv_put(ticket, b"")
    try:
        return Done(work.run_in_order(stages, dict(zip(keys, parents, strict=True)), _node()))
    finally:
        _internal_kv_del(ticket)


@ray.remote
class Generator:
    def __init__(self, threads: int, gpus: float, memory_share: float) -> None:
        # Set before torch and Numba load, which read them once.
        os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), str(threads))
        self.device, self.memory_share = "cpu" if not gpus else "auto" if gpus > 1 else None, memory_share
        self.model: Model | None = None
        self.source: Any = None
        self.failure: Failure | None = None

    def placed(self, tries_gpu: bool) -> UnusableGpu | None:
        """Returns once Ray has found room for this actor. Ray also counts GPUs that torch cannot use."""
        if tries_gpu:
            with _no_collection():
                import torch
            try:
                torch.ones(1, device="cuda").add(1).item()  # `is_available` misses a GPU that is too old
            except (AssertionError, RuntimeError) as error:
                reason = str(error).strip().partition("\n")[0]
                return UnusableGpu(ray.get_runtime_context().get_node_id(), socket.gethostname(), reason)
        return None

    def load(self, model: "Model", token: "HubToken") -> None:
        from sweeps.execution.work import Failure

        if model == self.model:
            return
        token.log_in()
        self._unload()
        self.model = model
        try:
            with _no_collection():
                self.source = model.load(self.device, self.memory_share)
        except (ValueError, OSError, RuntimeError, MemoryError) as error:
            self.failure = Failure.of(error, is_own=False)

    def run(self, stages: "list[Stage]", keys: list[str], *parents: "Result", token: "HubToken") -> Done:
        from sweeps.execution import work

        assert stages[0].model is not None
        self.load(stages[0].model, token)
        if self.failure:
            return Done([self.failure] * len(stages))
        given = work.Given(dict(zip(keys, parents, strict=True)), self.source)
        return Done(work.run(stages, given, _node()), getattr(self.source, "notice", None))

    def _unload(self) -> None:
        """So that two models are never in memory together. A new actor would take seconds to import torch."""
        self.source, self.failure = None, None
        gc.unfreeze()
        if self.model and (torch := sys.modules.get("torch")):
            gc.collect()
            torch.cuda.empty_cache()
