"""A corpus from a user's .npz file, in place of generation, and the mark stage, which gives such a corpus a truth."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sweeps.config.cell import Cell, FileCorpus
from sweeps.config.values import Keyed
from sweeps.stages import corpus_file
from sweeps.stages.base import Given, Result, Stage, Text
from sweeps.stages.corpus_file import CorpusFile, Documents
from sweeps.stages.inputs import plan_input
from sweeps.stages.planner import Planner
from sweeps.stages.tokenizer import tokenizer_input
from wmprop import seeds
from wmprop.checks import InputError
from wmprop.watermark.pivots import Pivots


@dataclass(frozen=True, eq=False, kw_only=True)
class Mark(Stage):
    """The truth of a text that is wholly watermarked: every token but those whose context is short or repeated."""

    kind = "mark"

    text: Stage
    keyed: Keyed

    def run(self, given: Given) -> Result:
        documents = given.documents([self.text])
        marked = Result.of_text(documents, self.keyed.watermark.score(documents).scored)
        return Result(given[self.text].arrays | marked.arrays)


@dataclass(frozen=True)
class Outside:
    corpus: Text
    references: list[Text]
    unwatermarked: Text | None


def plan_file(planner: Planner, cell: Cell, settings: FileCorpus) -> Outside:
    """A file with a truth and no reference gives half of its documents for one."""
    file = planner.once(settings, partial(corpus_file.read, settings))
    if file.corpus.strings and cell.edit_rate and not cell.edit.object.of_text:
        raise InputError(
            f"{settings.path} is scored from its text, so it takes edits of text and not edit={cell.edit.name}"
        )
    known = file.corpus.truth is not None or file.corpus.all_watermarked
    held_out = not file.references and bool(cell.held_out_documents) and len(file.corpus.values) > 1 and known

    def plan() -> Outside:
        corpus, references = file.corpus, file.references
        if held_out:
            order = np.random.default_rng(seeds.derive(cell.seed, "hold out")).permutation(len(corpus.values))
            corpus, *references = map(corpus.pick, np.array_split(order, 2))
        tokenizer = file.tokenizer and planner.once(
            (settings, "tokenizer"), lambda: tokenizer_input(planner, file.tokenizer)
        )
        text = partial(_plan_documents, planner, cell.keyed, file, tokenizer)
        return Outside(
            text(corpus), list(map(text, references)), text(file.unwatermarked) if file.unwatermarked else None
        )

    return planner.once((settings, cell.keyed, cell.seed if held_out else None), plan)


def _plan_documents(
    planner: Planner, keyed: Keyed, file: CorpusFile, tokenizer: Stage | None, documents: Documents
) -> Text:
    passage = {"passage": np.concatenate(documents.passage)} if documents.passage else {}
    if documents.are_pivots:
        pivots = replace(
            Pivots.of(documents.values), settings=keyed.watermark.settings, levels=keyed.watermark.scheme.levels
        )
        truth = pivots.scored if documents.all_watermarked else documents.truth
        arrays = {"offsets": pivots.offsets} | ({"watermarked": np.concatenate(truth)} if truth else {}) | passage
        text = Text((plan_input(planner, Result(arrays)),), pivots=plan_input(planner, Result(*pivots.to_arrays())))
    else:
        part = plan_input(planner, Result(Result.of_text(documents.values, documents.truth).arrays | passage))
        if documents.all_watermarked:
            part = planner.add(Mark(code=planner.code(Mark, keyed.watermark.scheme), text=part, keyed=keyed))
        written = (plan_input(planner, Result.of_strings(documents.strings)),) if documents.strings else ()
        text = Text((part,), file.vocabulary, written=written, tokenizer=tokenizer)
    if documents.positive:  # each stands for its original, as a document of one position
        arrays = {"watermarked": np.array(documents.positive), "offsets": np.arange(len(documents.positive) + 1)}
        text = replace(text, originals=(plan_input(planner, Result(arrays)),))
    return replace(text, is_passage=True if passage or documents.all_watermarked else None)
