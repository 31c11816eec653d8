"""Which of a user's own files the workers need, and a copy of them for a cluster."""

import shutil
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from sweeps.code.files import PRODUCT, Files
from sweeps.code.index import CodeIndex
from sweeps.code.reach import Reach


@dataclass(frozen=True)
class UserCode:
    sources: set[Path]
    """Files of top-level modules, and folders of packages."""
    data_files: set[Path]

    @classmethod
    def of(cls, index: CodeIndex) -> "UserCode":
        """All that importing the plugins can touch, which is more than decides their results."""
        reach = Reach(Files(), lambda name: name.partition(".")[0] not in PRODUCT)
        reach.packages = {name.partition(".")[0] for name in index.modules} - set(PRODUCT)
        todo, sources = [tuple(name.split(".")) for name in index.modules], set()
        while todo:
            chain = todo.pop()
            if chain[0] in PRODUCT or not reach.is_followed(chain[0]) or not reach.first_time(chain):
                continue
            todo += [chain[:-1]] if chain[1:] else []
            if module := reach.files.module(".".join(chain)):
                reach.follow(chain)
                todo += module.imported
                if not chain[1:]:
                    sources.add(module.path.parent if module.path.name == "__init__.py" else module.path)
        return cls(sources, index.data_files | reach.data_files())

    @property
    def import_folders(self) -> list[Path]:
        """In the order in which this process searches them."""
        order = [Path(entry).absolute() for entry in sys.path]
        return sorted({path.parent for path in self.sources}, key=lambda folder: [*order, folder].index(folder))

    def copy_to(self, folder: Path) -> None:
        """Data files keep their place beside the modules, and below the working directory."""
        for source in self.sources:
            if source.is_dir():
                shutil.copytree(source, folder / source.name, ignore=shutil.ignore_patterns("__pycache__", ".*"))
            else:
                shutil.copy(source, folder)
        for start in [*self.import_folders, Path.cwd()]:
            for path in _below(start, self.data_files):
                if path.parts[0] not in PRODUCT:
                    (folder / path).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy(start / path, folder / path)


def _below(folder: Path, paths: Iterable[Path]) -> list[Path]:
    return [path.relative_to(folder) for path in paths if path.is_relative_to(folder) and ".." not in path.parts]
