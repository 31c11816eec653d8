"""From a command to one plain config for each point of its grid.

Hydra's own sweeper composes every point twice, which takes 90 s for a thousand. Here Hydra composes each combination
of groups once, and the values that are swept are put into copies of the result.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

from sweeps.config import composer as hydra
from sweeps.config.command import Command
from sweeps.config.composer import Axis, Composed, Composer
from sweeps.config.layout import Layout
from sweeps.config.options import OF_THE_SWEEP, SweepOptions
from sweeps.config.schema import Config, as_list, flatten, unknown_option, without
from wmprop.checks import InputError, choice

MAX_CELLS = 100_000


@dataclass(frozen=True)
class Point:
    config: Config
    """The settings of a cell, and the user's notes."""
    labels: dict[str, str]
    """The name of the option that each group took."""


@dataclass(frozen=True)
class Grid:
    command: Command
    name: str
    points: list[Point]
    swept: list[str]
    """The keys that the command or the experiment gave values for."""
    added: list[str]
    """The top-level keys that were added with +."""
    options: SweepOptions
    models: dict[str, Config]
    """The model configs that `reference.model` and `judge` name."""
    folders: list[Path]
    """Those of the user's configs."""
    needs_secret: bool


@dataclass(frozen=True)
class _Part:
    """A grid is a union of products: an experiment's cases, or the parts of a recorded sweep."""

    axes: list[Axis]
    settings: Config | None = None
    labels: dict[str, str] = field(default_factory=dict)


def expand(command: Command) -> Grid:
    with hydra.composing(command) as composer:
        return _Expander(command, composer).grid()


class _Expander:
    def __init__(self, command: Command, composer: Composer) -> None:
        self.command, self.composer = command, composer
        self.given = _overridden([], self._parse(composer.overrides))
        self.used: set[str] = set()
        self.known: set[str] = set()
        for axis in self.given:
            if len(axis.values) > 1 and axis.key.split(".")[0] in (*OF_THE_SWEEP, "experiment", "cases"):
                raise InputError(f"{axis.key} belongs to the sweep as a whole, so it takes one value")
        self.base = self._composed({axis.lines[0]: axis for axis in self.given if len(axis.values) == 1}, _Part([]))
        settings = hydra.plain(self.base)
        self.layout = Layout.read({key: settings[key] for key in Layout.model_fields if key in settings})
        self.recorded = self.layout.recorded
        self.used.clear()

    def grid(self) -> Grid:
        multirun = self._is_multirun()
        parts = self._parts(multirun)
        axes = [axis for part in parts for axis in part.axes]
        if several := [axis.key for axis in axes if len(axis.values) > 1 and not multirun]:
            raise InputError(f"{several[0]} has several values: add -m to sweep over them")
        if (count := sum(math.prod(len(axis.values) for axis in part.axes) for part in parts)) >= MAX_CELLS:
            raise InputError(f"the grid has {count:,} cells or more; a sweep takes fewer than {MAX_CELLS:,}")
        points = [point for part in parts for point in self._points(part)]
        # An experiment's `edit.span` is no mistake where the command has chosen other edits.
        replaced = {axis.key for axis in self.given}
        meant = [axis for axis in axes if axis in self.given or _top(axis) not in replaced]
        if unused := [axis.key for axis in meant if axis.key not in self.used]:
            raise InputError(f"{unknown_option(unused[0], self.known)} (+{unused[0]}=... would add it)")
        return Grid(
            command=self.command,
            name=self.recorded.name or (self.base.labels.get("experiment", "none") if multirun else "one cell"),
            points=[Point(without(point.config, *OF_THE_SWEEP, "cases"), point.labels) for point in points],
            swept=list(dict.fromkeys([*self.recorded.swept, *(axis.key.split("@")[-1] for axis in axes)])),
            added=[*self.recorded.added, *(_top(axis) for axis in axes if "+" in axis.prefix)],
            options=_options(points),
            models=self.recorded.models | self._named_models(points),
            folders=hydra.users_folders(self.base),
            needs_secret=self.recorded.needs_secret,
        )

    def _is_multirun(self) -> bool:
        mode = self.base.hydra["mode"] and self.base.hydra["mode"].name
        if self.command.multirun and mode == "RUN":
            raise InputError("hydra.mode=RUN asks for one cell, and -m for a sweep; drop one of them")
        multirun = self.command.multirun or mode == "MULTIRUN"
        if not multirun and any("sweeper" in line for line in self.composer.fixed):
            raise InputError("hydra.sweeper.params has no effect without -m")
        return multirun

    def _parts(self, multirun: bool) -> list[_Part]:
        preset = self._parse(_lines(self.base.hydra["sweeper"]["params"] or {})) if multirun else []
        cases = self.layout.cases or {}
        asked = next((axis.values for axis in self.given if axis.key == "case"), [self.layout.case])
        if self.recorded.parts:
            if any(axis.key == "case" for axis in self.given):
                raise InputError("a recorded sweep runs whole; to run one case, name its experiment")
            return [
                _Part(_overridden([*_recorded_axes(part.axes), *preset], self.given), part.settings, part.labels)
                for part in self.recorded.parts
            ]
        names = [choice("case", str(name), cases) for name in asked if name is not None]
        if len(names) > 1 and not multirun:
            raise InputError("case has several values: add -m to sweep over them")
        parts = []
        for name in names or (cases if multirun else []):
            own = _overridden(preset, self._parse(_lines(cases[name])))
            parts.append(_Part(_overridden(_overridden(own, self.given), self._parse([f"++case='{name}'"]))))
        return parts or [_Part(_overridden(preset, self.given))]

    def _parse(self, lines: list[str]) -> list[Axis]:
        axes = self.composer.parse(lines, MAX_CELLS)
        for axis in filter(self._is_group, axes):
            for value in axis.values if axis.prefix != "~" else []:
                if value == []:
                    raise InputError(f"{axis.key}=[] names no {axis.group}")
                for name in as_list(value) if axis.group == "estimator" else [value]:
                    choice(axis.group, name, self.composer.options(axis.group))
        return axes

    def _is_group(self, axis: Axis) -> bool:
        return not isinstance(axis.values[0], dict) and bool(self.composer.options(axis.group))

    def _is_patched(self, axis: Axis, axes: list[Axis]) -> bool:
        """Whether putting its values in place does just what Hydra would do with each."""
        plain_key = all(part.isidentifier() for part in axis.key.split(".")) and axis.prefix != "~"
        overlapping = any(
            _nested(axis.key, other.key) for other in axes if other is not axis and not self._is_group(other)
        )
        merges = any(isinstance(value, dict) for value in axis.values)
        return plain_key and not (overlapping or merges or self._is_group(axis))

    def _composed(self, chosen: dict[str, Axis], part: _Part) -> Composed:
        """With one line of each axis."""
        groups = {line: axis for line, axis in chosen.items() if self._is_group(axis)}
        composed = self.composer.compose(list(groups))
        if part.settings is not None:
            composed = hydra.replaced(composed, part.settings, part.labels)
        self.known.update(key for key, _ in flatten(hydra.plain(composed)))
        for line, axis in chosen.items():
            # An option of one group member, such as edit.span, leaves the other members' cells alone.
            if line in groups or "+" in axis.prefix or hydra.has(composed, axis.key):
                self.used.add(axis.key)
                if line not in groups:
                    self.composer.apply(composed, line)
        return composed

    def _points(self, part: _Part) -> Iterator[Point]:
        patched = [axis for axis in part.axes if self._is_patched(axis, part.axes)]
        for lines in product(*(axis.lines[:1] if axis in patched else axis.lines for axis in part.axes)):
            composed = self._composed(dict(zip(lines, part.axes, strict=True)), part)
            base, patches = hydra.plain(composed), [axis for axis in patched if hydra.has(composed, axis.key)]
            interpolates = "${" in str([base, [axis.values for axis in patches]])
            for values in product(*(axis.values for axis in patches)):
                config = base
                for axis, value in zip(patches, values, strict=True):
                    config = _patched(config, axis.key.split("."), value)
                config = self.composer.resolve(config, composed) if interpolates else config
                renamed = any(axis.key == "model.name" for axis in patches)
                yield Point(config, composed.labels | ({"model": str(config["model"]["name"])} if renamed else {}))

    def _named_models(self, points: list[Point]) -> dict[str, Config]:
        references = (point.config.get("reference") for point in points)
        wanted = {str(name) for one in references if isinstance(one, dict) for name in as_list(one.get("model"))}
        wanted |= {str(point.config.get("judge")) for point in points}
        wanted -= {"None", *self.recorded.models}
        return {name: self.composer.option("model", name) for name in wanted if name in self.composer.options("model")}


