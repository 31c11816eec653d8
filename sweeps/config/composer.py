"""Hydra's part: its command line, its grammar of overrides, and the composition of configs."""

import argparse
import copy
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

import hydra.version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path, get_args_parser
from hydra.core.config_search_path import ConfigSearchPath, SearchPathQuery
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.core.utils import setup_globals
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException

from sweeps.config.command import Command, typed
from sweeps.config.own_code import config_of
from sweeps.config.schema import Config, flatten, without
from wmprop.checks import InputError

# A wheel holds the configs inside this package; a checkout holds them beside it.
CONF = next(path for path in (Path(__file__).parents[1] / "conf", Path(__file__).parents[2] / "conf") if path.is_dir())
PROGRAM = "wmprop-sweep"
HONOURED = ("hydra.mode", "hydra.searchpath", "hydra.sweeper.params")
# Hydra fills these in itself, or reads them only for --help.
INCIDENTAL = (
    "hydra.help",
    "hydra.hydra_help",
    "hydra.overrides",
    "hydra.runtime",
    "hydra.job.override_dirname",
    "hydra.job.config_name",
)
NO_JOBS = (
    "Hydra only composes the configs here. Ray runs the cells, so use cluster.*, and the results go to tracking.uri "
    "and cache_dir"
)


@dataclass(frozen=True, eq=False)
class Axis:
    """One override, with each of its values."""

    prefix: str
    """Empty, +, ++ or ~."""
    key: str
    values: list[Any]
    lines: list[str]
    """For each value, the override that sets it alone."""

    @property
    def group(self) -> str:
        """The key without its @package."""
        return self.key.partition("@")[0]


@dataclass(frozen=True)
class Composed:
    config: DictConfig
    labels: dict[str, str]
    """The name of the option that each group took."""
    hydra: Config
    """Hydra's own settings."""


def read_command_line(program: str, arguments: list[str]) -> Command | None:
    """None where Hydra has answered by itself, as it does to --help and --cfg."""
    parser = get_args_parser()
    given, unknown = parser.parse_known_intermixed_args(arguments)
    if unknown:
        raise InputError(f"unknown flag {unknown[0].partition('=')[0]}; --hydra-help lists those that there are")
    modes = {
        "--run": given.run,
        "-m": given.multirun,
        "--cfg": given.cfg,
        "--info": given.info,
        "-sc": given.shell_completion,
    }
    if len(chosen := [flag for flag, value in modes.items() if value]) > 1:
        raise InputError(f"Hydra takes {' or '.join(chosen)}, not both. To see the plan of a sweep, add dry_run=true")
    if given.experimental_rerun:
        raise InputError(
            "nothing here is pickled; to run a sweep again, give --config-path the folder of its config.yaml"
        )
    if (given.package and not given.cfg) or (given.resolve and not (given.cfg or given.help)):
        raise InputError("--package and --resolve go with --cfg")
    command = Command(
        given.overrides,
        given.multirun,
        given.config_dir,
        given.config_path,
        given.config_name,
        text=typed(program, arguments),
    )
    if not (given.help or given.hydra_help or given.cfg or given.info or given.shell_completion):
        return command
    with composing(command) as composer:
        composer.answer(parser, given)
    return None


@contextmanager
def composing(command: Command) -> Iterator["Composer"]:
    try:
        with TemporaryDirectory() as folder:
            yield Composer(command, Path(folder))
    except (HydraException, OmegaConfBaseException, MissingConfigException) as error:
        cause = f": {error.__cause__}" if str(error).startswith("Error merging") and error.__cause__ else ""
        raise InputError(" ".join(f"{error}{cause}".split("\n\n")[0].split("full_key")[0].split())) from None
    finally:
        setup_globals()  # gives the resolver `hydra` back to Hydra


