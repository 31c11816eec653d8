"""Hydra's part: from the command line to one plain config for each point of the grid.

Hydra's own sweeper composes every point twice. Here each combination of groups is composed once, and then patched.
"""

import copy
import difflib
import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, product
from pathlib import Path
from typing import Any, cast

import hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Transformer
from hydra.errors import HydraException, MissingConfigException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from wmprop.checks import InputError, choice

MAX_CELLS = 100_000
HYDRA_FLAGS = ("-h", "--help", "--hydra-help", "-c", "--cfg", "-i", "--info", "--version", "-sc", "--shell-completion")
# A wheel holds the configs inside this package; a checkout holds them beside it.
CONF = next(path for path in (Path(__file__).parent / "conf", Path(__file__).parents[1] / "conf") if path.is_dir())
OF_THE_SWEEP = ("cluster", "tracking", "cache_dir", "key_file", "export_references", "dry_run", "figures", "cases")

Config = dict[str, Any]
Axes = dict[str, list[Any]]


@dataclass(frozen=True)
class Point:
    config: Config
    labels: dict[str, str]
    """The name of the option that each group took."""


@dataclass(frozen=True)
class Grid:
    name: str
    points: list[Point]
    swept: dict[str, list[Any]]
    """The keys that the command or the experiment gave values for."""
    options: Config
    """The settings of the sweep as a whole."""
    models: dict[str, Config]
    """The model configs that `reference.model` names."""


def let_hydra_answer() -> int:
    hydra.main(config_path=str(CONF), config_name="config", version_base="1.3")(lambda config: None)()
    return 0


def expand(overrides: list[str], multirun: bool, config_dir: str | None = None) -> Grid:
    search = []
    if config_dir is not None:
        if not Path(config_dir).is_dir():
            raise InputError(f"--config-dir {config_dir} is not a folder")
        search = [f"hydra.searchpath=['file://{Path(config_dir).resolve()}']"]
    try:
        with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
            return _Expander(search).expand(overrides, multirun)
    except (HydraException, OmegaConfBaseException, MissingConfigException) as error:
        raise InputError(" ".join(str(error).split("\n\n")[0].split())) from None


