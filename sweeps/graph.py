"""Turns cells into a graph of stages, in which work that cells share stands once."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any, TypeVar

from sweeps import outside
from sweeps.cells import Cell, check_model, without
from sweeps.grid import Config, as_list
from sweeps.inputs import Inputs
from sweeps.stages import Model, Stage, key_fingerprint, make_stage
from wmprop import hub, plugins
from wmprop.checks import InputError
from wmprop.generation.source import check_context
from wmprop.generation.synthetic import Synthetic
from wmprop.watermark.scoring import Watermark

T = TypeVar("T")

SHARD_DOCUMENTS, SYNTHETIC_SHARD_DOCUMENTS = 32, 512
SAMPLED = {"source": "sampled", "length": 24}


class Graph:
    def __init__(self, cells: Sequence[Cell], models: dict[str, Config], secret_key: int | None) -> None:
        self.models, self.secret_key, self.inputs = models, secret_key, Inputs()
        self.fingerprint = cache(key_fingerprint)
        self.stages: dict[str, Stage] = {}
        self.memos: dict[str, Any] = {}
        self.epsilons: dict[str, set[float]] = defaultdict(set)
        for cell in cells:
            if cell.protocol == "paper":
                self.epsilons[self._but_for_epsilon(cell)].add(cell.epsilon)

    def estimate(self, cell: Cell) -> Stage:
        corpus = self.scored(cell)
        estimators = {name: plugins.build("estimator", name, options or {}) for name, options in cell.estimator.items()}
        parents = {"corpus": [corpus], "references": []}
        if any(estimator.uses_reference for estimator in estimators.values()):
            parents["references"] = self.references(cell)
        if any(estimator.needs_replay for estimator in estimators.values()):
            model = self.model(cell.model)
            parents["replays"] = [
                self._add(
                    "replay", self._keyed(cell) | shard, {"corpus": [corpus]}, cell, model, shard["count"] * cell.length
                )
                for shard in _shards(cell.documents, model)
            ]
        settings = {
            "estimators": {name: dataclasses.asdict(estimator) for name, estimator in estimators.items()},
            "tune_on_truth": cell.protocol == "paper",
            "per_document": cell.per_document,
            "mixture": {"epsilon": cell.epsilon, "seed": cell.seed} if cell.mixing == "pooled" else None,
        }
        return self._add("estimate", settings, parents)

    def scored(self, cell: Cell, role: str = "corpus") -> Stage:
        """The pivots and truth of the cell's text after its edit."""
        if cell.corpus["source"] == "binary":
            sizes = {"documents": self._count(cell, role), "length": cell.length, "seed": cell.seed, "role": role}
            return self._add("binary", without(cell.corpus, "source") | sizes)
        if cell.corpus["source"] == "file":
            file = self._outside(cell)
            text, vocabulary = [file.corpus if role == "corpus" else file.reference or file.corpus], file.vocabulary
            if cell.edit_rate and vocabulary is None:
                raise InputError("this corpus has pivots and no tokens, so it takes edit=none")
        else:
            epsilon = cell.epsilon if role == "corpus" and cell.mixing == "sampled" else 1.0
            text, vocabulary = self._generated(cell, role, epsilon), self.model(cell.model).vocabulary
        settings = self._keyed(cell) | {"score_repeats": cell.protocol == "paper", "edit": None}
        parents = {"text": text}
        if role == "corpus" and cell.edit_rate:
            edit = plugins.build("edit", cell.edit["name"], cell.edit_options)
            details = {"options": dataclasses.asdict(edit), "rate": cell.edit_rate, "seed": cell.seed}
            settings["edit"] = {"name": cell.edit["name"], "vocabulary": vocabulary, **details}
            parents["filler"] = self._filler(cell) if edit.needs_filler else []
        return self._add("score", settings, parents, cell)

    def references(self, cell: Cell) -> list[Stage]:
        if cell.reference["documents"] == 0:
            return []
        from_file = cell.corpus["source"] == "file"
        if cell.protocol == "paper" and not (from_file and self._outside(cell).reference):
            unedited = (
                self.scored(dataclasses.replace(cell, epsilon=epsilon, edit_rate=0.0))
                for epsilon in sorted(self.epsilons[self._but_for_epsilon(cell)])
            )
            return [self._add("pool", {}, {"corpora": list(dict.fromkeys(unedited))})]
        if from_file:
            return (
                [self._add("pool", {}, {"corpora": [self.scored(cell, "reference")]})]
                if self._outside(cell).reference
                else []
            )
        return [
            self.scored(
                dataclasses.replace(cell, model=self._named(name, cell), temperature=temperature or cell.temperature),
                "reference",
            )
            for name, temperature in product(as_list(cell.reference["model"]), as_list(cell.reference["temperature"]))
        ]

    def model(self, config: Config) -> Model:
        def describe() -> Model:
            check_model(config)
            if config["name"] == "synthetic":
                source = Synthetic(**without(config, "name"))
                options = (("dominance", source.dominance), ("vocabulary", source.vocabulary))
                return Model("synthetic", options, "synthetic", source.vocabulary)
            folder, name = Path(str(config["name"])).expanduser(), str(config["name"])
            name = str(folder.resolve()) if folder.is_dir() else name
            facts = hub.describe(name, config.get("revision"))
            chosen = ((option, config.get(option, "auto")) for option in ("dtype", "kernels"))
            pinned = (*chosen, ("revision", None if folder.is_dir() else facts.revision))
            return Model(name, pinned, facts.revision, facts.vocabulary, facts.context, facts.parameters)

        return self._once(("model", config), describe)

    def _once(self, name: Any, make: Callable[[], T]) -> T:
        if (text := str(name)) not in self.memos:
            self.memos[text] = make()
        return self.memos[text]

    def _add(
        self,
        kind: str,
        settings: Config,
        parents: dict[str, Any] | None = None,
        keyed_by: Cell | None = None,
        model: Model | None = None,
        tokens: int = 0,
    ) -> Stage:
        key = self._key(keyed_by) if keyed_by else None
        stage = make_stage(kind, settings, parents, watermark_key=key, model=model, tokens=tokens)
        return self.stages.setdefault(stage.key, stage)

    def _key(self, cell: Cell) -> int:
        return cell.public_key if self.secret_key is None else self.secret_key

    def _keyed(self, cell: Cell) -> Config:
        key = cell.public_key if self.secret_key is None else self.fingerprint(self.secret_key)
        return {
            "watermark": self._once(cell.watermark, lambda: Watermark.create(**cell.watermark, key=0).settings),
            "key_id": key,
        }

    def _named(self, name: Any, cell: Cell) -> Config:
        return cell.model if name is None else self.models.get(name, {"name": name})

    def _but_for_epsilon(self, cell: Cell) -> str:
        return str(without(vars(cell), "epsilon", "edit", "edit_rate"))

    def _count(self, cell: Cell, role: str) -> int:
        return int(cell.reference["documents"] or cell.documents) if role == "reference" else cell.documents

    def _outside(self, cell: Cell) -> outside.Outside:
        arguments = cell.corpus, cell.seed, cell.protocol != "paper" and cell.reference["documents"] != 0
        return self._once(arguments, lambda: outside.read(*arguments))

    def _filler(self, cell: Cell) -> list[Stage]:
        if not cell.edit.get("path"):
            if cell.corpus["source"] != "generated":
                raise InputError(
                    f"edit={cell.edit['name']} on an outside corpus needs edit.path, and model= for its tokenizer"
                )
            return self._generated(dataclasses.replace(cell, prompts=SAMPLED), "filler", 0.0)
        arguments = str(cell.edit["path"]), cell.edit["column"], self.model(cell.model), cell.length
        return [self._once(arguments, lambda: self.inputs.filler(*arguments))]

    def _prompts(self, cell: Cell, role: str, model: Model) -> Stage:
        count, length = self._count(cell, role), int(cell.prompts["length"])
        if cell.prompts["source"] == "sampled" or model.name == "synthetic":
            check_context(model.context, length, cell.length)
            avoid = {"avoid": [self._prompts(cell, "corpus", model)] if role != "corpus" else []}
            settings = {"count": count, "length": length, "seed": cell.seed, "role": role}
            return self._add("prompts", settings, avoid, model=model, tokens=count * length)
        held_out = (
            self._count(cell, "reference") if cell.protocol != "paper" and cell.reference["documents"] != 0 else 0
        )
        arguments = (
            cell.prompts,
            model,
            cell.seed,
            cell.documents * (role == "reference"),
            count,
            cell.documents + held_out,
        )
        stage = self._once(arguments, lambda: self.inputs.prompts(*arguments))
        assert stage.data is not None
        offsets = stage.data.arrays["offsets"]
        check_context(model.context, int((offsets[1:] - offsets[:-1]).max()), cell.length)
        return stage

    def _generated(self, cell: Cell, role: str, epsilon: float) -> list[Stage]:
        model = self.model(cell.model)
        prompts = self._prompts(cell, role, model)
        sampling = {"temperature": cell.temperature, "top_k": cell.top_k, "top_p": cell.top_p}
        settings = {"sampling": sampling, "epsilon": epsilon, "length": cell.length, "seed": cell.seed, "role": role}
        settings |= self._keyed(cell) if epsilon else {"watermark": None}  # plain text serves every scheme and key

        def shards() -> list[Stage]:
            return [
                self._add(
                    "generate", settings | shard, {"prompts": [prompts]}, cell, model, shard["count"] * cell.length
                )
                for shard in _shards(self._count(cell, role), model)
            ]

        return self._once((settings, model, prompts.key), shards)


def _shards(documents: int, model: Model) -> list[Config]:
    size = SYNTHETIC_SHARD_DOCUMENTS if model.name == "synthetic" else SHARD_DOCUMENTS
    return [{"first": first, "count": min(size, documents - first)} for first in range(0, documents, size)]
