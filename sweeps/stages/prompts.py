"""The prompts stage, in which the model samples them, and prompts from a user's file, the hub or for chat."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from sweeps.config.cell import Cell, Role
from sweeps.config.models import PretrainedModel
from sweeps.config.prompts import ChatPrompts, FilePrompts, HubPrompts, SampledPrompts
from sweeps.stages.base import Given, Result, Stage
from sweeps.stages.inputs import plan_input
from sweeps.stages.planner import Planner
from sweeps.stages.text_code import text_code
from wmprop import seeds
from wmprop.checks import InputError
from wmprop.documents.chats import read_chats
from wmprop.documents.files import read_texts
from wmprop.generation.chat import Chat, ChatTemplate, as_chat
from wmprop.generation.instructions import instructions
from wmprop.generation.prompts import sample_prompts
from wmprop.generation.source import check_context

T = TypeVar("T")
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
    if isinstance(settings, ChatPrompts):
        template, chats = _template(planner, cell), _chats(planner, cell, settings, role)
        return _plan_given(planner, cell, template.prompts(chats), Result.of_strings([chat[-1][1] for chat in chats]))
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
    return _plan_given(planner, cell, prompts[first : first + count])


def ends_of(planner: Planner, cell: Cell) -> tuple[int, ...] | None:
    """As `Request.ends`."""
    return _template(planner, cell).ends if isinstance(cell.prompts, ChatPrompts) else None


def _plan_given(planner: Planner, cell: Cell, prompts: Sequence[Any], shown: Result | None = None) -> Stage:
    check_context(planner.model(cell.model).context, max(map(len, prompts)), cell.length)
    return plan_input(planner, Result(Result.of_text(prompts).arrays | (shown.arrays if shown else {})))


def _template(planner: Planner, cell: Cell) -> ChatTemplate:
    model = planner.model(cell.model)
    if not isinstance(model, PretrainedModel):
        raise InputError("prompts=chat needs a model with a chat template, such as model=smollm2-135m-instruct")
    return planner.once((model, "template"), partial(ChatTemplate.load, model.name, model.revision))


def _chats(planner: Planner, cell: Cell, settings: ChatPrompts, role: Role) -> list[Chat]:
    """The corpus, its reference and its filler take theirs one after another, in an order that the seed decides."""
    needed = cell.documents + cell.held_out_documents
    chats = planner.once((settings, cell.seed), partial(_shuffled, planner, settings, cell.seed))
    if len(chats) < needed:
        raise _too_few(settings.origin, len(chats), needed)
    # A filler wraps round where they run out, but never so that a document is spliced with its own twin.
    first = {"corpus": 0, "reference": cell.documents, "filler": needed % len(chats) or 1}[role]
    return [chats[(first + index) % len(chats)] for index in range(cell.documents_in(role))]


def _shuffled(planner: Planner, settings: ChatPrompts, seed: int) -> list[Chat]:
    if (path := settings.path) is None:
        return [as_chat(one) for one in instructions(settings.task, seed)]
    read = partial(read_chats, Path(path).expanduser(), settings.column)
    distinct = planner.once(settings, lambda: list(dict.fromkeys(_all_of(read(), path))))
    return [distinct[index] for index in _order(len(distinct), seed)]


def _order(count: int, seed: int) -> np.ndarray:
    return np.random.default_rng(seeds.derive(seed, "prompt order")).permutation(count)


def _too_few(origin: str, found: int, needed: int) -> InputError:
    return InputError(
        f"too few prompts: {origin} has {found:,} distinct ones, and the corpus and its held-out "
        f"reference need {needed:,}; lower documents or reference.documents"
    )


def _all_of(prompts: Iterator[T], origin: str) -> list[T]:
    found = list(islice(prompts, MAX_TEXTS + 1))
    if len(found) > MAX_TEXTS:
        raise InputError(f"{origin} holds more than {MAX_TEXTS:,} prompts; take a sample of it")
    return found


def _distinct(planner: Planner, cell: Cell, settings: FilePrompts | HubPrompts, needed: int) -> list[tuple[int, ...]]:
    """In an order that the seed decides."""
    model, most = planner.model(cell.model), 2 * needed if isinstance(settings, HubPrompts) else None
    texts = planner.once((settings, most), partial(_endings, settings, most))
    tokenizer = planner.once((model, "tokenizer"), model.tokenizer)
    distinct: dict[tuple[int, ...], None] = {}
    for index in _order(len(texts), cell.seed):
        encoding = tokenizer.encode(texts[index], add_special_tokens=False)
        encoding.truncate(settings.length, direction="left")
        if encoding.ids:
            distinct[tuple(tokenizer.post_process(encoding).ids)] = None
        if len(distinct) == needed:
            return list(distinct)
    raise _too_few(settings.origin, len(distinct), needed)


def _endings(settings: FilePrompts | HubPrompts, most: int | None) -> list[str]:
    if isinstance(settings, HubPrompts):
        texts: Iterator[str] = islice(_stream(settings), most)
    else:
        texts = read_texts(Path(settings.path).expanduser(), settings.column)
    return _all_of((text.strip()[-CHARACTERS_PER_TOKEN * settings.length :] for text in texts), settings.origin)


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
