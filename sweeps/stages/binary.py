"""The binary stage: pivots that are green with a fixed probability, in place of text."""

from dataclasses import dataclass, replace

import numpy as np

from sweeps.config.cell import BinaryCorpus, Cell, Role
from sweeps.stages.base import Given, Result, Stage, Text
from sweeps.stages.planner import Planner
from wmprop import seeds
from wmprop.watermark.pivots import Pivots
from wmprop.watermark.schemes.base import spread


@dataclass(frozen=True, eq=False, kw_only=True)
class Binary(Stage):
    """Every position is watermarked; `mixing=pooled` then puts others among them."""

    kind = "binary"

    gamma: float
    mu: float
    count: int
    length: int
    seed: int
    role: Role

    def run(self, given: Given) -> Result:
        rng = np.random.default_rng(seeds.derive(self.seed, self.role))
        shape, levels = (self.count, self.length), (0.0, 1 - self.gamma, 1.0)
        values = spread((rng.random(shape) < self.mu).astype(int), np.array(levels), rng.random(shape))
        arrays, notes = replace(Pivots.of(values), levels=levels).to_arrays()
        return Result(arrays | {"watermarked": np.ones(values.size, bool)}, notes)


def plan_binary(planner: Planner, cell: Cell, corpus: BinaryCorpus, role: Role) -> Text:
    stage = planner.add(
        Binary(
            code=planner.code(Binary),
            gamma=corpus.gamma,
            mu=corpus.mu,
            count=cell.documents_in(role),
            length=cell.length,
            seed=cell.seed,
            role=role,
        )
    )
    return Text((stage,), pivots=stage)