def _overridden(earlier: list[Axis], later: list[Axis]) -> list[Axis]:
    """A later axis takes the place of an earlier one of its key. +key=x and ~key=x stand beside it."""
    axes: dict[str, Axis] = {}
    for axis in [*earlier, *later]:
        stands_beside = axis.prefix == "+" or (axis.prefix == "~" and axis.values != [None])
        axes[axis.lines[0] if stands_beside else axis.key] = axis
    return list(axes.values())


def _options(points: list[Point]) -> SweepOptions:
    first = points[0].config
    for key in OF_THE_SWEEP:
        if any(point.config.get(key) != first.get(key) for point in points):
            raise InputError(f"{key} belongs to the sweep as a whole, so it cannot differ between cells")
    return SweepOptions.read({key: first[key] for key in OF_THE_SWEEP if key in first})


def _top(axis: Axis) -> str:
    return axis.key.split("@")[-1].split(".")[0]


def _nested(one: str, other: str) -> bool:
    return f"{one}.".startswith(f"{other}.") or f"{other}.".startswith(f"{one}.")


def _recorded_axes(axes: dict[str, list[Any]]) -> list[Axis]:
    return [
        Axis("", key, values, [f"{key}={_written(value, quoted=True)}" for value in values])
        for key, values in axes.items()
    ]


def _written(value: Any, quoted: bool = False) -> str:
    """A value of YAML in the grammar of overrides."""
    if isinstance(value, list):
        return f"[{','.join(_written(item, quoted) for item in value)}]"
    if isinstance(value, dict):
        return f"{{{','.join(f'{key}:{_written(item, quoted)}' for key, item in value.items())}}}"
    return "null" if value is None else hydra.quote(value) if quoted and isinstance(value, str) else str(value)


def _lines(params: Config) -> list[str]:
    return [
        key if key.startswith("~") and value is None else f"{key}={_written(value)}" for key, value in params.items()
    ]


def _patched(config: Config, path: list[str], value: Any) -> Config:
    """A copy that shares all that it does not change."""
    return config | {path[0]: _patched(config[path[0]], path[1:], value) if path[1:] else value}
