"""A model as the plan knows it, before any actor has loaded it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

from wmprop import hub
from wmprop.checks import InputError
from wmprop.generation.api import load_model
from wmprop.generation.source import Source
from wmprop.generation.synthetic import Synthetic


@dataclass(frozen=True, kw_only=True)
class Model(ABC):
    shard_documents: ClassVar[int]
    """In one generate stage. It enters their keys, so changing it throws stored text away."""
    cpu_rows: ClassVar[int]
    """The most documents that an actor without a GPU takes at a time."""
    token_cost: ClassVar[float]
    """Roughly, in a language model's tokens."""

    name: str
    vocabulary: int
    context: int | None = None
    parameters: int = 0

    @property
    @abstractmethod
    def identity(self) -> dict[str, Any]: ...

    @property
    @abstractmethod
    def pool(self) -> str:
        """Names the actors that serve it."""

    @abstractmethod
    def load(self, device: str | None = None, memory_share: float = 1.0) -> Source: ...

    @abstractmethod
    def tokenizer(self) -> Any: ...

    def shards(self, documents: int) -> list[tuple[int, int]]:
        """The first document and the count of each."""
        size = self.shard_documents
        return [(first, min(size, documents - first)) for first in range(0, documents, size)]


@dataclass(frozen=True, kw_only=True)
class SyntheticModel(Model):
    shard_documents, cpu_rows, token_cost = 512, 1024, 0.005

    name: str = "synthetic"
    dominance: float

    @property
    def identity(self) -> dict[str, Any]:
        return {"model": {"content": self.name, "dominance": self.dominance, "vocabulary": self.vocabulary}}

    @property
    def pool(self) -> str:
        return self.name  # loading one costs nothing, so all share their actors

    def load(self, device: str | None = None, memory_share: float = 1.0) -> Source:
        return Synthetic(self.dominance, self.vocabulary)

    def tokenizer(self) -> Any:
        raise InputError("the synthetic model has no tokenizer, so it cannot take text from a file")


@dataclass(frozen=True, kw_only=True)
class PretrainedModel(Model):
    shard_documents, cpu_rows, token_cost = 32, 128, 1.0

    content: str
    """The hub's commit, or a hash of the folder's files."""
    is_folder: bool
    dtype: str
    kernels: str

    @classmethod
    def find(cls, name: str, revision: str | None, dtype: str, kernels: str, **fields: Any) -> Self:
        folder = Path(name).expanduser()
        name = str(folder.resolve()) if folder.is_dir() else name
        facts = hub.describe(name, revision)
        return cls(
            name=name,
            vocabulary=facts.vocabulary,
            context=facts.context,
            parameters=facts.parameters,
            content=facts.revision,
            is_folder=folder.is_dir(),
            dtype=dtype,
            kernels=kernels,
            **fields,
        )

    @property
    def identity(self) -> dict[str, Any]:
        return {"model": {"content": self.content, "dtype": self.dtype, "kernels": self.kernels}}

    @property
    def pool(self) -> str:
        return str(self)

    @property
    def revision(self) -> str | None:
        return None if self.is_folder else self.content

    def load(self, device: str | None = None, memory_share: float = 1.0) -> Source:
        source = self._load(device, memory_share)
        # Checked last, so that a change during the loading shows too.
        if self.is_folder and hub.describe(self.name).revision != self.content:
            raise InputError(
                f"the model folder {self.name} is not as it was when the sweep was planned: it has changed since, "
                "or this node's copy differs. Run the sweep again"
            )
        return source

    def _load(self, device: str | None, memory_share: float) -> Any:
        options = {"revision": self.revision, "dtype": self.dtype, "kernels": self.kernels}
        return load_model(self.name, device=device, memory_share=memory_share, **options)

    def tokenizer(self) -> Any:
        return hub.load_tokenizer(self.name, self.revision)
