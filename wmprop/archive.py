"""Arrays and JSON notes in one .npz file: written atomically, checked on reading, never pickled."""

import hashlib
import json
import os
import uuid
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

NOTES, CHECKSUM = "_notes", "_sha256"
UNREADABLE = (OSError, ValueError, KeyError, EOFError, TypeError, RuntimeError, zipfile.BadZipFile, zlib.error)


class DamagedError(Exception):
    pass


def checksum(arrays: dict[str, np.ndarray]) -> bytes:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.digest()


def write(path: Path, arrays: dict[str, np.ndarray], notes: dict[str, Any]) -> None:
    content: dict[str, Any] = arrays | {NOTES: np.frombuffer(json.dumps(notes).encode(), np.uint8)}
    content[CHECKSUM] = np.frombuffer(checksum(content), np.uint8)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            np.savez(file, **content)
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def read(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as content:
            arrays = dict(content)
        if arrays.pop(CHECKSUM).tobytes() != checksum(arrays):
            raise DamagedError("its content does not match its checksum")
        return arrays, json.loads(arrays.pop(NOTES).tobytes())
    except UNREADABLE as error:
        reason = getattr(error, "strerror", None) or "it is damaged, or wmprop did not write it"
        raise DamagedError(reason) from error
