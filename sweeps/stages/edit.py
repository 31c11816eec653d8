"""The edit stage: a text after an edit of its tokens, with the truth that is left."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain, count
from pathlib import Path

import numpy as np

from sweeps.config.cell import Cell, GeneratedCorpus
from sweeps.config.models import Model
from sweeps.config.prompts import ChatPrompts, SampledPrompts
from sweeps.config.values import Plugin
from sweeps.stages.base import Given, Result, Stage, Text
from sweeps.stages.generate import plan_generation
from sweeps.stages.inputs import plan_input
from sweeps.stages.planner import Planner
from sweeps.stages.rewrite import plan_rewrite
from sweeps.stages.tokenizer import load_tokenizer, require_tokenizer
from wmprop import ragged, seeds
from wmprop.checks import InputError
from wmprop.documents.files import read_texts
from wmprop.edits.alignment import in_passage, intact
from wmprop.edits.base import FOREIGN, Edit, rng_of
from wmprop.edits.splice import Splice
from wmprop.edits.text import prose

MAX_FILLER_TOKENS = 5_000_000


@dataclass(frozen=True, eq=False, kw_only=True)
class ApplyEdit(Stage):
    kind = "edit"
    continues = ("text",)

    text: tuple[Stage, ...]
    filler: tuple[Stage, ...]
    """Unwatermarked text, for an edit that pastes some."""
    tokenizer: Stage | None
    """For a splice of whole sentences."""
    edit: Plugin[Edit]
    rate: float
    seed: int
    vocabulary: int
    context_width: int

    @property
    def job(self) -> str:
        return f"edit {self.edit.name}"

    def run(self, given: Given) -> Result:
        originals = given.documents(self.text)
        edited, origins = zip(
            *(self._by_sentences if self.tokenizer else self._by_tokens)(given, originals), strict=True
        )
        if given.truth(self.text) is None:
            return Result.of_text(edited)
        documents = zip(originals, given.documents(self.text, "watermarked"), edited, strict=True)
        result = Result.of_text(edited, [intact(*document, self.context_width) for document in documents])
        return Result(
            result.arrays | {"passage": np.concatenate([*map(self._passage, given.passages(self.text), origins)])}
        )

    def _by_tokens(self, given: Given, originals: list[np.ndarray]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        fillers = given.documents(self.filler)
        stream, starts = np.concatenate(fillers or [np.empty(0)]), ragged.offsets_of(fillers)
        if fillers and not len(stream):
            raise InputError("the model wrote no text to paste; give some in edit.path")
        for index, tokens in enumerate(originals):
            filler = None
            if fillers:
                filler = stream[(starts[self._filler_of(index, len(fillers))] + np.arange(len(tokens))) % len(stream)]
            yield self.edit.object.apply(tokens.copy(), self.rate, rng_of(self.seed, index), self.vocabulary, filler)

    def _by_sentences(self, given: Given, originals: list[np.ndarray]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        assert self.tokenizer is not None and isinstance(self.edit.object, Splice)
        tokenizer, fillers = load_tokenizer(given, self.tokenizer), given.documents(self.filler)

        @cache
        def sentences_of(filler: int) -> list[str]:
            text = tokenizer.decode(fillers[filler % len(fillers)].tolist())
            return [span.of(text) for span in prose.sentences(text) if prose.is_whole(span.of(text))]

        if not any(map(sentences_of, range(len(fillers)))):
            raise InputError("the text to paste has no whole sentence; raise length, or give other text in edit.path")
        for index, tokens in enumerate(originals):
            filler = chain.from_iterable(map(sentences_of, count(self._filler_of(index, len(fillers)))))
            yield self.edit.object.apply_to_sentences(tokens, self.rate, rng_of(self.seed, index), tokenizer, filler)

    def _filler_of(self, document: int, fillers: int) -> int:
        return (seeds.derive(self.seed, "filler") + document) % fillers

    def _passage(self, passage: np.ndarray, origins: np.ndarray) -> np.ndarray:
        """Pasted text is no part of it, however short."""
        return passage[origins] & (origins != FOREIGN) if self.filler else in_passage(passage, origins)


def plan_edit(planner: Planner, cell: Cell, text: Text) -> Text:
    edit = cell.edit.object
    if not (edit.of_text or edit.of_tokens):
        raise InputError(f"{cell.edit.name} must define rewrite(text, rate, rng), or origins(length, count, rng)")
    if not cell.edit_rate:
        return text
    if text.vocabulary is None:
        raise InputError("this corpus has pivots and no tokens, so it takes edit=none")
    if edit.of_text:
        return plan_rewrite(planner, cell, text)
    by_sentences = isinstance(edit, Splice) and edit.sentences
    stage = ApplyEdit(
        code=planner.code(ApplyEdit, edit),
        text=text.parts,
        filler=_plan_filler(planner, cell) if edit.needs_filler else (),
        tokenizer=(text.tokenizer or require_tokenizer(planner, cell.model)) if by_sentences else None,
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
    # A chat model writes sense only in answer to an instruction.
    prompts = cell.prompts if isinstance(cell.prompts, ChatPrompts) else SampledPrompts()
    return plan_generation(planner, cell.but(prompts=prompts), "filler", 0.0).parts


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
