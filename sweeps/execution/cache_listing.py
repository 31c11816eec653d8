"""Describes the cache's entries so that they can be told apart: by their settings and by those of their text."""

from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from sweeps.config.schema import flatten
from wmprop import archive

# The parents whose settings a stage is described by, as if they were its own.
CONTINUED = ("text", "pivots", "read")
SHOWN_OF_A_HASH = 8

Facts = dict[str, str]


@dataclass(frozen=True)
class Description:
    main: Facts
    further: Facts = field(default_factory=dict)
    """Shown only where they alone tell entries apart: other parents' settings, the code and the parents' keys."""


class Listing:
    def __init__(self, folder: Path) -> None:
        self.paths = {path.stem: path for path in folder.glob("*/*.npz")}
        self.description = cache(self._describe)

    def lines(self, paths: list[Path]) -> tuple[str, dict[Path, str]]:
        """What entries of one kind have in common, and what sets each apart."""
        found = {path: own for path in paths if (own := self.description(path.stem))}
        facts = [own.further | own.main for own in found.values()]

        def variety(names: list[str]) -> int:
            return len({tuple(map(own.get, names)) for own in facts})

        main = list(dict.fromkeys(name for own in found.values() for name in own.main))
        shown = [name for name in main if variety([name]) > 1]
        further = dict.fromkeys(name for own in found.values() for name in own.further)
        told_apart = variety(shown)
        for name in sorted(further, key=lambda name: (name.endswith(".key"), name == "code")):
            if told_apart < len(facts) and (more := variety([*shown, name])) > told_apart:
                shown, told_apart = [*shown, name], more
        shared = _words(facts[0], [name for name in main if name not in shown]) if facts else ""
        apart = {path: _words(own, shown) for path, own in zip(found, facts, strict=True)}
        return shared, {path: apart.get(path, "damaged") for path in paths}

    def _describe(self, key: str) -> Description | None:
        """None if it is damaged, pruned, or an input, which is never stored."""
        try:
            manifest = archive.read(self.paths[key])[1]
        except (KeyError, archive.DamagedError):
            return None
        own = {_name(name): _value(value) for name, value in flatten(manifest["settings"]) if value is not None}
        own |= {"model": manifest["model"]} if manifest.get("model") else {}
        inherited: Facts = {}
        further = {"code": _value(manifest.get("code", "unknown"))}
        for role, keys in manifest["parents"].items():
            theirs = _joined([parent.main for parent in map(self.description, keys) if parent])
            inherited |= theirs if role in CONTINUED else {}
            further |= {f"{role}.{name}": value for name, value in theirs.items()}
            further[f"{role}.key"] = ",".join(map(_value, keys))
        return Description(inherited | own, further)


def _name(name: str) -> str:
    return name.removeprefix("watermark.").removeprefix("sampling.").replace("_options.", ".")


def _value(value: Any) -> str:
    text = ",".join(map(_value, value)) if isinstance(value, list) else " ".join(str(value).split())
    return text[:SHOWN_OF_A_HASH] if len(text) >= 24 and set(text) <= set("0123456789abcdef") else text


def _joined(parts: list[Facts]) -> Facts:
    """Of several parents in one role. The shards of a corpus count as the whole."""
    values: dict[str, list[str]] = {}
    for part in parts:
        for name, value in part.items():
            values.setdefault(name, []).append(value)
    if "first" in values and "count" in values:
        values["documents"] = [str(sum(int(count) for count in values.pop("count") if count.isdigit()))]
        del values["first"]
    return {name: ",".join(dict.fromkeys(own)) for name, own in values.items()}


def _words(facts: Facts, names: list[str]) -> str:
    return " ".join(f"{name}={facts[name]}" for name in names if name in facts)
