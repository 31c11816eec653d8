"""Results on the driver's disk: one file for each stage, with its settings inside."""

import os
from contextlib import suppress
from pathlib import Path

from cachetools import LRUCache

from sweeps.digests import digest
from sweeps.stages.base import Result, Stage
from wmprop import archive

FORMAT = "v1"
RECENT_BYTES = 2**27


def size_of(result: Result) -> int:
    """In memory, roughly."""
    return 4096 + sum(array.nbytes for array in result.arrays.values())


class Cache:
    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser().resolve() / FORMAT
        self.inputs: dict[str, Result] = {}
        """By key, the results that come from users' files. They are never stored."""
        self.damaged: set[str] = set()
        self._recent: LRUCache = LRUCache(RECENT_BYTES, size_of)

    def path(self, stage: Stage) -> Path:
        return self.folder / stage.kind / f"{stage.key}.npz"

    def load(self, stage: Stage) -> Result | None:
        """None if the result is missing or damaged."""
        if (result := self.inputs.get(stage.key) or self._recent.get(stage.key)) or not (
            path := self.path(stage)
        ).exists():
            return result
        with suppress(archive.DamagedError):
            arrays, manifest = archive.read(path)
            if manifest.get("key") == stage.key:
                with suppress(OSError):
                    os.utime(path)  # pruning goes by last use
                return self._remember(stage, Result(arrays, manifest["notes"]))
        self.damaged.add(stage.key)
        return None

    def require(self, stage: Stage) -> Result:
        if (result := self.load(stage)) is None:
            raise OSError(f"{self.path(stage)} vanished or changed during the sweep; the same command makes it again")
        return result

    def store(self, stage: Stage, result: Result) -> None:
        manifest = {
            "key": stage.key,
            "settings": stage.settings,
            "parents": stage.parent_keys,
            "notes": result.notes,
            "model": stage.model and stage.model.name,  # this and the code are for `cache list`
            "code": digest(stage.code.version),
        }
        try:
            self.path(stage).parent.mkdir(parents=True, exist_ok=True)
            archive.write(self.path(stage), result.arrays, manifest)
        except OSError as error:
            raise OSError(
                f"cannot write to the cache in {self.folder.parent}: {error.strerror}. "
                "All that was stored is intact, and the same command continues from there."
            ) from None
        self._remember(stage, result)

    def _remember(self, stage: Stage, result: Result) -> Result:
        if size_of(result) <= RECENT_BYTES:
            # Copied, because Ray's arrays are views that would pin its object store.
            arrays = {name: array if array.flags.owndata else array.copy() for name, array in result.arrays.items()}
            self._recent[stage.key] = Result(arrays, result.notes)
        return result
