"""The prompts stage, in which the model samples them, and prompts from a user's file or the hub."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from sweeps.config.cell import Cell, Role
from sweeps.config.prompts import FilePrompts, HubPrompts, SampledPrompts
from sweeps.stages.base import Given, Result, Stage
from sweeps.stages.inputs import plan_input
from sweeps.stages.planner import Planner
from sweeps.stages.text_code import text_code
from wmprop import seeds
from wmprop.checks import InputError
from wmprop.documents.files import read_texts
from wmprop.generation.prompts import sample_prompts
from wmprop.generation.source import check_context

MAX_TEXTS = 1_000_000
CHARACTERS_PER_TOKEN = 64  # far more than any tokenizer averages


@dataclass(frozen=True, eq=False, kw_only=True)
class SamplePrompts(Stage):
    kind = "prompts"
    urgent = True  # it unlocks whole batches

    count: int
    length: int
    seed: int
    role: Role
    avoid: tuple[Stage, ...]

    @property
    def tokens_written(self) -> int:
        return self.count * self.length

    def run(self, given: Given) -> Result:
        assert given.source is not None
        taken = given.documents(self.avoid)
        return Result.of_text(sample_prompts(given.source, self.count, self.length, self.seed, self.role, taken))


def plan_prompts(planner: Planner, cell: Cell, role: Role) -> Stage:
    """A reference's prompts are never the corpus's."""
    model, settings, count = planner.model(cell.model), cell.prompts, cell.documents_in(role)
    if isinstance(settings, SampledPrompts) or not cell.model.reads_text:
        check_context(model.context, settings.length, cell.length)
        avoid = () if role == "corpus" else (plan_prompts(planner, cell, "corpus"),)
        code = text_code(planner.index)
        return planner.add(
            SamplePrompts(
                code=code, model=model, count=count, length=settings.length, seed=cell.seed, role=role, avoid=avoid
            )
        )
    needed, first = cell.documents + cell.held_out_documents, cell.documents if role == "reference" else 0
    prompts = planner.once((settings, model, cell.seed, needed), partial(_distinct, planner, cell, settings, needed))
    chosen = prompts[first : first + count]
    check_context(model.context, max(map(len, chosen)), cell.length)
    return plan_input(planner, Result.of_text(chosen))


def _distinct(planner: Planner, cell: Cell, settings: FilePrompts | HubPrompts, needed: int) -> list[tuple[int, ...]]:
    """In an order that the seed decides."""
    model, most = planner.model(cell.model), 2 * needed if isinstance(settings, HubPrompts) else None
    texts = planner.once((settings, most), partial(_endings, settings, most))
    tokenizer = planner.once((model, "tokenizer"), model.tokenizer)
    distinct: dict[tuple[int, ...], None] = {}
    for index in np.random.default_rng(seeds.derive(cell.seed, "prompt order")).permutation(len(texts)):
        encoding = tokenizer.encode(texts[index], add_special_tokens=False)
        encoding.truncate(settings.length, direction="left")
        if encoding.ids:
            distinct[tuple(tokenizer.post_process(encoding).ids)] = None
        if len(distinct) == needed:
            return list(distinct)
    raise InputError(
        f"too few prompts: {settings.origin} has {len(distinct):,} distinct ones, and the corpus and its held-out "
        f"reference need {needed:,}; lower documents or reference.documents"
    )


def _endings(settings: FilePrompts | HubPrompts, most: int | None) -> list[str]:
    if isinstance(settings, HubPrompts):
        texts: Iterator[str] = islice(_stream(settings), most)
    else:
        texts = read_texts(Path(settings.path).expanduser(), settings.column)
    endings = [text.strip()[-CHARACTERS_PER_TOKEN * settings.length :] for text in islice(texts, MAX_TEXTS + 1)]
    if len(endings) > MAX_TEXTS:
        raise InputError(f"{settings.origin} holds more than {MAX_TEXTS:,} prompts; take a sample of it")
    return endings


def _stream(settings: HubPrompts) -> Iterator[str]:
    try:
        import datasets
    except ImportError:
        raise InputError("prompts from the hub need the optional extra: pip install datasets") from None
    try:
        for row in datasets.load_dataset(settings.dataset, settings.subset, split=settings.split, streaming=True):
            if settings.column not in row:
                raise LookupError(f"it has no column {settings.column!r}, only {list(row)}")
            yield row[settings.column] or ""
    except (OSError, ValueError, LookupError, RuntimeError) as error:
        raise InputError(f"cannot stream the data set {settings.dataset}: {error}") from None
