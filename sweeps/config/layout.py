"""The settings that lay out a grid, beside its axes: an experiment's cases, or the parts of a recorded sweep."""

from typing import Any, Literal

from sweeps.config.schema import Config, Settings


class RecordedPart(Settings):
    """Cells that are one product of axes."""

    labels: dict[str, str]
    axes: dict[str, list[Any]]
    settings: Config
    """Those that the parts do not share."""


class Recorded(Settings):
    """In the config.yaml of a record, what its `Grid` had. Empty in any other config."""

    format: Literal[1] = 1
    name: str | None = None
    needs_secret: bool = False
    swept: list[str] = []
    added: list[str] = []
    models: dict[str, Config] = {}
    parts: list[RecordedPart] = []


class Layout(Settings):
    case: str | None = None
    cases: dict[str, Config] | None = None
    recorded: Recorded = Recorded()
