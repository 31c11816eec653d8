"""The hashes that name stages, cells and sweeps. Stored text is found by them, so they must never change."""

import hashlib
import json
from functools import cache
from typing import Any


def canonical(value: Any) -> Any:
    """1.0 and 1 are the same setting, as are a list and a tuple."""
    if isinstance(value, dict):
        return {key: canonical(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [canonical(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(canonical(value), sort_keys=True).encode()).hexdigest()[:32]


@cache
def secret_digest(key: int) -> str:
    """Tells secret keys apart. It is slow to compute, so that keys cannot be tried against it in bulk."""
    return hashlib.scrypt(key.to_bytes(8, "big"), salt=b"wmprop key", n=2**14, r=8, p=1, dklen=12).hex()
