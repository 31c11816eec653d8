"""Finds schemes, edits and estimators: each is the one class in the file of its name."""

import dataclasses
import pkgutil
from functools import cache
from importlib import import_module
from typing import Any

from wmprop.checks import InputError, choice

PACKAGES = {"method": "wmprop.watermark.schemes", "edit": "wmprop.edits", "estimator": "wmprop.estimation.estimators"}


@cache
def names(kind: str) -> list[str]:
    modules = pkgutil.iter_modules(import_module(PACKAGES[kind]).__path__)
    return sorted(module.name for module in modules if module.name != "base")


def build(kind: str, name: str, options: dict[str, Any]) -> Any:
    module = import_module(f"{PACKAGES[kind]}.{choice(kind, name, names(kind))}")
    (plugin,) = (
        item for item in vars(module).values() if isinstance(item, type) and item.__module__ == module.__name__
    )
    return configure(plugin, name, options)


def name_of(plugin: Any) -> str:
    """A built-in goes by its file's name, and a user's own by its module and class."""
    package, _, name = type(plugin).__module__.rpartition(".")
    return name if package in PACKAGES.values() else f"{type(plugin).__module__}.{type(plugin).__qualname__}"


def configure(plugin: type, name: str, options: dict[str, Any]) -> Any:
    """Create a dataclass from options, refusing those that it does not have."""
    known = [field.name for field in dataclasses.fields(plugin)]
    for option in options:
        if option not in known:
            raise InputError(f"{name} has no option {option!r}; it takes {', '.join(known) or 'none'}")
    return plugin(**options)
