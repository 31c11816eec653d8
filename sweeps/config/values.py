"""Objects of a cell, each with the `identity` by which it enters a stage's key."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Generic, TypeVar

from sweeps.code.objects import plain_options
from wmprop import plugins, seeds
from wmprop.watermark.schemes.base import Scheme
from wmprop.watermark.scoring import Watermark
from wmprop.watermark.secrets import Guard

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Keyed:
    watermark: Watermark
    key_id: int | str
    """A public key itself, or the slow hash of a secret one."""

    @cached_property
    def identity(self) -> dict[str, Any]:
        return {"watermark": self.watermark.settings, "key_id": self.key_id}

    def enough_for(self, least: int, documents: int) -> list[Watermark]:
        """Its watermark, and the same under further keys, with which `documents` give at least `least` scores."""
        further = (seeds.derive(0, "further key", index) >> 32 for index in range(1, -(-least // documents)))
        is_list = isinstance(self.watermark.key, tuple)
        return [self.watermark, *(replace(self.watermark, key=(key,) if is_list else key) for key in further)]

    def hidden_in(self, text: str) -> str:
        """A scheme's error may quote its key, as NumPy does with a number that is too large."""
        return text if isinstance(self.key_id, int) else Guard(self.watermark.keys).masked(text)

    @cached_property
    def equivalent(self) -> "Plugin[Scheme]":
        """What estimators are told of the watermark. It holds no key."""
        return Plugin("method", self.watermark.scheme.equivalent())


@dataclass(frozen=True, eq=False)
class Plugin(Generic[T]):
    kind: str
    object: T

    @property
    def name(self) -> str:
        return plugins.name_of(self.object)

    @cached_property
    def identity(self) -> dict[str, Any]:
        return {self.kind: self.name, f"{self.kind}_options": plain_options(self.object)}
