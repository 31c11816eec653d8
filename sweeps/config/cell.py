"""The settings of one cell, as conf/config.yaml lays them out, and the cell that stages are planned from."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Discriminator, Field, StrictBool, Tag

from sweeps.config.models import Model, PretrainedModel, SyntheticModel
from sweeps.config.prompts import Prompts, SampledPrompts
from sweeps.config.schema import Config, Count, Number, Settings, Share, Whole, as_list
from sweeps.config.values import Keyed, Plugin
from wmprop.edits.base import Edit
from wmprop.estimation.estimators.base import Estimator
from wmprop.generation.requests import Sampling
from wmprop.generation.synthetic import Synthetic

MAX_CELL_TOKENS, MAX_CELL_DOCUMENTS = 10_000_000, 500_000
MAX_NEGATIVES = 100_000
DEFAULT_PUBLIC_KEY = 42

Role = Literal["corpus", "reference", "filler"]
"""What a text is for. Each role has randomness of its own."""


class SyntheticSettings(Settings):
    reads_text: ClassVar[bool] = False

    name: Literal["synthetic"]
    dominance: Number = 0.3
    vocabulary: Whole = 1000

    def find(self) -> Model:
        checked = Synthetic(self.dominance, self.vocabulary)
        return SyntheticModel(dominance=checked.dominance, vocabulary=checked.vocabulary)


class PretrainedSettings(Settings):
    reads_text: ClassVar[bool] = True

    name: str
    revision: str | None = None
    dtype: Literal["auto", "float32", "bfloat16"] = "auto"
    kernels: Literal["auto", "torch", "triton"] = "auto"

    def find(self) -> Model:
        return PretrainedModel.find(self.name, self.revision, self.dtype, self.kernels)


def _kind_of_model(config: Any) -> str:
    name = config.get("name") if isinstance(config, dict) else getattr(config, "name", None)
    return "simulated" if name == "synthetic" else "pretrained"


ModelSettings = Annotated[
    Annotated[SyntheticSettings, Tag("simulated")] | Annotated[PretrainedSettings, Tag("pretrained")],
    Discriminator(_kind_of_model),
]


OF_GENERATION = ("model", "prompts", "temperature", "top_k", "top_p")


class GeneratedCorpus(Settings):
    ignores: ClassVar[tuple[str, ...]] = ()
    """The settings that cannot matter to such a corpus. Cells that differ only in them are one."""

    source: Literal["generated"] = "generated"


class FileCorpus(Settings):
    ignores: ClassVar[tuple[str, ...]] = (*OF_GENERATION, "documents", "length")

    source: Literal["file"]
    path: str
    array: str | None = None
    watermarked: str | None = None
    reference: str | None = None
    vocabulary: Count | None = None


class BinaryCorpus(Settings):
    ignores: ClassVar[tuple[str, ...]] = (*OF_GENERATION, "method", "keying", "context_width", "public_key")

    source: Literal["binary"]
    gamma: Annotated[Number, Field(gt=0, lt=1)] = 0.5
    mu: Share = 0.9


Corpus = Annotated[GeneratedCorpus | FileCorpus | BinaryCorpus, Field(discriminator="source")]
Temperature = Annotated[Number, Field(ge=0.001, le=1000)]


class ReferenceSettings(Settings):
    """A None stands for the corpus's own value."""

    documents: Annotated[Whole, Field(ge=0, le=MAX_CELL_DOCUMENTS)] | None = None
    temperature: Annotated[list[Temperature | None], BeforeValidator(as_list), Field(min_length=1)] = [None]
    model: Annotated[list[ModelSettings | None], BeforeValidator(as_list), Field(min_length=1)] = [None]


class Filler(Settings):
    """Where an edit gets the text that it pastes. Without a path, the model writes it."""

    path: str | None = None
    column: str = "text"


class CellSettings(Settings):
    """The defaults serve where `~key` removes a setting, or a user's own primary config lacks it."""

    case: str | None = None
    method: Config = {"name": "gumbel"}
    model: ModelSettings
    temperature: Temperature = 1.0
    epsilon: Share = 0.5
    edit: Config = {"name": "none"}
    edit_rate: Share = 0.05
    documents: Annotated[Count, Field(le=MAX_CELL_DOCUMENTS)] = 32
    length: Count = 128
    seed: Annotated[Whole, Field(ge=0, lt=2**63)] = 0
    protocol: Literal["held_out", "paper"] = "held_out"
    prompts: Prompts = SampledPrompts()
    corpus: Corpus = GeneratedCorpus()
    estimator: dict[str, Config | None] = {}
    reference: ReferenceSettings = ReferenceSettings()
    top_k: Annotated[Whole, Field(ge=0)] = 0
    top_p: Annotated[Number, Field(ge=0.001, le=1)] = 1.0
    context_width: Count = 4
    keying: str = "vllm"
    public_key: Annotated[Whole, Field(ge=0, lt=2**64)] | None = None
    mixing: Literal["sampled", "pooled"] = "sampled"
    per_document: StrictBool = True
    scoring: Literal["auto", "tokens", "text"] = "auto"
    negatives: Annotated[Whole, Field(ge=0, le=MAX_NEGATIVES)] = 100
    judge: PretrainedSettings | None = None


@dataclass(frozen=True)
class Protocol:
    scores_repeats: bool
    pools_reference: bool
    """From the evaluated data, over the grid's values of epsilon."""
    tunes_on_truth: bool


PROTOCOLS = {
    "held_out": Protocol(scores_repeats=False, pools_reference=False, tunes_on_truth=False),
    "paper": Protocol(scores_repeats=True, pools_reference=True, tunes_on_truth=True),
}


@dataclass(frozen=True, eq=False)
class Cell:
    params: dict[str, str]
    """What MLflow and results.csv show of it."""
    corpus: Corpus
    model: ModelSettings
    prompts: Prompts
    sampling: Sampling
    keyed: Keyed
    epsilon: float
    mixing: Literal["sampled", "pooled"]
    documents: int
    length: int
    seed: int
    edit: Plugin[Edit]
    edit_rate: float
    filler: Filler
    protocol: Protocol
    reference: ReferenceSettings
    estimators: dict[str, Plugin[Estimator]]
    per_document: bool
    scoring: Literal["tokens", "text"]
    negatives: int
    judge: PretrainedSettings | None

    def but(self, **changes: Any) -> "Cell":
        return replace(self, **changes)

    def documents_in(self, role: Role) -> int:
        return (self.reference.documents or self.documents) if role == "reference" else self.documents

    @property
    def held_out_documents(self) -> int:
        return 0 if self.protocol.pools_reference or self.reference.documents == 0 else self.documents_in("reference")
