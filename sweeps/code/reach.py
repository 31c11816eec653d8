"""Follows names through source files, to all the code that a starting point can run."""

import ast
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

from sweeps.code.files import PRODUCT, Files
from sweeps.code.syntax import FUNCTIONS, Chain, Module, chain_of
from wmprop import plugins

PLAIN_BASES = {"ABC", "Generic", "Protocol", "object", "NamedTuple"}


class Reach:
    """A function, class or constant counts once reached code names it; a method, once it names such an attribute.

    Which file a definition stands in does not count. `enters` says which modules are read; the rest count by name.
    """

    def __init__(self, files: Files, enters: Callable[[str], bool]) -> None:
        self.files, self.enters = files, enters
        self.parts: set[str] = set()
        self.data: set[Path] = set()
        self.modules: set[str] = set()
        self.packages: set[str] = set()
        """Those of the starting points, which are followed even where they are installed."""
        self._attributes: set[str] = set()
        self._methods: dict[str, list[Callable[[], None]]] = defaultdict(list)
        self._seen: set[object] = set()
        self._strings: dict[Module, set[str]] = defaultdict(set)

    def first_time(self, *what: object) -> bool:
        new = what not in self._seen
        self._seen.add(what)
        return new

    def mention(self, attribute: str) -> None:
        self._attributes.add(attribute)
        for add in self._methods.pop(attribute, []):
            add()

    def add_method(self, name: str, add: Callable[[], None]) -> None:
        """Calls `add` if and when the method can be called."""
        if name in self._attributes or name.startswith("__"):
            add()
        else:
            self._methods[name].append(add)

    def follow(self, chain: Chain) -> None:
        """An absolute name: of a module, which then counts whole, or of something in one."""
        if self.is_followed(chain[0]) and (module := self.files.module(chain[0])):
            self._follow_in(module, chain[1:])

    def is_followed(self, package: str) -> bool:
        return package in self.packages or not self.files.is_library(package)

    def data_files(self) -> set[Path]:
        found = set(self.data)
        for module, strings in self._strings.items():
            folder = module.path.parent
            if module.name.partition(".")[0] not in PRODUCT:
                found.update(self.files.named(frozenset(strings), (folder, folder.parent, Path.cwd())))
            elif (module, "name", ("__file__",)) in self._seen:
                found.update(self.files.named(frozenset(strings), (folder,)))
        return found

    def _follow_in(self, module: Module, chain: Chain) -> None:
        if not self.first_time(module, chain):
            return
        self.modules.add(module.name)
        if chain and (inner := self.files.module(f"{module.name}.{chain[0]}")):
            self._follow_in(inner, chain[1:])
            if chain[0] not in module.imports:
                return
        if module.path.is_file() and module.path.suffix != ".py":  # compiled
            self.data.add(module.path)
        elif not self.enters(module.name):
            for target in module.imports.get(chain[0], []) if chain else []:
                self.follow((*target, *chain[1:]))
        elif chain:
            self._add_name(module, chain)
        else:
            self._add_whole(module)

    def _add_whole(self, module: Module) -> None:
        if not self.first_time(module, "whole"):
            return
        self._add_effects(module)
        for name in module.definitions:
            self._add_name(module, (name,))
        for name in module.imports if module.name.partition(".")[0] not in PRODUCT else []:
            self._add_name(module, (name,))
        for nodes in module.definitions.values():
            for node in nodes:
                self._mention_methods(node)

    def _add_effects(self, module: Module) -> None:
        if module.effects and self.first_time(module, "effects"):
            self._add(module, module.effects)

    def _add_name(self, module: Module, chain: Chain) -> None:
        if not self.first_time(module, "name", chain):
            return
        name = chain[0]
        self._add_effects(module)
        if name in module.definitions and self.first_time(module, "definition", name):
            self._add(module, module.definitions[name])
        for target in module.imports.get(name, []):
            if not self.is_followed(target[0]):
                self.parts.add(f"{name} is {'.'.join(target)}")
            elif name != target[-1]:
                self.parts.add(f"{name} is {target[-1]}")
            self.follow((*target, *chain[1:]))
        for target in module.imports.get("*", []):
            self.follow((*target, *chain))

    def _add(self, module: Module, nodes: list[ast.stmt], owner: str = "") -> None:
        pieces = [module.piece(node) for node in nodes]
        self.parts.add(" ".join([owner, *(word for piece in pieces for word in piece.words)]))
        for node, piece in zip(nodes, pieces, strict=True):
            self._strings[module] |= piece.strings
            for chain in piece.chains:
                self._add_name(module, chain)
            for attribute in piece.attributes:
                self.mention(attribute)
            for kind in piece.builds & plugins.PACKAGES.keys():
                for name in plugins.names(kind):
                    self.follow((*plugins.PACKAGES[kind].split("."), name))
            if piece.reflects:
                self._add_whole(module)
            if isinstance(node, ast.ClassDef):
                self._add_methods(module, node)

    def _add_methods(self, module: Module, node: ast.ClassDef) -> None:
        methods: dict[str, list[ast.stmt]] = defaultdict(list)
        for member in node.body:
            if isinstance(member, FUNCTIONS):
                methods[member.name].append(member)
        for name, versions in methods.items():
            self.add_method(name, partial(self._add, module, versions, node.name))
        for chain in module.piece(node).chains:  # as in `estimate = _helper`
            if chain[0] in methods:
                self.mention(chain[0])
        if any(self._is_from_library(module, base) for base in node.bases):
            self._mention_methods(node)  # the library may call any of them

    def _is_from_library(self, module: Module, base: ast.expr) -> bool:
        chain = chain_of(base.value if isinstance(base, ast.Subscript) else base)
        if chain is None or chain[-1] in PLAIN_BASES:
            return chain is None
        return any(not self.is_followed(target[0]) for target in module.imports.get(chain[0], []))

    def _mention_methods(self, node: ast.stmt) -> None:
        for member in node.body if isinstance(node, ast.ClassDef) else []:
            if isinstance(member, FUNCTIONS):
                self.mention(member.name)
