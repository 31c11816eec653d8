"""The align stage: the truth of the tokens that a reader gets, from those that the model wrote."""

from dataclasses import dataclass

import numpy as np

from sweeps.config.cell import Cell
from sweeps.stages.base import Given, Result, Stage, Text
from sweeps.stages.planner import Planner
from wmprop.edits.alignment import align, in_passage, intact


@dataclass(frozen=True, eq=False, kw_only=True)
class Align(Stage):
    kind = "align"

    text: tuple[Stage, ...]
    read: Stage
    context_width: int

    def run(self, given: Given) -> Result:
        originals, documents = given.documents(self.text), given.documents([self.read])
        if given.truth(self.text) is None:
            return Result.of_text(documents)
        marks, passages = [], []
        truths = zip(given.documents(self.text, "watermarked"), given.passages(self.text), strict=True)
        for original, document, (watermarked, passage) in zip(originals, documents, truths, strict=True):
            marks.append(intact(original, watermarked, document, self.context_width))
            passages.append(in_passage(passage, align(original, document)))
        return Result(Result.of_text(documents, marks).arrays | {"passage": np.concatenate(passages)})


def plan_align(planner: Planner, cell: Cell, text: Text, read: Stage) -> Stage:
    width = cell.keyed.watermark.context_width
    return planner.add(Align(code=planner.code(Align), text=text.parts, read=read, context_width=width))