class Composer:
    """It leaves Hydra's global instance alone, so a caller's own use of Hydra goes on."""

    def __init__(self, command: Command, scratch: Path) -> None:
        hydra.version.setbase("1.3")
        self.name = command.config_name or "config"
        self.loader = ConfigLoaderImpl(_search_path(command, scratch))
        self.hydra = Hydra(PROGRAM, self.loader)
        self.parser = OverridesParser.create(self.loader)
        self.fixed = [line for line in command.overrides if line.lstrip("+~").startswith(("hydra.", "hydra/"))]
        self.overrides = [line for line in command.overrides if line not in self.fixed]
        self.options, self._compose = cache(self._options), cache(self._compose_anew)
        self._parsed = cache(lambda line: self.parser.parse_overrides([line]))
        self._resolved = OmegaConf.create()

    def answer(self, parser: argparse.ArgumentParser, given: argparse.Namespace) -> None:
        if given.help:
            self.hydra.app_help(self.name, parser, given)
        elif given.hydra_help:
            self.hydra.hydra_help(self.name, parser, given)
        elif given.cfg:
            self.hydra.show_cfg(self.name, given.overrides, given.cfg, given.package, given.resolve)
        elif given.info:
            self.hydra.show_info(given.info, self.name, given.overrides)
        else:
            try:
                self.hydra.shell_completion(self.name, given.overrides)
            except ValueError as error:
                raise InputError(str(error)) from None

    def parse(self, lines: list[str], most: int) -> list[Axis]:
        """No axis gets more than `most` values."""
        return [_axis(override, most) for override in self.parser.parse_overrides(lines)]

    def _options(self, group: str) -> list[str]:
        """Empty if there is no such group."""
        return [] if "." in group else self._repository.get_group_options(group)

    @cached_property
    def _repository(self) -> Any:
        """The loader's own `get_group_options` would read the primary config again for each group."""
        return self.loader._parse_overrides_and_create_caching_repo(self.name, self.fixed)[1]

    def compose(self, group_lines: list[str]) -> Composed:
        """A copy of its own, which `apply` may change."""
        composed = self._compose(tuple(group_lines))
        return Composed(copy.deepcopy(composed.config), composed.labels, composed.hydra)

    def _compose_anew(self, lines: tuple[str, ...]) -> Composed:
        for line in self.fixed:
            if not (key := line.lstrip("+~").partition("=")[0]).startswith(HONOURED):
                raise InputError(f"{key} would have no effect: {NO_JOBS}")
        config = self.loader.load_configuration(self.name, [*self.fixed, *lines], RunMode.RUN)
        settings = cast(Config, OmegaConf.to_container(config.hydra))
        for key, value in flatten(settings, "hydra."):
            if not key.startswith(HONOURED + INCIDENTAL) and value != _hydras_defaults().get(key):
                raise InputError(f"{key}, which a config sets, would have no effect: {NO_JOBS}")
        labels = {group: str(option) for group, option in settings["runtime"]["choices"].items() if "/" not in group}
        with open_dict(config):
            del config["hydra"]
        return Composed(config, labels, settings)

    def option(self, group: str, name: str) -> Config:
        """One file of a group, on its own."""
        searchpath = f"hydra.searchpath=[{','.join(map(quote, self._compose(()).hydra['searchpath']))}]"
        config = self.loader.load_configuration(None, [searchpath, f"+{group}={quote(name)}"], RunMode.RUN)
        return cast(Config, OmegaConf.to_container(config[group], resolve=True))

    def apply(self, composed: Composed, line: str) -> None:
        """An override of a value, as against one of a group."""
        self.loader._apply_overrides_to_config(self._parsed(line), composed.config)

    def resolve(self, config: Config, composed: Composed) -> Config:
        """Fills in the interpolations. `${now:...}` is the same in every cell."""
        OmegaConf.register_new_resolver("hydra", partial(_look_up, composed.hydra), replace=True)
        node = OmegaConf.create(config)
        OmegaConf.copy_cache(self._resolved, node)
        resolved, self._resolved = OmegaConf.to_container(node, resolve=True), node
        return cast(Config, resolved)


@cache
def _hydras_defaults() -> Config:
    config = ConfigLoaderImpl(create_config_search_path(None)).load_configuration(None, [], RunMode.RUN)
    return dict(flatten(cast(Config, OmegaConf.to_container(config.hydra)), "hydra."))


def plain(composed: Composed) -> Config:
    return cast(Config, OmegaConf.to_container(composed.config))


def has(composed: Composed, key: str) -> bool:
    parent, _, name = key.rpartition(".")
    node = OmegaConf.select(composed.config, parent) if parent else composed.config
    return name in node.keys() if isinstance(node, DictConfig) else OmegaConf.is_list(node)  # noqa: SIM118


def replaced(composed: Composed, settings: Config, labels: dict[str, str]) -> Composed:
    config = OmegaConf.create(without(plain(composed), "recorded") | settings, flags={"struct": True})
    return Composed(config, labels, composed.hydra)


def users_folders(composed: Composed) -> list[Path]:
    sources = composed.hydra["runtime"]["config_sources"]
    return [
        Path(one["path"]).resolve()
        for one in sources
        if one["schema"] == "file" and one["provider"] not in ("main", "objects")
    ]


def quote(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def to_yaml(config: Config) -> str:
    return OmegaConf.to_yaml(config)


def _look_up(settings: Config, key: str) -> Any:
    value = OmegaConf.select(OmegaConf.create(settings), key, default="???")
    if value == "???":
        raise InputError(f"hydra.{key} has no value: {NO_JOBS}")
    return value


def _search_path(command: Command, scratch: Path) -> ConfigSearchPath:
    """Objects, then --config-path, then the built-in configs, then --config-dir."""
    for group, objects in command.objects.items():
        (scratch / group).mkdir()
        for name, plugin in objects.items():
            OmegaConf.save({name: config_of(name, plugin)}, scratch / group / f"{name}.yaml")
    path = create_config_search_path(f"file://{CONF}")
    primary = (command.config_name or "config").removesuffix(".yaml") + ".yaml"
    if command.config_path is not None:
        if not (folder := Path(command.config_path).expanduser().resolve()).joinpath(primary).is_file():
            raise InputError(f"--config-path {command.config_path} has no {primary}; to add groups, use --config-dir")
        path.prepend("config-path", f"file://{folder}", SearchPathQuery("main"))
    if command.config_dir is not None:
        folder = Path(command.config_dir).expanduser().resolve()
        if command.config_name and (folder / primary).exists() and (CONF / primary).exists():
            raise InputError(f"the built-in {primary} would hide that of --config-dir; use --config-path for it")
        path.prepend("command-line", f"file://{folder}", SearchPathQuery("schema"))
    path.prepend("objects", f"file://{scratch}")
    return path


def _axis(override: Override, most: int) -> Axis:
    element = override.get_key_element()
    key = element.lstrip("+~")
    prefix = element.removesuffix(key)
    if not override.is_sweep_override():
        return Axis(prefix, key, [_tidy(override.value())], [str(override.input_line)])
    if not override.is_discrete_sweep():
        raise InputError(f"{key} needs a list or range() of values")
    elements = [_tidy(value) for value in islice(override.sweep_iterator(), most)]
    if not elements:
        raise InputError(f"the grid is empty: {key} has no values")
    lines = [f"{element}={Override._get_value_element_as_str(value)}" for value in elements]
    return Axis(prefix, key, [Override._convert_value(value) for value in elements], lines)


def _tidy(value: Any) -> Any:
    """range(0.1,0.4,0.1) must give 0.3, not 0.30000000000000004."""
    return float(f"{value:.12g}") if isinstance(value, float) else value
