"""The config.yaml of a sweep's record: its cells with every value filled in, to run again as they were."""

import math
from collections import defaultdict
from itertools import product
from typing import Any

from sweeps.config import composer as hydra
from sweeps.config.command import redact
from sweeps.config.grid import Grid, Point
from sweeps.config.layout import Recorded, RecordedPart
from sweeps.config.schema import flatten, without

HEADER = "# To run this sweep again: wmprop-sweep --config-path THIS_FOLDER\n"


def saved_config(grid: Grid, has_secret: bool) -> str:
    groups = defaultdict(list)
    for point in grid.points:
        groups[str([point.labels, point.config.get("case"), [key for key, _ in flatten(point.config)]])].append(point)
    parts = [part for points in groups.values() for part in _as_products(points)]
    first = parts[0].settings
    shared = {key: value for key, value in first.items() if all(part.settings.get(key, ...) == value for part in parts)}
    recorded = Recorded(
        name=grid.name,
        needs_secret=has_secret,
        swept=[key for key in grid.swept if key.split(".")[0] in first],
        added=sorted(set(grid.added)),
        models=grid.models,
        parts=[part.model_copy(update={"settings": without(part.settings, *shared)}) for part in parts],
    ).model_dump()
    options = grid.options.model_dump()
    for section, key in (("tracking", "uri"), ("tracking", "artifacts"), ("cluster", "address")):
        options[section][key] = options[section][key] and redact(options[section][key])
    # Users' modules may lie beside their configs.
    folders = [f"file://{folder}" for folder in grid.folders]
    return HEADER + hydra.to_yaml(
        shared | options | {"recorded": recorded, "hydra": {"mode": "MULTIRUN", "searchpath": folders}}
    )


def _as_products(points: list[Point]) -> list[RecordedPart]:
    """One part where the points are a product of axes. An interpolation can tie axes, and then each is a part."""
    rows = [{key: repr(value) for key, value in flatten(point.config)} for point in points]
    values: dict[str, dict[str, Any]] = defaultdict(dict)
    for point in points:
        for key, value in flatten(point.config):
            values[key][repr(value)] = value
    varying = [key for key in values if len(values[key]) > 1]
    # The axis that changes last is the outermost.
    varying.sort(key=lambda key: -next(index for index, row in enumerate(rows) if row[key] != rows[0][key]))
    distinct = list(dict.fromkeys(tuple(row[key] for key in varying) for row in rows))
    complete = len(distinct) == math.prod(len(values[key]) for key in varying)
    if complete and distinct == list(product(*(values[key] for key in varying))):
        axes = {key: list(values[key].values()) for key in varying}
        return [RecordedPart(labels=points[0].labels, axes=axes, settings=points[0].config)]
    return [RecordedPart(labels=point.labels, axes={}, settings=point.config) for point in points]
