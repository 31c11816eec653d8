"""The stages of an edit of text, for each shard: `propose`, if the edit has a model, and `edit`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, Self

import numpy as np

from sweeps.config.cell import Cell
from sweeps.config.models import PretrainedModel
from sweeps.config.values import Plugin
from sweeps.stages.base import Code, Given, Result, Stage, Text
from sweeps.stages.decode import as_strings
from sweeps.stages.planner import Planner
from sweeps.stages.text_code import KERNELS
from wmprop import ragged
from wmprop.edits.base import Edit
from wmprop.edits.text.api import rewrite_all
from wmprop.edits.text.by_model import ModelEdit
from wmprop.edits.text.prose import Change, Span

SHARD_DOCUMENTS = 16
"""They hold enough sentences to fill a model's batches. No batch spans shards, so results do not depend on workers."""


@dataclass(frozen=True, kw_only=True)
class EditModel(PretrainedModel):
    """What it loads is its edit's own business, and no Source."""

    edit: type[ModelEdit]

    @classmethod
    def of(cls, edit: ModelEdit) -> Self:
        found = cls.find(edit.model, edit.revision, "auto", "auto", edit=type(edit))
        edit.check(found.name, found.revision)
        return found

    def _load(self, device: str | None, memory_share: float) -> Any:
        return self.edit.load(self.name, self.revision, device, memory_share)


@dataclass(frozen=True, eq=False, kw_only=True)
class ShardStage(Stage):
    text: Stage
    first: int

    def strings(self, given: Given) -> list[str]:
        arrays = given[self.text].arrays
        offsets = arrays["text_offsets"][self.first : self.first + SHARD_DOCUMENTS + 1]
        return [one.tobytes().decode() for one in ragged.split(arrays["text"], offsets)]


@dataclass(frozen=True, eq=False, kw_only=True)
class Propose(ShardStage):
    """Gives each change's replacement as a string and its place in `spans`; `offsets` divide them by document."""

    kind = "propose"

    edit: Plugin[ModelEdit]

    @property
    def job(self) -> str:
        return f"propose {self.edit.name}"

    @property
    def tokens_read(self) -> int:
        return SHARD_DOCUMENTS * 1500  # roughly, for the progress bar: a document costs as much as writing so many

    def run(self, given: Given) -> Result:
        proposals = self.edit.object.propose(given.source, self.strings(given))
        changes = [change for document in proposals for change in document]
        spans = np.array([change.span for change in changes], np.int64).reshape(-1, 2)
        replacements = Result.of_strings(change.replacement for change in changes)
        return Result(replacements.arrays | {"spans": spans, "offsets": ragged.offsets_of(proposals)})

    def proposals(self, given: Given) -> list[list[Change]]:
        arrays = given[self].arrays
        pairs = zip(arrays["spans"].tolist(), given.strings([self]), strict=True)
        changes = [Change(Span(*span), replacement) for span, replacement in pairs]
        return [changes[start:end] for start, end in pairwise(arrays["offsets"])]


@dataclass(frozen=True, eq=False, kw_only=True)
class Rewrite(ShardStage):
    kind = "edit"
    continues = ("text", "proposed")

    proposed: Propose | None
    edit: Plugin[Edit]
    rate: float
    seed: int
    document: int
    """The shard's first, in the whole corpus."""

    @property
    def job(self) -> str:
        return f"edit {self.edit.name}"

    def run(self, given: Given) -> Result:
        texts, proposals = self.strings(given), self.proposed.proposals(given) if self.proposed else []
        return Result.of_strings(rewrite_all(self.edit.object, texts, self.rate, self.seed, proposals, self.document))


def plan_rewrite(planner: Planner, cell: Cell, text: Text) -> Text:
    text, edit, propose = as_strings(planner, cell, text), cell.edit, None
    if isinstance(edit.object, ModelEdit):
        edit, propose = planner.once(edit, partial(_prepare, planner, edit.object))
    code = planner.code(Rewrite, edit.object)
    stages = (
        Rewrite(
            code=code,
            text=part,
            first=first,
            proposed=planner.add(propose(text=part, first=first)) if propose else None,
            edit=edit,
            rate=cell.edit_rate,
            seed=cell.seed,
            document=document,
        )
        for part, first, document in _shards(planner, text)
    )
    return replace(text, written=tuple(map(planner.add, stages)))


def _prepare(planner: Planner, edit: ModelEdit) -> tuple[Plugin[Any], partial[Propose]]:
    """The edit with its model's content in place of the name, which may be a path; and its stage, but for the shard."""
    model = EditModel.of(edit)
    plugin = Plugin("edit", replace(edit, model=model.content, revision=None))
    fingerprint = planner.index.fingerprint(Propose, EditModel, plugin.object, *KERNELS, methods=("run", "load"))
    return plugin, partial(Propose, code=Code(fingerprint, (fingerprint,)), model=model, edit=plugin)


def _shards(planner: Planner, text: Text) -> Iterator[tuple[Stage, int, int]]:
    """Of each: the stage with its strings, and its first document there and in the corpus."""
    before = 0
    for part, strings in zip(text.parts, text.written, strict=True):
        count = _documents_in(planner, part)
        yield from ((strings, first, before + first) for first in range(0, count, SHARD_DOCUMENTS))
        before += count


def _documents_in(planner: Planner, part: Stage) -> int:
    """It is generated, read from a file, or marks what was read."""
    if part.key in planner.inputs:
        return len(planner.inputs[part.key].arrays["offsets"]) - 1
    return part.rows or _documents_in(planner, part.parents[0])
