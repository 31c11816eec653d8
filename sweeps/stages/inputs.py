"""The input stage: what the driver read from a user's file, so that a bad file fails before any generation."""

from dataclasses import dataclass
from typing import Any

from sweeps.stages.base import Code, Given, Result, Stage
from sweeps.stages.planner import Planner
from wmprop import archive


@dataclass(frozen=True, eq=False, kw_only=True)
class Input(Stage):
    """Its content is its name, so no code counts. The planner holds its result."""

    kind = "input"

    code: Code = Code(1)  # noqa: RUF009
    content: str
    notes: dict[str, Any] | None

    @property
    def settings(self) -> dict[str, Any]:
        return {"content": self.content, "notes": self.notes}

    def run(self, given: Given) -> Result:
        raise AssertionError("an input is read, not run")


def plan_input(planner: Planner, result: Result) -> Stage:
    stage = Input(content=archive.checksum(result.arrays).hex(), notes=result.notes or None)
    planner.inputs[stage.key] = result
    return stage