class _Expander:
    def __init__(self, fixed: list[str]) -> None:
        self.fixed = fixed
        self.loader = GlobalHydra.instance().config_loader()
        self.composed: dict[str, tuple[Config, dict[str, str]]] = {}
        self.swept: Axes = {}

    def compose(self, choices: dict[str, Any]) -> tuple[Config, dict[str, str]]:
        if str(choices) not in self.composed:
            lines = [f"{group}={_plain(option)}" for group, option in choices.items()]
            config = hydra.compose("config", self.fixed + lines, return_hydra_config=True)
            labels = {group: str(option) for group, option in config.hydra.runtime.choices.items() if "/" not in group}
            self.composed[str(choices)] = cast(Config, OmegaConf.to_container(config)), labels
        return self.composed[str(choices)]

    def parse(self, lines: list[str]) -> Axes:
        axes: Axes = {}
        for override in OverridesParser.create(self.loader).parse_overrides(lines):
            key = override.key_or_group
            if override.is_delete():
                raise InputError(f"{key} cannot be removed; give it a value")
            values: list[Any] = [override.value()]
            if override.is_sweep_override():
                if not override.is_discrete_sweep():
                    raise InputError(f"{key} needs a list or range() of values")
                values = list(islice(override.sweep_iterator(Transformer.identity), MAX_CELLS))
            if not values:
                raise InputError(f"the grid is empty: {key} has no values")
            axes[key] = [_tidy(override._convert_value(value)) for value in values]
        return axes

    def options(self, group: str) -> list[str]:
        """Those of the user's folder too."""
        return self.loader.get_group_options(group, config_name="config", overrides=self.fixed)

    def is_group(self, key: str) -> bool:
        return "." not in key and key in self.loader.list_groups("")

    def expand(self, overrides: list[str], multirun: bool) -> Grid:
        self.fixed += [line for line in overrides if line.lstrip("+").startswith("hydra")]
        given = self.parse([line for line in overrides if line not in self.fixed])
        for key, values in given.items():
            if len(values) > 1 and not multirun:
                raise InputError(f"{key} has several values: add -m to sweep over them")
            if len(values) > 1 and key.split(".")[0] in (*OF_THE_SWEEP, "experiment"):
                raise InputError(f"{key} belongs to the sweep as a whole, so it takes one value")
        self.check_groups(given)
        base, labels = self.compose({key: given[key][0] for key in given if key == "experiment"})
        grids = [given]
        if multirun:
            preset = self.parse(_lines(base["hydra"]["sweeper"]["params"] or {}))
            names = [choice("case", name, base["cases"]) for name in given.get("case") or base["cases"]]
            cases = [self.parse(_lines(base["cases"][name])) | given | {"case": [name]} for name in names]
            grids = [preset | case for case in cases or [given]]
        if (count := sum(math.prod(map(len, axes.values())) for axes in grids)) >= MAX_CELLS:
            raise InputError(f"the grid has {count:,} cells or more; a sweep takes fewer than {MAX_CELLS:,}")
        points = [point for axes in grids for point in self.points(axes)]
        options = {key: points[0].config[key] for key in OF_THE_SWEEP}
        wanted = {str(name) for point in points for name in as_list(point.config["reference"].get("model"))}
        known = wanted.intersection(self.options("model") if wanted != {"None"} else [])
        models = {name: self.compose({"model": name})[0]["model"] for name in known}
        return Grid(labels["experiment"] if multirun else "one cell", points, self.swept, options, models)

    def check_groups(self, axes: Axes) -> None:
        for key in filter(self.is_group, axes):
            options = self.options(key)
            for value in axes[key]:
                for name in as_list(value) if key == "estimator" else [value]:
                    choice(key, name, options)

    def points(self, axes: Axes) -> Iterator[Point]:
        self.check_groups(axes)
        for key, values in axes.items():
            self.swept.setdefault(key, []).extend(values)
        groups = {key: values for key, values in axes.items() if self.is_group(key)}
        bases = [self.compose(dict(zip(groups, chosen, strict=True))) for chosen in product(*groups.values())]
        known = [set(_keys(base)) for base, _ in bases]
        for key in axes:
            if key not in groups and not any(key in keys for keys in known):
                close = difflib.get_close_matches(key, set().union(*known), 1)
                raise InputError(f"unknown option {key!r}" + (f"; did you mean {close[0]!r}?" if close else ""))
        for (base, labels), keys in zip(bases, known, strict=True):
            base = {key: value for key, value in base.items() if key != "hydra"}
            # An option of one group member, such as edit.span, leaves the other members' cells alone.
            patches = {key: values for key, values in axes.items() if key not in groups and key in keys}
            interpolates = "${" in str(base) + str(patches)
            for chosen in product(*patches.values()):
                config = base
                for key, value in zip(patches, chosen, strict=True):
                    config = _patched(config, key.split("."), value)
                renamed = {"model": str(config["model"]["name"])} if "model.name" in patches else {}
                if interpolates:
                    config = cast(Config, OmegaConf.to_container(OmegaConf.create(config), resolve=True))
                yield Point(config, labels | renamed)


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _plain(value: Any) -> str:
    return f"[{','.join(map(_plain, value))}]" if isinstance(value, list) else "null" if value is None else str(value)


def _lines(params: Config) -> list[str]:
    return [f"{key}={_plain(value)}" for key, value in params.items()]


def _tidy(value: Any) -> Any:
    """range(0.1,0.4,0.1) must give 0.3, not 0.30000000000000004."""
    return float(f"{value:.12g}") if isinstance(value, float) else value


def _keys(config: Config, prefix: str = "") -> Iterator[str]:
    for key, value in config.items():
        if isinstance(value, dict) and key != "hydra":
            yield from _keys(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}"


def _patched(config: Config, path: list[str], value: Any) -> Config:
    """A copy that shares all that it does not change."""
    result = copy.copy(config)
    result[path[0]] = _patched(config[path[0]], path[1:], value) if path[1:] else value
    return result
