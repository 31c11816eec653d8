"""The code that Ray runs: an actor that keeps a model loaded, and a task for everything else.

It imports the library only once it is called: an actor must first set its threads, and a worker that cannot import
a package must live to say so.
"""

import gc
import os
import socket
from typing import TYPE_CHECKING

import ray

if TYPE_CHECKING:
    from sweeps.config.models import Model
    from sweeps.execution.work import Outcome
    from sweeps.stages.base import Result, Stage


def _node() -> str:
    return f"{socket.gethostname()}/{ray.get_runtime_context().get_node_id()[:8]}"


@ray.remote(num_cpus=1, max_retries=0)
def compute(stages: "list[Stage]", keys: list[str], *parents: "Result") -> "list[Outcome]":
    from sweeps.execution import work

    given = work.Given(dict(zip(keys, parents, strict=True)))
    return [work.run([stage], given, _node())[0] for stage in stages]


@ray.remote
class Generator:
    def __init__(self, threads: int, gpus: float, memory_share: float) -> None:
        # Set before torch and Numba load, which read them once.
        os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), str(threads))
        self.device, self.memory_share = "cpu" if not gpus else "auto" if gpus > 1 else None, memory_share
        self.model: Model | None = None

    def placed(self) -> None:
        """Returns once Ray has found room for this actor."""

    def load(self, model: "Model") -> None:
        from sweeps.execution.work import Failure

        if model != self.model:
            self.model, self.source, self.failure = model, None, None
            gc.disable()  # importing torch and transformers makes a million objects, and no garbage
            try:
                self.source = model.load(self.device, self.memory_share)
            except (ValueError, OSError, RuntimeError, MemoryError) as error:
                self.failure = Failure.of(error, is_own=False)
            gc.enable()

    def run(self, stages: "list[Stage]", keys: list[str], *parents: "Result") -> "list[Outcome]":
        from sweeps.execution import work

        assert stages[0].model is not None
        self.load(stages[0].model)
        if self.failure:
            return [self.failure] * len(stages)
        return work.run(stages, work.Given(dict(zip(keys, parents, strict=True)), self.source), _node())
