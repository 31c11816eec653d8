"""The replay stage: the generating model reads one shard of the edited text again."""

from dataclasses import dataclass

from sweeps.config.cell import Cell
from sweeps.config.values import Keyed
from sweeps.stages.base import Given, Result, Stage, Text
from sweeps.stages.planner import Planner
from sweeps.stages.text_code import KERNELS
from wmprop.generation.replaying import replay_documents


@dataclass(frozen=True, eq=False, kw_only=True)
class Replay(Stage):
    kind = "replay"

    text: tuple[Stage, ...]
    keyed: Keyed
    first: int
    count: int
    length: int

    @property
    def tokens_read(self) -> int:
        return self.count * self.length

    def run(self, given: Given) -> Result:
        documents = given.documents(self.text)[self.first : self.first + self.count]
        return Result({"replayed": replay_documents(given.source, self.keyed.watermark, documents)})


def plan_replays(planner: Planner, cell: Cell, text: Text) -> tuple[Stage, ...]:
    model = planner.model(cell.model)
    code = planner.code(Replay, "wmprop.generation.language_model", *KERNELS)
    shards = (
        Replay(code=code, model=model, text=text.parts, keyed=cell.keyed, first=first, count=count, length=cell.length)
        for first, count in model.shards(cell.documents)
    )
    return tuple(map(planner.add, shards))
