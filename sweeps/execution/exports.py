"""`export_references`: each reference of a sweep as a file that the library and the `wmprop` command take."""

from pathlib import Path
from typing import Any

from sweeps.execution.cache import Cache
from sweeps.execution.plan import Plan
from sweeps.stages.base import Stage
from sweeps.stages.generate import Generate
from wmprop.estimation.references import save_reference
from wmprop.watermark.pivots import Pivots


def export_references(plan: Plan, cache: Cache, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for stage in {stage.key: stage for cell in plan.cells for stage in cell.references}.values():
        if (result := cache.load(stage)) is not None:
            origin, method = _origin(stage), (result.notes["settings"] or {}).get("method", "binary")
            words = [method, Path(origin.get("model", "corpus")).name, origin.get("temperature"), stage.key[:8]]
            path = folder / f"{'-'.join(str(word) for word in words if word is not None)}.npz"
            save_reference(path, Pivots.from_arrays(result.arrays, result.notes), **origin)
            print(f"Wrote {path}")


def _origin(reference: Stage) -> dict[str, Any]:
    text = reference.parents[0] if reference.parents else reference
    return {"model": text.model.name, **text.settings["sampling"]} if isinstance(text, Generate) and text.model else {}
