"""Finds source and data files, and reads each once."""

import hashlib
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path

from sweeps.code.syntax import Module

PRODUCT = ("wmprop", "sweeps")
NOT_DATA = (".py", ".pyc", ".log")
LONGEST_PATH = 1024

_parsed = lru_cache(1024)(Module)  # by content, so a process's next sweep reads only what has changed


def stamp_of(path: Path) -> tuple[int, ...] | None:
    with suppress(OSError):
        return (status := path.stat()).st_mtime_ns, status.st_size, status.st_ino
    return None


class Files:
    def __init__(self) -> None:
        self.stamps: dict[Path, tuple[int, ...] | None] = {}
        """Of every file, as it was when it was read."""
        self.module, self.content, self.named = cache(self._module), cache(self._content), cache(self._named)
        self._spec, self.is_library = cache(self._find_spec), cache(self._is_library)

    @property
    def touched(self) -> list[Path]:
        return [path for path, stamp in self.stamps.items() if stamp_of(path) != stamp]

    def _find_spec(self, name: str) -> ModuleSpec | None:
        parent = name.rpartition(".")[0]
        if not parent:
            return None if name in sys.stdlib_module_names or name == "__main__" else find_spec(name)
        folders = spec.submodule_search_locations if (spec := self._spec(parent)) else None
        return PathFinder.find_spec(name.rpartition(".")[2], list(folders)) if folders else None

    def _module(self, name: str) -> Module | None:
        if (spec := self._spec(name)) is None:
            return None
        path = _path_of(spec)
        self.stamps[path] = stamp_of(path)
        return _parsed(name, path, path.read_bytes() if path.suffix == ".py" else b"")

    def _is_library(self, package: str) -> bool:
        """Whether it is Python's own, or was installed. Such code counts by name alone."""
        if package in PRODUCT or (spec := self._spec(package)) is None:
            return package not in PRODUCT
        return not {"site-packages", "dist-packages"}.isdisjoint(_path_of(spec).parts)

    def _content(self, path: Path) -> str:
        self.stamps[path] = stamp_of(path)
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def _named(self, strings: frozenset[str], starts: tuple[Path, ...]) -> list[Path]:
        """The files that some of the strings name, from one of the folders or from one that others name below it."""
        names = [text for text in strings if 0 < len(text) < LONGEST_PATH and text.isprintable() and text.strip("./*")]
        folders = set(starts)
        for _ in range(2):  # as in `HERE / "data" / "tables" / "x.npz"`
            folders |= {path for path in _paths(folders, names) if path.is_dir()}
        return sorted({path for path in _paths(folders, names) if path.suffix not in NOT_DATA and path.is_file()})


def _path_of(spec: ModuleSpec) -> Path:
    """Of a namespace package, its folder."""
    return Path(spec.origin or next(iter(spec.submodule_search_locations or [])))


def _paths(folders: Iterable[Path], names: list[str]) -> Iterator[Path]:
    for folder in folders:
        for name in names:
            with suppress(OSError, ValueError, RuntimeError):  # most strings are no paths at all
                path = folder / Path(name).expanduser()
                if "*" not in name:
                    yield from [path] if path.exists() else []
                elif path.suffix[1:].isalnum() and "**" not in name:
                    yield from Path(path.anchor).glob(str(path.relative_to(path.anchor)))
