"""Results on the driver's disk: one file for each stage, with its settings inside."""

import os
from contextlib import suppress
from pathlib import Path

from sweeps.stages import Result, Stage
from wmprop import archive

FORMAT = "v1"


class Cache:
    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser().resolve() / FORMAT
        self.damaged = 0

    def path(self, stage: Stage) -> Path:
        return self.folder / stage.job.kind / f"{stage.key}.npz"

    def load(self, stage: Stage) -> Result | None:
        """None if the result is missing or damaged."""
        if stage.data is not None or not (path := self.path(stage)).exists():
            return stage.data
        with suppress(archive.DamagedError):
            arrays, manifest = archive.read(path)
            if manifest.get("key") == stage.key:
                with suppress(OSError):
                    os.utime(path)  # pruning goes by last use
                return Result(arrays, manifest["notes"])
        self.damaged += 1
        return None

    def require(self, stage: Stage) -> Result:
        if (result := self.load(stage)) is None:
            raise OSError(f"{self.path(stage)} vanished or changed during the sweep; the same command makes it again")
        return result

    def store(self, stage: Stage, result: Result) -> None:
        manifest = {
            "key": stage.key,
            "settings": stage.job.settings,
            "parents": stage.job.parents,
            "notes": result.notes,
        }
        try:
            self.path(stage).parent.mkdir(parents=True, exist_ok=True)
            archive.write(self.path(stage), result.arrays, manifest)
        except OSError as error:
            raise OSError(
                f"cannot write to the cache in {self.folder.parent}: {error.strerror}. "
                "All that was stored is intact, and the same command continues from there."
            ) from None
