"""Validates each point of the grid, and drops the settings that cannot matter to it, so that equal cells merge."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sweeps.grid import OF_THE_SWEEP, Config, Point, as_list
from wmprop import plugins
from wmprop.checks import InputError, choice, integer, number
from wmprop.generation.requests import Sampling
from wmprop.generation.synthetic import Synthetic
from wmprop.watermark.scoring import Watermark

MAX_CELL_TOKENS = 50_000_000
OF_GENERATION = ("model", "prompts", "temperature", "top_k", "top_p")
OPTIONS = {
    "reference": ("documents", "temperature", "model"),
    "a language model": ("name", "revision", "dtype", "kernels"),
    "prompts=sampled": ("source", "length"),
    "prompts=file": ("source", "length", "path", "column"),
    "prompts=hub": ("source", "length", "dataset", "subset", "split", "column"),
    "corpus=generated": ("source",),
    "corpus=file": ("source", "path", "array", "watermarked", "reference", "vocabulary"),
    "corpus=binary": ("source", "gamma", "mu"),
}


@dataclass(frozen=True)
class Cell:
    """The settings of conf/config.yaml that describe one cell."""

    case: str | None
    method: Config
    model: Config
    temperature: float
    epsilon: float
    edit: Config
    edit_rate: float
    documents: int
    length: int
    seed: int
    protocol: str
    prompts: Config
    corpus: Config
    estimator: Config
    reference: Config
    top_k: int
    top_p: float
    context_width: int
    keying: str
    public_key: int
    mixing: str
    per_document: bool

    @property
    def watermark(self) -> Config:
        options = without(self.method, "name")
        return {"method": self.method["name"], "context_width": self.context_width, "keying": self.keying, **options}

    @property
    def edit_options(self) -> Config:
        return without(self.edit, "name", "path", "column")


def without(config: Config, *keys: str) -> Config:
    return {key: value for key, value in config.items() if key not in keys}


def flatten(config: Config, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in config.items():
        if isinstance(value, dict):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def validate(point: Point) -> Cell:
    for key, value in flatten(point.config):
        if value == "???":
            raise InputError(f"{key} needs a value")
    cell: Cell = plugins.configure(Cell, "the config", without(point.config, *OF_THE_SWEEP))
    Sampling(cell.temperature, cell.top_k, cell.top_p)
    Watermark.create(**cell.watermark, key=integer("public_key", cell.public_key, 0, 2**64 - 1))
    plugins.build("edit", cell.edit["name"], cell.edit_options)
    choice("protocol", cell.protocol, ["held_out", "paper"])
    choice("mixing", cell.mixing, ["sampled", "pooled"])
    choice("value of per_document", cell.per_document, [True, False])
    rate = number("edit_rate", cell.edit_rate, 0, 1)
    cell = dataclasses.replace(
        cell,
        temperature=float(cell.temperature),
        epsilon=number("epsilon", cell.epsilon, 0, 1),
        edit_rate=0.0 if cell.edit["name"] == "none" else rate,
        documents=integer("documents", cell.documents, 1),
        length=integer("length", cell.length, cell.context_width + 1),
        seed=integer("seed", cell.seed, 0),
        public_key=int(cell.public_key),
    )
    _check_sources(cell)
    _check_estimators(cell)
    return cell


def check_model(model: Config) -> None:
    if model.get("name") == "synthetic":
        _check_options("the synthetic model", model, ("name", "dominance", "vocabulary"))
        Synthetic(**without(model, "name"))
    else:
        _check_options("a language model", model)
        choice("model.dtype", model.get("dtype", "auto"), ["auto", "float32", "bfloat16"])
        choice("model.kernels", model.get("kernels", "auto"), ["auto", "torch", "triton"])


def _check_options(owner: str, config: Config, known: tuple[str, ...] | None = None) -> None:
    for key in config:
        choice(f"option of {owner}:", key, known or OPTIONS[owner])


def _check_sources(cell: Cell) -> None:
    check_model(cell.model)
    _check_options("reference", cell.reference)
    _check_options(
        f"prompts={choice('prompts.source', cell.prompts['source'], ['sampled', 'file', 'hub'])}", cell.prompts
    )
    source = choice("corpus.source", cell.corpus["source"], ["generated", "file", "binary"])
    _check_options(f"corpus={source}", cell.corpus)
    integer("prompts.length", cell.prompts["length"], 2)
    held_out = integer("reference.documents", cell.reference["documents"] or 0, 0)
    for temperature in as_list(cell.reference["temperature"]):
        number("reference.temperature", 1 if temperature is None else temperature, 0.001, 1000)
    if max(cell.documents, held_out) * cell.length > MAX_CELL_TOKENS:
        raise InputError(
            f"documents × length is limited to {MAX_CELL_TOKENS:,} tokens a cell; sweep over seeds for more"
        )
    if cell.keying != "vllm" and source != "file":
        raise InputError(f"keying={cell.keying} can only score outside text: use it with corpus=file")
    if source == "binary":
        number("corpus.mu", cell.corpus["mu"], number("corpus.gamma", cell.corpus["gamma"], 0, 1, exclusive=True), 1)
        if cell.edit_rate or cell.mixing != "pooled":
            raise InputError("corpus=binary has pivots and no tokens, so it takes edit=none and mixing=pooled")
    if cell.protocol == "paper" and (cell.reference["temperature"] or cell.reference["model"]):
        raise InputError(
            "protocol=paper pools its reference from the data, so reference.temperature and .model must be null"
        )


def _check_estimators(cell: Cell) -> None:
    if not cell.estimator:
        raise InputError("estimator names no estimator")
    for name, options in cell.estimator.items():
        generated = cell.corpus["source"] == "generated" and cell.model["name"] != "synthetic"
        replayable = generated and cell.mixing == "sampled" and cell.method["name"] == "gumbel"
        if plugins.build("estimator", name, options or {}).needs_replay and not replayable:
            raise InputError(f"{name} needs method=gumbel, mixing=sampled and a corpus that a language model generates")


def params(cell: Cell, labels: dict[str, str], secret_key: bool) -> dict[str, str]:
    """What MLflow and results.csv show of a cell."""
    source, settings = cell.corpus["source"], dict(vars(cell))
    unused = ["public_key"] if secret_key else []
    if source != "generated":
        unused += [*OF_GENERATION, *(["epsilon"] if cell.mixing == "sampled" else [])]
        unused += ["documents", "length"] if source == "file" else ["method", "keying", "context_width", "public_key"]
    if cell.model["name"] == "synthetic":
        unused.append("prompts")
    shown = {}
    for key, value in without(settings, *unused).items():
        if isinstance(value, dict):
            if key != "reference":
                shown[key] = ",".join(value) if key == "estimator" else labels[key]
            hidden = () if key == "model" and value["name"] != labels[key] else ("name", "source")
            shown |= {name: str(one) for name, one in flatten(without(value, *hidden), f"{key}.") if one is not None}
        elif value is not None:
            shown[key] = str(value)
    return shown
