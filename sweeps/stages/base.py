"""A stage is one piece of work, named by a hash of all that its result depends on."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import asdict, dataclass, field, fields, is_dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from sweeps.config.models import Model
from sweeps.digests import canonical, digest
from wmprop import ragged
from wmprop.generation.source import Source
from wmprop.watermark.pivots import Pivots
from wmprop.watermark.schemes.base import Scheme


@dataclass(frozen=True)
class Result:
    """What every stage gives, and the cache stores."""

    arrays: dict[str, np.ndarray]
    notes: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of_text(cls, documents: Sequence[Any], watermarked: Iterable[np.ndarray] | None = None) -> Self:
        arrays = {"tokens": np.concatenate(documents).astype(np.int32), "offsets": ragged.offsets_of(documents)}
        return cls(arrays if watermarked is None else arrays | {"watermarked": np.concatenate(list(watermarked))})

    @classmethod
    def of_strings(cls, texts: Iterable[str]) -> Self:
        encoded = [text.encode() for text in texts]
        return cls({"text": np.frombuffer(b"".join(encoded), np.uint8), "text_offsets": ragged.offsets_of(encoded)})


@dataclass(frozen=True)
class Given:
    """What a stage has to work with: its parents' results, and the model of the actor that it runs in."""

    results: dict[str, Result]
    source: Source | None = None

    def __getitem__(self, parent: "Stage") -> Result:
        return self.results[parent.key]

    def documents(self, text: Iterable["Stage"], name: str = "tokens") -> list[np.ndarray]:
        parts = (self[part].arrays for part in text)
        return [document for arrays in parts for document in ragged.split(arrays[name], arrays["offsets"])]

    def strings(self, written: Iterable["Stage"]) -> list[str]:
        parts = (self[part].arrays for part in written)
        return [one.tobytes().decode() for part in parts for one in ragged.split(part["text"], part["text_offsets"])]

    def passages(self, text: Sequence["Stage"]) -> list[np.ndarray]:
        """For each document, which of its positions belong to the passage that the model wrote."""
        if "passage" in self[text[0]].arrays:
            return self.documents(text, "passage")
        return [np.ones(len(marks), bool) for marks in self.documents(text, "watermarked")]

    def truth(self, text: Sequence["Stage"]) -> np.ndarray | None:
        """For each position, whether it holds a watermarked token. None where an outside corpus does not say."""
        if "watermarked" not in self[text[0]].arrays:
            return None
        return np.concatenate([self[part].arrays["watermarked"] for part in text])

    def pivots(self, parent: "Stage", scheme: Scheme | None = None) -> Pivots:
        # Copied, because Ray's arrays are read-only views that would pin its object store.
        arrays = {name: array.copy() for name, array in self[parent].arrays.items()}
        return Pivots.from_arrays(arrays, self[parent].notes, scheme)


@dataclass(frozen=True)
class Code:
    """The code that decides a stage's result."""

    version: Any
    """What stands for it in the stage's key."""
    fingerprints: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, kw_only=True)
class Stage(ABC):
    """A subclass's fields are its parents, if they hold stages, and else its settings. All of them enter its key.

    A value with an `identity` counts by that alone, which keeps paths and secret keys out.
    """

    kind: ClassVar[str]
    continues: ClassVar[tuple[str, ...]] = ()
    """The parents whose nodes and seconds are reported with its own."""
    urgent: ClassVar[bool] = False
    """Whether it goes ahead of earlier cells' stages."""

    code: Code
    model: Model | None = None
    """A stage with a model runs in an actor that keeps it loaded, and any other as a task."""

    @abstractmethod
    def run(self, given: Given) -> Result: ...

    @classmethod
    def run_batch(cls, stages: Sequence[Self], given: Given) -> list[Result]:
        """Of stages with the same `batch`."""
        return [stage.run(given) for stage in stages]

    @property
    def batch(self) -> Hashable:
        """Stages for which this is equal run faster together."""
        return self.key

    @property
    def rows(self) -> int:
        """The documents that it adds to a model's batch."""
        return 0

    @property
    def tokens_written(self) -> int:
        return 0

    @property
    def tokens_read(self) -> int:
        """By its model."""
        return 0

    @property
    def job(self) -> str:
        """Stages of one job are expected to take as long as each other, and to fail for the same faults."""
        return self.kind

    def _values(self) -> dict[str, Any]:
        values = ((one.name, getattr(self, one.name)) for one in fields(self) if one.name != "code")
        return {name: value for name, value in values if value is not None and value != ()}

    @cached_property
    def parents_by_role(self) -> dict[str, tuple["Stage", ...]]:
        values = ((name, value if isinstance(value, tuple) else (value,)) for name, value in self._values().items())
        return {name: value for name, value in values if isinstance(value[0], Stage)}

    @property
    def parents(self) -> list["Stage"]:
        return [parent for parents in self.parents_by_role.values() for parent in parents]

    @property
    def parent_keys(self) -> dict[str, list[str]]:
        return {role: [parent.key for parent in parents] for role, parents in self.parents_by_role.items()}

    @property
    def settings(self) -> dict[str, Any]:
        settings: dict[str, Any] = {}
        for name, value in self._values().items():
            if hasattr(value, "identity"):
                settings |= value.identity
            elif name not in self.parents_by_role:
                settings[name] = asdict(value) if is_dataclass(value) else value  # type: ignore[arg-type]
        return canonical(settings)

    @cached_property
    def key(self) -> str:
        return digest([self.kind, self.code.version, self.settings, self.parent_keys])


@dataclass(frozen=True)
class Text:
    """A corpus as the plan knows it."""

    parts: tuple[Stage, ...]
    """Each gives `offsets`, `tokens` unless the corpus is pivots, and `watermarked` if the truth is known. Where some
    tokens lie outside the passage that the rest are, as pasted ones do, `passage` is false for them."""
    vocabulary: int | None = None
    pivots: Stage | None = None
    """Set where the corpus is pivots, and so needs no scoring."""
    written: tuple[Stage, ...] = ()
    """After an edit of text: the stages whose strings take the place of `parts`."""
    originals: tuple[Stage, ...] = ()
    """Of a file that holds edited text: their `watermarked` says which documents had a watermark before the edit."""
    tokenizer: Stage | None = None
    is_passage: bool | None = None
    """Whether each document is a watermarked passage. None where that has no answer, as in a mixture of tokens."""
