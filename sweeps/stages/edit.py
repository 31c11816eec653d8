"""The edit stage: a text after an edit, with the truth that is left."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from sweeps.config.cell import Cell, GeneratedCorpus
from sweeps.config.models import Model
from sweeps.config.prompts import SampledPrompts
from sweeps.config.values import Plugin
from sweeps.stages.base import Given, Result, Stage, Text
from sweeps.stages.generate import plan_generation
from sweeps.stages.inputs import plan_input
from sweeps.stages.planner import Planner
from wmprop import ragged, seeds
from wmprop.checks import InputError
from wmprop.documents.files import read_texts
from wmprop.edits.alignment import intact
from wmprop.edits.base import Edit

MAX_FILLER_TOKENS = 5_000_000


@dataclass(frozen=True, eq=False, kw_only=True)
class ApplyEdit(Stage):
    kind = "edit"
    continues = ("text",)

    text: tuple[Stage, ...]
    filler: tuple[Stage, ...]
    """Unwatermarked text, for an edit that pastes some."""
    edit: Plugin[Edit]
    rate: float
    seed: int
    vocabulary: int
    context_width: int

    @property
    def job(self) -> str:
        return f"edit {self.edit.name}"

    def run(self, given: Given) -> Result:
        originals, fillers = given.documents(self.text), given.documents(self.filler)
        stream, starts = np.concatenate(fillers or [np.empty(0)]), ragged.offsets_of(fillers)
        edited, origins = [], []
        for index, tokens in enumerate(originals):
            rng, filler = np.random.default_rng(seeds.derive(self.seed, "edit", index)), None
            if fillers:
                start = starts[(seeds.derive(self.seed, "filler") + index) % len(fillers)]
                filler = stream[(start + np.arange(len(tokens))) % len(stream)]
            new_tokens, new_origins = self.edit.object.apply(tokens.copy(), self.rate, rng, self.vocabulary, filler)
            edited.append(new_tokens)
            origins.append(new_origins)
        if given.truth(self.text) is None:
            return Result.of_text(edited)
        documents = zip(originals, given.documents(self.text, "watermarked"), edited, strict=True)
        return Result.of_text(edited, [intact(*document, self.context_width) for document in documents])


def plan_edit(planner: Planner, cell: Cell, text: Text) -> Text:
    if not cell.edit_rate:
        return text
    if text.vocabulary is None:
        raise InputError("this corpus has pivots and no tokens, so it takes edit=none")
    stage = ApplyEdit(
        code=planner.code(ApplyEdit, cell.edit.object),
        text=text.parts,
        filler=_plan_filler(planner, cell) if cell.edit.object.needs_filler else (),
        edit=cell.edit,
        rate=cell.edit_rate,
        seed=cell.seed,
        vocabulary=text.vocabulary,
        context_width=cell.keyed.watermark.context_width,
    )
    return Text((planner.add(stage),), text.vocabulary)


def _plan_filler(planner: Planner, cell: Cell) -> tuple[Stage, ...]:
    if cell.filler.path:
        arguments = cell.filler.path, cell.filler.column, planner.model(cell.model), cell.length
        return (planner.once(arguments, partial(_read_filler, planner, *arguments)),)
    if not isinstance(cell.corpus, GeneratedCorpus):
        raise InputError(f"edit={cell.edit.name} on an outside corpus needs edit.path, and model= for its tokenizer")
    return plan_generation(planner, cell.but(prompts=SampledPrompts()), "filler", 0.0).parts


def _read_filler(planner: Planner, path: str, column: str, model: Model, length: int) -> Stage:
    tokenizer = planner.once((model, "tokenizer"), model.tokenizer)
    documents, total = [], 0
    for text in read_texts(Path(path).expanduser(), column):
        documents.append(tokenizer.encode(text, add_special_tokens=False).ids)
        if (total := total + len(documents[-1])) >= max(MAX_FILLER_TOKENS, length):
            break
    if total < length:
        raise InputError(f"{path} holds {total:,} tokens, and splicing needs at least {length:,}")
    return plan_input(planner, Result.of_text(documents))
