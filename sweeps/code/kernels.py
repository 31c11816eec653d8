"""Numba keeps a compiled kernel until the kernel's own file changes, although it holds code from other files too."""

import ast
from contextlib import suppress

from sweeps.code.index import CodeIndex
from sweeps.code.reach import Reach
from sweeps.code.syntax import Module


def drop_stale_kernels(index: CodeIndex) -> None:
    """Otherwise a worker would run the old code, and its results would be stored under the new code's key."""
    for module in filter(None, map(index.files.module, index.modules)):
        compiled = list((module.path.parent / "__pycache__").glob(f"{module.path.stem}.*.nb[ic]"))
        with suppress(OSError):  # another sweep may be doing the same
            if compiled and min(path.stat().st_mtime for path in compiled) < _last_change(index, module):
                for path in compiled:
                    path.unlink()


def _last_change(index: CodeIndex, module: Module) -> float:
    """To any file that the module's cached kernels take code or constants from."""
    reach = Reach(index.files, lambda _: True)
    reach.packages.add(module.name.partition(".")[0])
    for name, nodes in module.definitions.items():
        if any("cache=True" in ast.unparse(one) for node in nodes for one in getattr(node, "decorator_list", [])):
            reach.follow((*module.name.split("."), name))
    sources = filter(None, map(index.files.module, reach.modules))
    return max((source.path.stat().st_mtime for source in sources if source.path.stem != "__init__"), default=0)
