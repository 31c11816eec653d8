"""The decode stage: one part of a corpus as the strings that a reader would get."""

from dataclasses import dataclass, replace

from sweeps.config.cell import Cell
from sweeps.stages.base import Given, Result, Stage, Text
from sweeps.stages.planner import Planner
from sweeps.stages.tokenizer import load_tokenizer, require_tokenizer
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


def as_strings(planner: Planner, cell: Cell, text: Text) -> Text:
    """With `written` and `tokenizer` set."""
    if text.vocabulary is None:
        raise InputError("this corpus has pivots and no tokens, so it cannot be scored, edited or judged as text")
    tokenizer = text.tokenizer or require_tokenizer(planner, cell.model)
    decoded = (planner.add(Decode(code=planner.code(Decode), text=part, tokenizer=tokenizer)) for part in text.parts)
    return replace(text, written=text.written or tuple(decoded), tokenizer=tokenizer)


def plan_decode(planner: Planner, cell: Cell, text: Text) -> tuple[Stage, ...]:
    """The stages that hold the corpus's strings."""
    return as_strings(planner, cell, text).written
