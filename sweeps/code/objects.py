"""Describes live objects: a plugin, its options, and code that has no module to import, such as a notebook's."""

import copyreg
import dataclasses
import dis
import hashlib
import inspect
import sys
from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path, PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

from sweeps.code.reach import PLAIN_BASES, Reach
from sweeps.code.syntax import REFLECTION
from wmprop.checks import InputError

SCALARS = (type(None), bool, int, float, str)
# What Python and `dataclass` add to a class. The rest of its definition decides them.
ADDED = {"_abc_impl", "__abstractmethods__", "__annotations__", "__dataclass_fields__", "__dataclass_params__"}
ADDED |= {"__dict__", "__doc__", "__firstlineno__", "__module__", "__slotnames__", "__static_attributes__"}
ADDED |= {"__repr__", "__weakref__"}


def options_of(plugin: Any) -> dict[str, Any]:
    if dataclasses.is_dataclass(plugin):
        return {field.name: getattr(plugin, field.name) for field in dataclasses.fields(plugin)}
    return dict(getattr(plugin, "__dict__", {}))


def is_plain(value: Any) -> bool:
    """Whether JSON and YAML hold it as it is."""
    if isinstance(value, dict):
        return all(isinstance(key, str) and is_plain(item) for key, item in value.items())
    return all(map(is_plain, value)) if isinstance(value, list | tuple) else type(value) in SCALARS


def plain_options(plugin: Any) -> dict[str, Any]:
    """Those that stand in a stage's settings. The others count in its fingerprint."""
    return {name: value for name, value in options_of(plugin).items() if is_plain(value)}


def is_importable(item: Any) -> bool:
    """Such a class or function travels to a worker by name, and any other by value."""
    module = sys.modules.get(item.__module__)
    return (
        item.__module__ != "__main__" and "<" not in item.__qualname__ and getattr(module, "__spec__", None) is not None
    )


class Describer:
    def __init__(self, reach: Reach) -> None:
        self.reach = reach
        self.strings: set[str] = set()
        """Any of them may name a file."""
        self._open: list[int] = []

    def add(self, start: Any) -> None:
        """A module's name, a class, a function or a plugin."""
        if isinstance(start, str):
            self.reach.follow(tuple(start.split(".")))
            return
        is_code = isinstance(start, type | FunctionType)
        self.reach.packages.add((start if is_code else type(start)).__module__.partition(".")[0])
        if is_code:
            self.describe(start)
            return
        self.describe(type(start))
        for name, value in options_of(start).items():
            described = self.describe(value)
            if not is_plain(value):
                self.reach.parts.add(f"{name} = {described}")
        for path in (Path(path).expanduser().absolute() for path in getattr(start, "data_files", ())):
            if not path.exists():
                raise InputError(f"{type(start).__name__} lists {path} in data_files, but it does not exist")
            self.reach.data.update(file for file in (path, *path.rglob("*")) if file.is_file())

    def describe(self, value: Any) -> str:
        if isinstance(value, str | PurePath):
            self.strings.add(str(value))
        if isinstance(value, (*SCALARS, complex, PurePath, type(...))):
            return repr(value)
        if isinstance(value, bytes | bytearray):
            return hashlib.sha256(value).hexdigest()
        if id(value) in self._open:
            return f"circle of {len(self._open) - self._open.index(id(value))}"
        self._open.append(id(value))
        described = self._describe_compound(value)
        self._open.pop()
        return described

    def _describe_compound(self, value: Any) -> str:
        match value:
            case list() | tuple():
                return f"[{', '.join(map(self.describe, value))}]"
            case set() | frozenset():
                return f"{{{', '.join(sorted(map(self.describe, value)))}}}"
            case dict():
                return self.describe(list(value.items()))
            case ModuleType():
                self.reach.follow(tuple(value.__name__.split(".")))
                return value.__name__
            case type() | FunctionType() if is_importable(value):
                self.reach.follow((*value.__module__.split("."), *value.__qualname__.split(".")))
                return f"{value.__module__}.{value.__qualname__}"
            case type():
                return self._describe_class(value)
            case FunctionType():
                return self._describe_function(value)
            case property():
                return self.describe(value.fget)
            case cached_property():
                return self.describe(value.func)
        if hasattr(value, "__wrapped__"):  # by staticmethod, functools.cache or Numba, say
            return self.describe(value.__wrapped__)
        if dataclasses.is_dataclass(value):
            return self.describe([type(value), options_of(value)])
        return self.describe(_reduced(value))

    def _describe_class(self, kind: type) -> str:
        if self.reach.first_time(kind):
            self.reach.parts.add(f"class {kind.__name__}{self.describe(kind.__bases__)}")
            members = {name: member for name, member in vars(kind).items() if name not in ADDED}
            called_unnamed = any(map(self._is_from_library, kind.__mro__)) or any(map(_reflects, members.values()))
            for name, member in members.items():
                self.reach.add_method(name, partial(self._add_member, kind, name, member))
                if called_unnamed:
                    self.reach.mention(name)
        return kind.__name__

    def _is_from_library(self, kind: type) -> bool:
        followed = not is_importable(kind) or self.reach.is_followed(kind.__module__.partition(".")[0])
        return not followed and kind.__name__ not in PLAIN_BASES

    def _add_member(self, kind: type, name: str, member: Any) -> None:
        self.reach.parts.add(f"{kind.__name__}.{name} = {self.describe(member)}")

    def _describe_function(self, function: FunctionType) -> str:
        if self.reach.first_time(function):
            names: list[str] = []
            code = self._describe_code(function.__code__, names)
            used = {name: function.__globals__[name] for name in names if name in function.__globals__}
            used |= inspect.getclosurevars(function).nonlocals
            for name, value in used.items():
                if isinstance(value, ModuleType):  # only what the function takes from it
                    for attribute in names:
                        self.reach.follow((*value.__name__.split("."), attribute))
                    used[name] = value.__name__
            rest = self.describe([used, function.__defaults__, function.__kwdefaults__])
            self.reach.parts.add(f"def {function.__qualname__}: {code} {rest}")
        return function.__qualname__

    def _describe_code(self, code: CodeType, names: list[str]) -> list[str]:
        """Its instructions with their operands, which leaves out the docstring and the lines."""
        names += code.co_names
        for name in code.co_names:
            self.reach.mention(name)
        described = []
        for step in dis.get_instructions(code):
            described.append(step.opname)
            inner = isinstance(step.argval, CodeType)
            described += self._describe_code(step.argval, names) if inner else [self.describe(step.argval)]
        return described


def _reflects(member: Any) -> bool:
    return isinstance(member, FunctionType) and bool(REFLECTION.intersection(member.__code__.co_names))


def _reduced(value: Any) -> list[Any]:
    """What pickle would rebuild it from."""
    reduce = copyreg.dispatch_table.get(type(value), lambda value: value.__reduce_ex__(4))
    try:
        parts = reduce(value)
    except TypeError as error:
        raise InputError(f"a plugin and all that it uses must be able to travel to a worker: {error}") from None
    return [parts] if isinstance(parts, str) else [list(part) if isinstance(part, Iterator) else part for part in parts]
