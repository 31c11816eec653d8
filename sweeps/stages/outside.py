"""A corpus from a user's .npz file, in place of generation, and the mark stage, which gives such a corpus a truth."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from sweeps.config.cell import MAX_CELL_TOKENS, Cell, FileCorpus, Role
from sweeps.config.values import Keyed
from sweeps.stages.base import Given, Result, Stage, Text
from sweeps.stages.inputs import plan_input
from sweeps.stages.planner import Planner
from wmprop import archive, ragged, seeds
from wmprop.checks import InputError, integer
from wmprop.watermark.pivots import Pivots


@dataclass(frozen=True, eq=False, kw_only=True)
class Mark(Stage):
    """The truth of a text that is wholly watermarked: every token but those whose context is short or repeated."""

    kind = "mark"

    text: Stage
    keyed: Keyed

    def run(self, given: Given) -> Result:
        documents = given.documents([self.text])
        return Result.of_text(documents, self.keyed.watermark.score(documents).scored)


@dataclass(frozen=True)
class _Documents:
    values: list[np.ndarray]
    """Tokens or pivots."""
    truth: list[np.ndarray] | None = None
    all_watermarked: bool = False

    @property
    def are_pivots(self) -> bool:
        return self.values[0].dtype.kind == "f"

    def pick(self, indices: np.ndarray) -> "_Documents":
        truth = self.truth and [self.truth[index] for index in indices]
        return replace(self, values=[self.values[index] for index in indices], truth=truth)


def plan_outside(planner: Planner, cell: Cell, settings: FileCorpus, role: Role) -> Text | None:
    """None for the reference of a file that has none."""
    corpus, reference, vocabulary = planner.once(settings, partial(_read, settings))
    known = corpus.truth is not None or corpus.all_watermarked
    held_out = reference is None and bool(cell.held_out_documents) and len(corpus.values) > 1 and known

    def plan() -> Text | None:
        documents = corpus if role == "corpus" else reference
        if held_out:
            order = np.random.default_rng(seeds.derive(cell.seed, "hold out")).permutation(len(corpus.values))
            documents = corpus.pick(np.array_split(order, 2)[role == "reference"])
        return _plan_documents(planner, documents, cell.keyed, vocabulary) if documents else None

    return planner.once((settings, role, cell.keyed, cell.seed if held_out else None), plan)


def _plan_documents(planner: Planner, documents: _Documents, keyed: Keyed, vocabulary: int | None) -> Text:
    if documents.are_pivots:
        pivots = replace(
            Pivots.of(documents.values), settings=keyed.watermark.settings, levels=keyed.watermark.scheme.levels
        )
        truth = pivots.scored if documents.all_watermarked else documents.truth
        arrays = {"offsets": pivots.offsets} | ({"watermarked": np.concatenate(truth)} if truth else {})
        return Text((plan_input(planner, Result(arrays)),), pivots=plan_input(planner, Result(*pivots.to_arrays())))
    text = plan_input(planner, Result.of_text(documents.values, documents.truth))
    if documents.all_watermarked:
        text = planner.add(Mark(code=planner.code(Mark, keyed.watermark.scheme), text=text, keyed=keyed))
    return Text((text,), vocabulary)


def _read(settings: FileCorpus) -> tuple[_Documents, _Documents | None, int | None]:
    """The corpus, the file's own reference, and the vocabulary."""
    path = Path(settings.path).expanduser()
    try:
        with archive.opened(path, MAX_CELL_TOKENS) as content:
            corpus, reference = _read_corpus(content, settings), None
            if settings.reference or "reference" in content:
                values = _checked(_split(content, settings.reference or "reference", "reference_offsets"))
                reference = _Documents(values, all_watermarked=True)
        if corpus.are_pivots:
            return corpus, reference, None
        size = settings.vocabulary or np.concatenate(corpus.values).max().item() + 1
        return corpus, reference, integer("corpus.vocabulary", size, 1)
    except archive.UNREADABLE as error:
        reason = error if isinstance(error, InputError) else getattr(error, "strerror", "it is not a .npz of numbers")
        raise InputError(f"cannot use the corpus {path}: {reason}") from None


def _read_corpus(content: np.lib.npyio.NpzFile, settings: FileCorpus) -> _Documents:
    name = settings.array or ("pivots" if "pivots" in content and "tokens" not in content else "tokens")
    values = _checked(_split(content, name, "offsets"))
    if settings.watermarked == "all":
        return _Documents(values, all_watermarked=True)
    if not settings.watermarked and "watermarked" not in content:
        return _Documents(values)
    truth = _split(content, settings.watermarked or "watermarked", "offsets")
    if list(map(len, truth)) != list(map(len, values)) or not np.isin(np.concatenate(truth), (0, 1)).all():
        raise InputError("the truth must be true or false for each position of the corpus")
    return _Documents(values, [marks.astype(bool) for marks in truth])


def _checked(documents: list[np.ndarray]) -> list[np.ndarray]:
    if documents[0].dtype.kind == "f":
        return Pivots.of(documents).values
    return ragged.split(*ragged.flatten_tokens(documents))


def _split(content: np.lib.npyio.NpzFile, name: str, divided_by: str) -> list[np.ndarray]:
    if name not in content:
        raise InputError(f"it has no array {name!r}, only {', '.join(content)}")
    array = content[name]
    if array.ndim not in (1, 2) or not array.size:
        raise InputError(f"{name} must be one document or a matrix of them, and not empty")
    if array.ndim == 2 or divided_by not in content:
        return list(np.atleast_2d(array))
    offsets = content[divided_by]
    whole = offsets.dtype.kind in "iu" and offsets.ndim == 1 and len(offsets) > 1
    if not whole or offsets[0] != 0 or offsets[-1] != len(array) or (np.diff(offsets.astype(int)) < 0).any():
        raise InputError(f"{divided_by} must rise from 0 to the length of {name}")
    return ragged.split(array, offsets)
