"""The judge stage: how surprising another model finds one part of a corpus."""

from dataclasses import dataclass

import numpy as np

from sweeps.config.cell import Cell
from sweeps.stages.base import Given, Result, Stage, Text
from sweeps.stages.decode import plan_decode
from sweeps.stages.planner import Planner
from sweeps.stages.text_code import KERNELS
from sweeps.stages.tokenizer import load_tokenizer, require_tokenizer
from wmprop.generation.surprisal import surprisals_of


@dataclass(frozen=True, eq=False, kw_only=True)
class Judge(Stage):
    """Gives each document's mean `surprisal` and its number of `tokens`, both as the judge tokenizes it."""

    kind = "judge"

    text: Stage
    tokenizer: Stage

    def run(self, given: Given) -> Result:
        encodings = load_tokenizer(given, self.tokenizer).encode_batch(
            given.strings([self.text]), add_special_tokens=False
        )
        found = surprisals_of(given.source, [np.array(one.ids, np.int64) for one in encodings])
        means = [one.mean(dtype=float) if len(one) else np.nan for one in found]
        return Result({"surprisal": np.array(means), "tokens": np.array([len(one) for one in found])})


def plan_judge(planner: Planner, cell: Cell, text: Text) -> tuple[Stage, ...]:
    if cell.judge is None:
        return ()
    model, tokenizer = planner.model(cell.judge), require_tokenizer(planner, cell.judge)
    code = planner.code(Judge, "wmprop.generation.language_model", *KERNELS)
    parts = plan_decode(planner, cell, text)
    return tuple(planner.add(Judge(code=code, model=model, text=part, tokenizer=tokenizer)) for part in parts)
