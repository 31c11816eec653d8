"""The fingerprints of one sweep, and whether they still hold."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import FunctionType
from typing import Any

from sweeps.code.files import Files
from sweeps.code.objects import Describer, is_plain, options_of
from sweeps.code.reach import Reach
from sweeps.digests import digest
from wmprop.checks import InputError


@dataclass(frozen=True, eq=False)
class Scope:
    """What a fingerprint is of."""

    starts: tuple[Any, ...]
    """Classes, functions, plugins, and names of modules."""
    methods: tuple[str, ...]
    """Those that are called on them."""
    enters: Callable[[str], bool]


@dataclass(frozen=True)
class _Measured:
    fingerprint: str
    data_files: set[Path]
    modules: set[str]


def _everywhere(module: str) -> bool:
    return True


def _name_of(start: Any) -> Any:
    """Plugins that differ in numbers alone have one fingerprint."""
    if isinstance(start, str | type | FunctionType):
        return start
    options = [value for value in options_of(start).values() if not isinstance(value, int | float)]
    return (type(start), repr([options, getattr(start, "data_files", ())])) if is_plain(options) else id(start)


def _measure(scope: Scope, files: Files) -> _Measured:
    reach = Reach(files, scope.enters)
    describer = Describer(reach)
    for method in scope.methods:
        reach.mention(method)
    for start in scope.starts:
        describer.add(start)
    data = reach.data_files() | set(files.named(frozenset(describer.strings), (Path.cwd(),)))
    contents = sorted((path.name, files.content(path)) for path in data)
    return _Measured(digest([sorted(reach.parts), contents]), data, reach.modules)


class CodeIndex:
    def __init__(self) -> None:
        self.files = Files()
        self.scopes: dict[str, Scope] = {}
        self.data_files: set[Path] = set()
        self.modules: set[str] = set()
        self.touched: set[str] = set()
        """The names of the files that have been written since they were read."""
        self._known: dict[Hashable, tuple[str, Scope]] = {}
        self._outdated: set[str] = set()

    def fingerprint(self, *starts: Any, methods: tuple[str, ...], enters: Callable[[str], bool] = _everywhere) -> str:
        """A hash of the code that calling `methods` on the starts can run, and of the data files that it names."""
        name = (tuple(map(_name_of, starts)), methods, enters)
        if name not in self._known:
            scope = Scope(starts, methods, enters)
            found = _measure(scope, self.files)
            self._known[name], self.scopes[found.fingerprint] = (found.fingerprint, scope), scope
            self.data_files |= found.data_files
            self.modules |= found.modules
        return self._known[name][0]

    def outdated(self) -> set[str]:
        """The fingerprints that files have stopped matching at some time. A worker may have read either version."""
        if touched := self.files.touched:
            self.touched.update(path.name for path in touched if not path.is_dir())
            self.files = Files()
            holding = set()
            for scope in self.scopes.values():
                with suppress(InputError, OSError):
                    holding.add(_measure(scope, self.files).fingerprint)
            self._outdated |= self.scopes.keys() - holding
        return self._outdated
