"""Arrays and JSON notes in one .npz file: written atomically, checked on reading, never pickled."""

import hashlib
import json
import math
import os
import uuid
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from wmprop.checks import InputError

NOTES, CHECKSUM = "_notes", "_sha256"
UNREADABLE = (OSError, ValueError, KeyError, EOFError, TypeError, RuntimeError, zipfile.BadZipFile, zlib.error)
# `write` does not compress, so none of our files inflates at all. This admits the largest reference, zipped again.
MAX_INFLATION_BYTES = 2**28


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


@contextmanager
def opened(path: Path, most_values: int | None = None) -> Iterator[np.lib.npyio.NpzFile]:
    """Any .npz file, unless its headers show that it is too large: then nothing is inflated.

    With `most_values`, an array may have that many, and the file four such arrays of 8-byte numbers.
    """
    most_bytes = 4 * 8 * most_values + 2**16 if most_values else path.stat().st_size + MAX_INFLATION_BYTES
    with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as content:
        assert content.zip is not None
        entries = content.zip.infolist()
        if (size := sum(entry.file_size for entry in entries)) > most_bytes:
            raise InputError(f"it would inflate to {size / 1e6:,.0f} MB, past the limit of {most_bytes / 1e6:,.0f} MB")
        for entry in (entry for entry in entries if entry.filename.endswith(".npy")):
            with content.zip.open(entry) as member:
                first = np.lib.format.read_magic(member) == (1, 0)
                shape, _, dtype = (
                    np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0
                )(member)
            if most_values and math.prod(shape) > most_values:
                raise InputError(f"its arrays are limited to {most_values:,} values")
            if math.prod(shape) * dtype.itemsize > entry.file_size:
                raise ValueError("an array's header promises more than the file holds")
        yield content


def read(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    try:
        with opened(path) as content:
            arrays = dict(content)
        if arrays.pop(CHECKSUM).tobytes() != checksum(arrays):
            raise DamagedError("its content does not match its checksum")
        return arrays, json.loads(arrays.pop(NOTES).tobytes())
    except InputError as error:
        raise DamagedError(str(error)) from error
    except UNREADABLE as error:
        reason = getattr(error, "strerror", None) or "it is damaged, or wmprop did not write it"
        raise DamagedError(reason) from error
