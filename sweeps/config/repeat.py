"""The overrides with which an exported cell gives its numbers again from its file."""

import re
from functools import cache
from pathlib import Path

from sweeps.config import composer as hydra
from sweeps.config.command import Command
from sweeps.config.grid import expand
from sweeps.config.validation import cells_of

# The file holds the text as it was made and edited. These settings decide what becomes of it.
OF_SCORING = ["method", "keying", "context_width", "public_key", "protocol", "estimator", "per_document", "negatives"]
OF_SCORING += ["judge", "mixing"]
OF_MIXING = ["epsilon", "seed"]


class Repeater:
    def __init__(self, folders: list[Path]) -> None:
        """`folders` hold the user's configs and code."""
        listed = ",".join(hydra.quote(f"file://{folder}") for folder in folders)
        self.search = [f"hydra.searchpath=[{listed}]"] * bool(folders)
        self.flags = ["--config-dir", str(folders[0])] if len(folders) == 1 else self.search
        with hydra.composing(Command(self.search)) as composer:
            self.options = {group: composer.options(group) for group in ("method", "estimator")}
        self._defaults = cache(self._params_of)

    def overrides(self, params: dict[str, str], estimators: list[str], path: str) -> list[str]:
        """Beside the method and the estimators, they name only what differs from the defaults."""
        # An object from Python has no config file, and is known by its options alone.
        named = [name for name in estimators if name in self.options["estimator"]]
        chosen = [f"method={_written(params['method'])}"] * (params["method"] in self.options["method"])
        chosen.append(f"estimator=[{','.join(map(_written, named))}]" if named else "~estimator")
        defaults = self._defaults(tuple(line for line in chosen if line != "~estimator"), bool(named))
        kept = OF_SCORING + OF_MIXING * (params["mixing"] == "pooled")
        changed = []
        for key in defaults | params:
            group, _, option = key.partition(".")
            is_left_out = group == "estimator" and not option.startswith(tuple(f"{name}." for name in estimators))
            if group in kept and key != "method" and not is_left_out and params.get(key) != defaults.get(key):
                prefix = "++" if option and key not in defaults else ""
                changed.append(f"{prefix}{key}={_written(params[key]) if key in params else 'null'}")
        return ["corpus=file", f"corpus.path={_written(path)}", *chosen, *changed]

    def _params_of(self, chosen: tuple[str, ...], with_estimators: bool) -> dict[str, str]:
        (cell,) = cells_of(expand(Command([*self.search, *chosen], multirun=False)), None)
        return {key: value for key, value in cell.params.items() if with_estimators or not key.startswith("estimator")}


def _written(value: str) -> str:
    return value if re.fullmatch(r"[\w./+-]+|\[.*\]", value, re.ASCII) else hydra.quote(value)
