"""Makes schemes, edits and estimators. A built-in is the one class in the file of its name; a user's is an object."""

import inspect
import pkgutil
from functools import cache
from importlib import import_module
from typing import Any

from wmprop.checks import InputError, choice

PACKAGES = {"method": "wmprop.watermark.schemes", "edit": "wmprop.edits", "estimator": "wmprop.estimation.estimators"}
BASES = {"method": "Scheme", "edit": "Edit", "estimator": "Estimator"}
SHARED = ("base", "alignment", "text")
"""The modules of those packages that serve the built-ins, and are none."""


@cache
def names(kind: str) -> list[str]:
    modules = pkgutil.iter_modules(import_module(PACKAGES[kind]).__path__)
    return sorted(module.name for module in modules if module.name not in SHARED)


def base_of(kind: str) -> type:
    return getattr(import_module(f"{PACKAGES[kind]}.base"), BASES[kind])


def built_in(kind: str, name: str) -> type:
    module = import_module(f"{PACKAGES[kind]}.{choice(kind, name, names(kind))}")
    (plugin,) = (
        item
        for item in vars(module).values()
        if isinstance(item, type) and issubclass(item, base_of(kind)) and item.__module__ == module.__name__
    )
    return plugin


def build(kind: str, given: Any, options: dict[str, Any]) -> Any:
    """From a built-in's name and its options, or from an object, which holds its own."""
    if isinstance(given, str):
        return configure(built_in(kind, given), given, options)
    if not isinstance(given, base_of(kind)):
        raise InputError(f"{kind} must be a name or an instance of wmprop.{BASES[kind]}, not {given!r}")
    if options:
        raise InputError(f"{name_of(given)} is an object and holds its own options, so drop {', '.join(options)}")
    return given


def name_of(plugin: Any) -> str:
    """A built-in goes by its file's name, and a user's own by its module and class."""
    package, _, name = type(plugin).__module__.rpartition(".")
    return name if package in PACKAGES.values() else f"{type(plugin).__module__}.{type(plugin).__qualname__}"


def configure(plugin: type, name: str, options: dict[str, Any]) -> Any:
    """Create an object from options, refusing those that it does not have."""
    signature = inspect.signature(plugin)
    try:
        signature.bind(**options)
    except TypeError as error:
        unknown = [option for option in options if option not in signature.parameters]
        problem = f"has no option {unknown[0]!r}" if unknown else f"is {error}"
        raise InputError(f"{name} {problem}; it takes {', '.join(signature.parameters) or 'none'}") from None
    return plugin(**options)
