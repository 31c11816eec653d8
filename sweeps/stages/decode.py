"""The decode stage: one part of a corpus as the strings that a reader would get."""

from dataclasses import dataclass

from sweeps.config.cell import Cell
from sweeps.stages.base import Given, Result, Stage, Text
from sweeps.stages.planner import Planner
from sweeps.stages.tokenizer import load_tokenizer, plan_tokenizer
from wmprop.checks import InputError


@dataclass(frozen=True, eq=False, kw_only=True)
class Decode(Stage):
    kind = "decode"
    continues = ("text",)

    text: Stage
    tokenizer: Stage

    def run(self, given: Given) -> Result:
        tokenizer = load_tokenizer(given, self.tokenizer)
        return Result.of_strings(tokenizer.decode(tokens.tolist()) for tokens in given.documents([self.text]))


def plan_decode(planner: Planner, cell: Cell, text: Text) -> tuple[Stage, ...]:
    """The stages that hold the corpus's strings."""
    if text.written:
        return text.written
    tokenizer = require_tokenizer(planner, cell, text)
    return tuple(planner.add(Decode(code=planner.code(Decode), text=part, tokenizer=tokenizer)) for part in text.parts)


def require_tokenizer(planner: Planner, cell: Cell, text: Text) -> Stage:
    if text.vocabulary is None:
        raise InputError("this corpus has pivots and no tokens, so it cannot be scored, edited or judged as text")
    if (tokenizer := text.tokenizer or plan_tokenizer(planner, cell)) is None:
        raise InputError(f"model {cell.model.name} has no tokenizer, so it cannot be scored, edited or judged as text")
    return tokenizer
