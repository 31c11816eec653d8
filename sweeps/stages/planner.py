"""Gathers the stages of all cells into one graph, in which work that cells share stands once."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

from sweeps.code.index import CodeIndex
from sweeps.config.cell import Cell, ModelSettings
from sweeps.config.models import Model
from sweeps.stages.base import Code, Result, Stage

S = TypeVar("S", bound=Stage)
T = TypeVar("T")


class Planner:
    def __init__(self) -> None:
        self.cells: list[Cell] = []
        self.index = CodeIndex()
        self.stages: dict[str, Stage] = {}
        self.inputs: dict[str, Result] = {}
        """By key, the results that were read from users' files."""
        self._made: dict[Hashable, Any] = {}

    def add(self, stage: S) -> S:
        return cast(S, self.stages.setdefault(stage.key, stage))

    def once(self, name: Hashable, make: Callable[[], T]) -> T:
        if name not in self._made:
            self._made[name] = make()
        return self._made[name]

    def model(self, settings: ModelSettings) -> Model:
        return self.once(settings, settings.find)

    def code(self, stage: type[Stage], *uses: Any) -> Code:
        """That which the stage's `run` can reach, in its own file and in the plugins or modules that it `uses`."""
        fingerprint = self.index.fingerprint(stage, *uses, methods=("run",))
        return Code(fingerprint, (fingerprint,))
