"""Makes a cell's scheme, edit and estimators: built in, named by `_target_`, or given as Python objects."""

import dataclasses
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import invalidate_caches
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import instantiate

from sweeps.code.files import PRODUCT
from sweeps.code.objects import is_importable, is_plain, options_of, plain_options
from sweeps.config.schema import Config
from sweeps.digests import canonical
from wmprop import plugins
from wmprop.checks import InputError

TARGET = "_target_"
OBJECT = "_object_"
"""Marks the config of an object that no config can make again."""


@contextmanager
def importing_from(folders: Iterable[Path]) -> Iterator[None]:
    """Users' modules are found there too. They are forgotten afterwards, so a notebook's next sweep reads them anew."""
    added, loaded = [str(folder) for folder in folders], {*sys.modules, *PRODUCT}
    sys.path += added
    invalidate_caches()
    try:
        yield
    finally:
        own = {name for name in sys.modules.keys() - loaded if "." not in name and _lies_in(name, added)}
        for name in [name for name in sys.modules if name.partition(".")[0] in own]:
            del sys.modules[name]
        for folder in added:
            sys.path.remove(folder)


def _lies_in(module: str, folders: list[str]) -> bool:
    found = PathFinder.find_spec(module, folders)
    return found is not None and found.origin == getattr(sys.modules[module], "__file__", "")


def default_name(plugin: Any) -> str:
    """`MyEstimator` goes by my_estimator."""
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", type(plugin).__name__).lower()


def config_of(name: str, plugin: Any) -> Config:
    """The YAML that stands for an object."""
    options = plain_options(plugin)
    whole = dataclasses.is_dataclass(plugin) and is_importable(type(plugin)) and is_plain(options_of(plugin))
    return {
        TARGET: f"{type(plugin).__module__}.{type(plugin).__qualname__}",
        **options,
        **({} if whole else {OBJECT: name}),
    }


def unwrap(config: Config) -> Config:
    """A method or an edit may be written as an estimator is, under a name."""
    (first, *others) = list(config.values()) or [None]
    return first if not others and isinstance(first, dict) and TARGET in first else config


def make(kind: str, name: str, config: Config, objects: dict[str, Any]) -> Any:
    """`config` holds the options, and a `_target_` unless `name` is a built-in's."""
    if TARGET not in config:
        return plugins.build(kind, name, config)
    if name in objects and canonical(config) == canonical(config_of(name, objects[name])):
        plugin = objects[name]
    elif OBJECT in config:
        raise InputError(f"{name} is a Python object that no config can make or change; pass it to sweeps.run")
    else:
        plugin = _instantiate(name, config)
    if not isinstance(plugin, plugins.base_of(kind)):
        raise InputError(f"{config[TARGET]} must give a wmprop.{plugins.BASES[kind]}, not {type(plugin).__name__}")
    return _checked_scheme(plugin) if kind == "method" else plugin


def _instantiate(name: str, config: Config) -> Any:
    try:
        return instantiate(config, _convert_="all")
    except InstantiationException as error:
        cause: BaseException = error
        while cause.__cause__ and not isinstance(cause, InputError):
            cause = cause.__cause__
        message = f"cannot make {name} from {config[TARGET]}: {type(cause).__name__}: {cause}"
        if isinstance(cause, ModuleNotFoundError):
            message += "; modules are looked for in the working directory, in --config-dir and on PYTHONPATH"
        raise InputError(message) from None


def _checked_scheme(scheme: Any) -> Any:
    """A scheme's options are stored with its pivots and references, and tell its watermark from others."""
    name, options = plugins.name_of(scheme), options_of(scheme)
    if "__dataclass_fields__" not in vars(type(scheme)) and vars(scheme).keys() - options.keys():
        raise InputError(f"{name} has options, so it must be a @dataclass(frozen=True) with a field for each")
    if not is_plain(options):
        raise InputError(f"the options of {name} must be numbers, strings or lists; let it read the rest from a file")
    lists = {option: tuple(value) for option, value in options.items() if isinstance(value, list)}
    return dataclasses.replace(scheme, **lists) if lists else scheme  # it must be hashable
