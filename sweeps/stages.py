"""A stage is one piece of work, named by a hash of all that its result depends on."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from wmprop import archive, ragged

# Raise a kind's version whenever its results change; a golden test in tests/test_plan.py notices.
VERSIONS = {"input": 1, "prompts": 1, "generate": 1, "score": 1, "binary": 1, "pool": 1, "replay": 1, "estimate": 1}


@dataclass(frozen=True)
class Result:
    arrays: dict[str, np.ndarray]
    notes: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Failure:
    message: str
    details: str = ""


@dataclass(frozen=True)
class Model:
    """How an actor loads a model. The name is a path or an alias, so only `identity` enters keys."""

    name: str
    options: tuple[tuple[str, Any], ...]
    content: str
    vocabulary: int
    context: int | None = None
    parameters: int = 0

    @property
    def identity(self) -> dict[str, Any]:
        return {"content": self.content, **{name: value for name, value in self.options if name != "revision"}}


@dataclass(frozen=True, eq=False)
class Job:
    """What a worker is told of a stage."""

    key: str
    kind: str
    settings: dict[str, Any]
    parents: dict[str, list[str]]
    watermark_key: int | None = field(default=None, repr=False)


@dataclass(frozen=True, eq=False)
class Stage:
    job: Job
    parents: tuple["Stage", ...] = ()
    model: Model | None = None
    """Set where the stage runs in a generation actor."""
    tokens: int = 0
    data: Result | None = None
    """Of an input, which the driver read from a user's file."""

    @property
    def key(self) -> str:
        return self.job.key


def _canonical(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _canonical(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_canonical(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(_canonical(value), sort_keys=True).encode()).hexdigest()[:32]


def key_fingerprint(key: int) -> str:
    """Tells keys apart in the cache. It is slow to compute, so that keys cannot be tried against it in bulk."""
    return hashlib.scrypt(key.to_bytes(8, "big"), salt=b"wmprop key", n=2**14, r=8, p=1, dklen=12).hex()


def make_stage(
    kind: str,
    settings: dict[str, Any],
    parents: dict[str, Sequence[Stage]] | None = None,
    *,
    watermark_key: int | None = None,
    model: Model | None = None,
    tokens: int = 0,
    data: Result | None = None,
) -> Stage:
    settings = _canonical(settings | ({"model": model.identity} if model else {}))
    keys = {role: [stage.key for stage in stages] for role, stages in (parents or {}).items() if stages}
    job = Job(digest([kind, VERSIONS[kind], settings, keys]), kind, settings, keys, watermark_key)
    return Stage(job, tuple(stage for stages in (parents or {}).values() for stage in stages), model, tokens, data)


def input_stage(arrays: dict[str, np.ndarray], notes: dict[str, Any] | None = None) -> Stage:
    settings = {"content": archive.checksum(arrays).hex(), "notes": notes}
    return make_stage("input", settings, data=Result(arrays, notes or {}))


def token_arrays(documents: list[Any]) -> dict[str, np.ndarray]:
    return {"tokens": np.concatenate(documents).astype(np.int32), "offsets": ragged.offsets_of(documents)}
