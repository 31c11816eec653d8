"""Turns each point of a grid into a cell, or refuses it with the cause."""

import re
from collections.abc import Callable, Iterator
from typing import Any, Literal, TypeVar

from sweeps.config import own_code
from sweeps.config.cell import (
    DEFAULT_PUBLIC_KEY,
    MAX_CELL_TOKENS,
    PROTOCOLS,
    BinaryCorpus,
    Cell,
    CellSettings,
    Filler,
    GeneratedCorpus,
)
from sweeps.config.grid import Grid, Point
from sweeps.config.own_code import TARGET
from sweeps.config.schema import Config, as_list, flatten, without
from sweeps.config.values import Keyed, Plugin
from sweeps.digests import secret_digest
from wmprop.checks import InputError, integer
from wmprop.edits.base import Edit
from wmprop.edits.none import NoEdit
from wmprop.estimation.estimators.base import Estimator
from wmprop.generation.replaying import can_replay
from wmprop.generation.requests import Sampling
from wmprop.watermark.schemes.base import Scheme
from wmprop.watermark.scoring import Watermark

T = TypeVar("T")


def cells_of(grid: Grid, secret_key: int | None) -> Iterator[Cell]:
    """Points that differ in nothing that matters give one cell."""
    if grid.needs_secret and secret_key is None:
        raise InputError("this sweep ran with a secret key; give it in WMPROP_KEY or key_file")
    validator, seen = _Validator(grid, secret_key), set()
    for cell in map(validator.cell, grid.points):
        if (name := str(cell.params)) not in seen:
            seen.add(name)
            yield cell


class _Validator:
    def __init__(self, grid: Grid, secret_key: int | None) -> None:
        self.grid, self.secret_key = grid, secret_key
        self.notes = [key for key in grid.added if key not in CellSettings.model_fields]
        self._made: dict[str, Any] = {}

    def cell(self, point: Point) -> Cell:
        for key, value in flatten(point.config):
            if value == "???":
                raise InputError(f"{key} needs a value")
        settings = CellSettings.read(self._with_models(without(point.config, *self.notes)))
        edit, filler = self._once(self._edit, settings.edit, point.labels.get("edit"))
        rate = 0.0 if isinstance(edit.object, NoEdit) else settings.edit_rate
        cell = Cell(
            params=self._params(point, settings.model_copy(update={"edit_rate": rate})),
            corpus=settings.corpus,
            model=settings.model,
            prompts=settings.prompts,
            sampling=Sampling(settings.temperature, settings.top_k, settings.top_p),
            keyed=self._once(
                self._keyed,
                settings.method,
                point.labels.get("method"),
                settings.keying,
                settings.context_width,
                settings.public_key,
            ),
            epsilon=settings.epsilon,
            mixing=settings.mixing,
            documents=settings.documents,
            length=integer("length", settings.length, settings.context_width + 1),
            seed=settings.seed,
            edit=edit,
            edit_rate=rate,
            filler=filler,
            protocol=PROTOCOLS[settings.protocol],
            reference=settings.reference,
            estimators={
                name: self._once(self._estimator, name, config or {}) for name, config in settings.estimator.items()
            },
            per_document=settings.per_document,
            scoring=_scoring(settings, edit.object, rate),
            negatives=settings.negatives,
            judge=settings.judge,
        )
        _check_together(cell)
        return cell

    def _once(self, make: Callable[..., T], *arguments: Any) -> T:
        """Cells share their objects, which lets the plan and a model's batches tell that they are equal."""
        if (name := repr([make.__name__, arguments])) not in self._made:
            self._made[name] = make(*arguments)
        return self._made[name]

    def _with_models(self, config: Config) -> Config:
        """`reference.model` and `judge` name a model config, a model of the hub or a folder."""

        def model(one: Any) -> Any:
            return self.grid.models.get(one, {"name": one}) if isinstance(one, str) else one

        config = config | {"judge": model(config.get("judge"))}
        if not isinstance(reference := config.get("reference"), dict):
            return config
        return config | {"reference": reference | {"model": [model(one) for one in as_list(reference.get("model"))]}}

    def _make(self, kind: str, name: Any, config: Config) -> Any:
        if name is None:
            raise InputError(f"{kind} needs the `name` of a built-in, or a `{TARGET}`")
        return own_code.make(kind, str(name), config, self.grid.command.objects.get(kind, {}))

    def _keyed(self, config: Config, label: str | None, keying: str, width: int, public_key: int | None) -> Keyed:
        if self.secret_key is not None and public_key is not None:
            raise InputError(
                "a secret key (WMPROP_KEY or key_file) takes the place of public_key; give only one of them"
            )
        key = next(key for key in (self.secret_key, public_key, DEFAULT_PUBLIC_KEY) if key is not None)
        config = own_code.unwrap(config)
        options = without(config, "name")
        if TARGET in config or "name" not in config:
            method, options = self._make("method", (label or "method") if TARGET in config else None, options), {}
        else:
            method = str(config["name"])
        watermark = Watermark.create(method, key=key, context_width=width, keying=keying, **options)
        return Keyed(watermark, key if self.secret_key is None else secret_digest(key))

    def _edit(self, config: Config, label: str | None) -> tuple[Plugin[Edit], Filler]:
        config = own_code.unwrap(config)
        if TARGET in config:
            return Plugin("edit", self._make("edit", label or "edit", without(config, "name"))), Filler()
        edit = self._make("edit", config.get("name"), without(config, "name", *Filler.model_fields))
        filler = {key: value for key, value in config.items() if key in Filler.model_fields}
        if filler and not edit.needs_filler:
            raise InputError(f"edit={config['name']} pastes no text, so it takes no edit.{next(iter(filler))}")
        return Plugin("edit", edit), Filler.read(filler, "edit")

    def _estimator(self, name: str, config: Config) -> Plugin[Estimator]:
        if not re.fullmatch(r"\w[\w -]*(\.[\w -]+)*", name):
            raise InputError(
                f"an estimator's name is part of its metrics' names, so {name!r} must be letters and digits"
            )
        return Plugin("estimator", self._make("estimator", name, config))

    def _params(self, point: Point, settings: CellSettings) -> dict[str, str]:
        ignored = [*settings.corpus.ignores, *([] if settings.model.reads_text else ["prompts"])]
        if not isinstance(settings.corpus, GeneratedCorpus) and settings.mixing == "sampled":
            ignored.append("epsilon")
        shown = settings.model_dump() | {key: point.config.get(key) for key in ("reference", "judge")}
        if self.secret_key is None and settings.public_key is None:
            shown["public_key"] = DEFAULT_PUBLIC_KEY
        params = {}
        for key, value in without(shown, *ignored).items():
            if isinstance(value, dict) and key != "reference":
                label = point.labels.get(key) or str(value.get("name") or value.get("source") or key)
                params[key] = ",".join(value) if key == "estimator" else label
                value = without(value, *(() if key == "model" and value["name"] != label else ("name", "source")))
            params |= {name: str(one) for name, one in flatten({key: value}) if one is not None}
        for key in self.notes:
            if key in point.labels:
                params[key] = point.labels[key]
            params |= {name: str(one) for name, one in flatten({key: point.config.get(key)}) if one is not None}
        return params


