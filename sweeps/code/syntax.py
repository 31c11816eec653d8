"""Reads a Python file into its definitions, without importing it."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

from wmprop.checks import InputError

Chain = tuple[str, ...]
"""A dotted name in parts, such as ("keyed", "states")."""

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
# Code that uses one of these can reach a definition without naming it.
REFLECTION = {"getattr", "globals", "eval", "exec", "methodcaller", "attrgetter", "__subclasses__"}
UNREAD_FIELDS = ("ctx", "kind", "simple", "type_comment", "type_params")
NEVER_RUN = ("TYPE_CHECKING", "typing.TYPE_CHECKING", "__name__ == '__main__'")


@dataclass
class Piece:
    """A statement, or a class without its methods: what it does, and all that it mentions."""

    words: list[str] = field(default_factory=list)
    """Its syntax tree in order, without comments, docstrings, annotations or layout. Every Python gives the same."""
    chains: set[Chain] = field(default_factory=set)
    attributes: set[str] = field(default_factory=set)
    strings: set[str] = field(default_factory=set)
    """Any of them may name a file. An f-string has * for its gaps."""
    builds: set[str] = field(default_factory=set)
    """The kinds of plugin that it makes from their names."""

    @property
    def reflects(self) -> bool:
        return bool(REFLECTION & ({chain[0] for chain in self.chains} | self.attributes))


def chain_of(node: ast.AST) -> Chain | None:
    if isinstance(node, ast.Attribute) and (start := chain_of(node.value)):
        return (*start, node.attr)
    return (node.id,) if isinstance(node, ast.Name) else None


def _is_text(node: Any) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def _is_idle(node: Any) -> bool:
    return isinstance(node, ast.Import | ast.ImportFrom | ast.Pass) or (
        isinstance(node, ast.Expr) and _is_text(node.value)
    )


def _read(node: Any, piece: Piece, words: list[str]) -> None:
    if isinstance(node, list):
        for item in node:
            if not _is_idle(item):
                _read(item, piece, words)
    elif not isinstance(node, ast.AST):
        words.append(repr(node))
    elif chain := chain_of(node):
        piece.chains.add(chain)
        piece.attributes.update(chain[1:])
        words.append(".".join(chain))
    else:
        words.append(type(node).__name__)
        for name in node._fields:
            if name in ("annotation", "returns"):  # not part of what code does, but they tell which classes it meets
                _read(getattr(node, name), piece, [])
            elif name not in UNREAD_FIELDS:
                _read(getattr(node, name), piece, words)
                words.append(";")
        _note(node, piece)


def _note(node: ast.AST, piece: Piece) -> None:
    match node:
        case ast.Attribute(attr=name):
            piece.attributes.add(name)
        case ast.Constant(value=str(text)):
            piece.strings.add(text)
        case ast.JoinedStr(values=parts):
            piece.strings.add("".join(str(part.value) if isinstance(part, ast.Constant) else "*" for part in parts))
        case ast.Call(
            func=ast.Name(id="open"), args=[ast.Constant(value=str(path)), ast.Constant(value=str(mode)), *_]
        ):
            if "r" not in mode:
                piece.strings.discard(path)  # an output
        case ast.Call(func=function, args=[ast.Constant(value=str(kind)), *_]):
            if chain_of(function) == ("plugins", "build"):
                piece.builds.add(kind)


def _piece_of(node: ast.stmt) -> Piece:
    piece = Piece()
    if isinstance(node, ast.ClassDef):
        rest = [member for member in node.body if not isinstance(member, FUNCTIONS)]
        _read([node.name, node.bases, node.keywords, node.decorator_list, rest], piece, piece.words)
    else:
        _read(node, piece, piece.words)
    return piece


def _statements(body: list[Any]) -> Iterator[ast.AST]:
    for node in body:
        yield node
        for part in ("body", "orelse", "finalbody", "handlers", "cases"):
            yield from _statements(getattr(node, part, []))


class Module:
    def __init__(self, name: str, path: Path, source: bytes) -> None:
        self.name, self.path = name, path
        self.imports: dict[str, list[Chain]] = defaultdict(list)
        """What each imported name stands for, wherever in the file it is imported. "*" holds the star imports."""
        self.imported: list[Chain] = []
        self.definitions: dict[str, list[ast.stmt]] = defaultdict(list)
        self.effects: list[ast.stmt] = []
        """Statements that may change anything in the module as it is imported."""
        self.piece = cache(_piece_of)
        try:
            body = ast.parse(source).body
        except SyntaxError as error:
            raise InputError(f"{path}, line {error.lineno}: {error.msg}") from None
        for node in _statements(body):
            if isinstance(node, ast.Import | ast.ImportFrom):
                self._add_import(node)
        for node in body:
            self._add_statement(node)

    def _add_import(self, node: ast.Import | ast.ImportFrom) -> None:
        origin: Chain = ()
        if isinstance(node, ast.ImportFrom):
            package = self.name if self.path.name == "__init__.py" else self.name.rpartition(".")[0]
            origin = tuple(resolve_name("." * node.level + (node.module or ""), package or self.name).split("."))
        for alias in node.names:
            chain = (*origin, *alias.name.split("."))
            self.imported.append(chain)
            if origin or alias.asname:
                self.imports[alias.asname or alias.name].append(origin if alias.name == "*" else chain)
            else:
                self.imports[chain[0]].append(chain[:1])

    def _add_statement(self, node: ast.stmt) -> None:
        if isinstance(node, (*FUNCTIONS, ast.ClassDef)):
            self.definitions[node.name].append(node)
            if any(map(self._may_register, node.decorator_list)):
                self.effects.append(node)
        elif isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            names = {part.id for target in targets for part in ast.walk(target) if isinstance(part, ast.Name)}
            for name in names:
                self.definitions[name].append(node)
            if names & self.imports.keys():
                self.effects.append(node)
        elif isinstance(node, ast.If) and ast.unparse(node.test) in NEVER_RUN:
            self.effects += node.orelse
        elif not _is_idle(node):
            self.effects.append(node)

    def _may_register(self, decorator: ast.expr) -> bool:
        """As `@registry.add` and `@overload(f)` do, and `@dataclass` and `@njit(cache=True)` do not."""
        parts = [decorator.func, *decorator.args] if isinstance(decorator, ast.Call) else [decorator]
        return any(chain and chain[0] in self.definitions for chain in map(chain_of, parts))
