"""The generate stage: a model writes one shard of a corpus."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np

from sweeps.config.cell import Cell, Role
from sweeps.config.values import Keyed
from sweeps.stages.base import Given, Result, Stage, Text
from sweeps.stages.planner import Planner
from sweeps.stages.prompts import ends_of, plan_prompts
from sweeps.stages.text_code import text_code
from wmprop import ragged
from wmprop.generation.loop import decode
from wmprop.generation.requests import Request, Sampling, requests_for


@dataclass(frozen=True, eq=False, kw_only=True)
class Generate(Stage):
    kind = "generate"

    prompts: Stage
    keyed: Keyed | None
    """None for plain text, which serves every scheme and key."""
    sampling: Sampling
    epsilon: float
    length: int
    ends: tuple[int, ...] | None
    """As `Request.ends`. With them, `length` is the most."""
    seed: int
    role: Role
    first: int
    count: int

    @property
    def settings(self) -> dict[str, Any]:
        return {"watermark": None} | super().settings

    @property
    def batch(self) -> Hashable:
        return self.kind, self.model, self.length

    @property
    def rows(self) -> int:
        return self.count

    @property
    def tokens_written(self) -> int:
        return self.count * self.length

    def run(self, given: Given) -> Result:
        return self.run_batch([self], given)[0]

    @classmethod
    def run_batch(cls, stages: Sequence[Self], given: Given) -> list[Result]:
        assert given.source is not None
        decoded = decode(given.source, [one for stage in stages for one in stage._requests(given)], stages[0].length)
        documents, truths = decoded.documents, decoded.cut(decoded.watermarked)
        shards = pairwise(np.cumsum([0, *(stage.count for stage in stages)]))
        return [Result.of_text(documents[start:end], truths[start:end]) for start, end in shards]

    def _requests(self, given: Given) -> list[Request]:
        arrays = given[self.prompts].arrays
        prompts = ragged.split(arrays["tokens"], arrays["offsets"][self.first : self.first + self.count + 1])
        watermark = self.keyed.watermark if self.keyed else None
        return requests_for(
            prompts, self.sampling, watermark, self.epsilon, self.seed, self.role, self.first, self.ends
        )


def plan_generation(planner: Planner, cell: Cell, role: Role, epsilon: float) -> Text:
    model, keyed, documents = planner.model(cell.model), cell.keyed if epsilon else None, cell.documents_in(role)

    def plan() -> Text:
        prompts, code = (
            plan_prompts(planner, cell, role),
            text_code(planner.index, keyed.watermark.scheme if keyed else None),
        )
        ends = ends_of(planner, cell)
        shards = (
            Generate(
                code=code,
                model=model,
                prompts=prompts,
                keyed=keyed,
                sampling=cell.sampling,
                epsilon=epsilon,
                length=cell.length,
                ends=ends,
                seed=cell.seed,
                role=role,
                first=first,
                count=count,
            )
            for first, count in model.shards(documents)
        )
        return Text(tuple(map(planner.add, shards)), model.vocabulary)

    sizes = cell.documents, cell.held_out_documents, documents, cell.length
    return planner.once((model, keyed, cell.prompts, cell.sampling, cell.seed, role, epsilon, sizes), plan)
