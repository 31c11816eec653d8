"""The code that Ray runs: an actor that keeps a model loaded, and a task for everything else."""

import os
import socket
from typing import Any

import ray

from sweeps.stages import Failure, Job, Model, Result


def _run(jobs: list[Job], keys: list[str], parents: tuple[Result, ...], source: Any = None) -> list[Result | Failure]:
    from sweeps import work

    node = f"{socket.gethostname()}/{ray.get_runtime_context().get_node_id()[:8]}"
    return work.run(jobs, dict(zip(keys, parents, strict=True)), node, source)


@ray.remote(num_cpus=1, max_retries=3)
def compute(jobs: list[Job], keys: list[str], *parents: Result) -> list[Result | Failure]:
    return _run(jobs, keys, parents)


@ray.remote
class Generator:
    def __init__(self, threads: int, gpus: float, memory_share: float) -> None:
        # Set before torch and Numba load, which read them once.
        os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), str(threads))
        self.placement = {"device": "cpu" if not gpus else "auto" if gpus > 1 else None, "memory_share": memory_share}
        self.model: Model | None = None

    def placed(self) -> None:
        """Returns once Ray has found room for this actor."""

    def load(self, model: Model) -> Failure | None:
        from wmprop import InputError, load_model

        if model != self.model:
            try:
                placement = {} if model.name == "synthetic" else self.placement
                self.source, self.model = load_model(model.name, **dict(model.options), **placement), model
            except (InputError, RuntimeError, MemoryError) as error:
                return Failure(str(error))
        return None

    def run(self, model: Model, jobs: list[Job], keys: list[str], *parents: Result) -> list[Result | Failure] | Failure:
        """A single failure means that the model does not load."""
        return self.load(model) or _run(jobs, keys, parents, self.source)