def _scoring(settings: CellSettings, edit: Edit, rate: float) -> Literal["tokens", "text"]:
    if settings.scoring == "tokens" and edit.of_text and rate:
        raise InputError("an edit of text leaves no tokens to score, so it takes scoring=text or auto")
    if settings.scoring != "auto":
        return settings.scoring
    generated = isinstance(settings.corpus, GeneratedCorpus) and settings.model.reads_text
    return "text" if edit.of_text or (generated and settings.prompts.source == "chat") else "tokens"


def _check_together(cell: Cell) -> None:
    """What no single setting shows."""
    watermark, generated = cell.keyed.watermark, isinstance(cell.corpus, GeneratedCorpus)
    # A prompt from a file is no longer than its text, but one that the model samples has its whole length.
    is_sampled = generated and (cell.prompts.source == "sampled" or not cell.model.reads_text)
    length = cell.length + (getattr(cell.prompts, "length", 0) if is_sampled else 0)
    if max(cell.documents, cell.documents_in("reference")) * length > MAX_CELL_TOKENS:
        raise InputError(
            f"documents × length, with sampled prompts' length, is limited to {MAX_CELL_TOKENS:,} tokens a cell; "
            "sweep over seeds for more"
        )
    if generated and not isinstance(watermark.scheme, Scheme):
        raise InputError(f"keying={watermark.keying} can only score outside text: use it with corpus=file")
    if isinstance(cell.corpus, BinaryCorpus):
        if cell.corpus.mu < cell.corpus.gamma:
            raise InputError(f"corpus.mu must be at least corpus.gamma, {cell.corpus.gamma}, not {cell.corpus.mu}")
        if cell.edit_rate or cell.mixing != "pooled":
            raise InputError("corpus=binary has pivots and no tokens, so it takes edit=none and mixing=pooled")
    if cell.protocol.pools_reference and any([*cell.reference.temperature, *cell.reference.model]):
        raise InputError(
            "this protocol pools its reference from the data, so reference.temperature and .model must be null"
        )
    if not cell.estimators:
        raise InputError("estimator names no estimator")
    replayable = generated and cell.model.reads_text and cell.mixing == "sampled" and can_replay(watermark)
    for name, estimator in cell.estimators.items():
        if estimator.object.needs_replay and not replayable:
            raise InputError(f"{name} needs method=gumbel, mixing=sampled and a corpus that a language model generates")
