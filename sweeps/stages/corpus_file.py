"""The .npz file of `corpus=file`, which docs/formats.md describes: how it is read, and how `export` writes it."""

from dataclasses import dataclass, fields, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from sweeps.config.cell import MAX_CELL_DOCUMENTS, MAX_CELL_TOKENS, FileCorpus
from wmprop import archive, ragged
from wmprop.checks import InputError, integer
from wmprop.watermark.pivots import Pivots

Content = np.lib.npyio.NpzFile


@dataclass(frozen=True)
class Documents:
    """Each list has an entry for each document."""

    values: list[np.ndarray]
    """Tokens or pivots."""
    truth: list[np.ndarray] | None = None
    passage: list[np.ndarray] | None = None
    strings: list[str] | None = None
    """What is read and scored. The tokens are then those that the model wrote, and serve for the truth."""
    positive: list[bool] | None = None
    """Whether it had a watermark before any edit."""
    all_watermarked: bool = False

    @property
    def are_pivots(self) -> bool:
        return self.values[0].dtype.kind == "f"

    def pick(self, indices: Any) -> "Documents":
        lists = {one.name: own for one in fields(self) if isinstance(own := getattr(self, one.name), list)}
        return replace(self, **{name: [own[index] for index in indices] for name, own in lists.items()})  # type: ignore[arg-type]


@dataclass(frozen=True)
class CorpusFile:
    corpus: Documents
    references: list[Documents]
    """Several make a family."""
    unwatermarked: Documents | None
    vocabulary: int | None
    tokenizer: Tokenizer | None


def read(settings: FileCorpus) -> CorpusFile:
    path = Path(settings.path).expanduser()
    try:
        with archive.opened(path, MAX_CELL_TOKENS) as content:
            corpus = _read_corpus(content, settings)
            plain = _read_documents(content, "unwatermarked", "unwatermarked_") if "unwatermarked" in content else None
            vocabulary = None if corpus.are_pivots else _read_vocabulary(content, settings, corpus)
            return CorpusFile(corpus, _read_references(content, settings), plain, vocabulary, _read_tokenizer(content))
    except archive.UNREADABLE as error:
        reason = error if isinstance(error, InputError) else getattr(error, "strerror", "it is not a .npz of numbers")
        raise InputError(f"cannot use the corpus {path}: {reason}") from None


def write(path: Path, file: CorpusFile) -> None:
    arrays = _arrays(file.corpus, "tokens", "")
    if file.unwatermarked:
        arrays |= _arrays(file.unwatermarked, "unwatermarked", "unwatermarked_")
    if file.references:
        values = [document for part in file.references for document in part.values]
        truth = [marks for part in file.references for marks in part.truth or []]
        arrays |= _arrays(Documents(values, truth or None), "reference", "reference_")
        arrays["reference_parts"] = ragged.offsets_of([part.values for part in file.references])
    if file.tokenizer:
        arrays["tokenizer"] = np.frombuffer(file.tokenizer.to_str().encode(), np.uint8)
        arrays["encode_special_tokens"] = np.array(file.tokenizer.encode_special_tokens)
    np.savez_compressed(path, vocabulary=np.array(file.vocabulary), **arrays)  # type: ignore[arg-type]


def _arrays(documents: Documents, name: str, prefix: str) -> dict[str, np.ndarray]:
    flat = {"watermarked": documents.truth, "passage": documents.passage}
    arrays = {"offsets": ragged.offsets_of(documents.values)}
    arrays |= {key: np.concatenate(own) for key, own in flat.items() if own}
    if documents.strings:
        encoded = [string.encode() for string in documents.strings]
        arrays |= {"text": np.frombuffer(b"".join(encoded), np.uint8), "text_offsets": ragged.offsets_of(encoded)}
    if documents.positive:
        arrays["positive"] = np.array(documents.positive)
    return {name: np.concatenate(documents.values)} | {prefix + key: array for key, array in arrays.items()}


def _read_corpus(content: Content, settings: FileCorpus) -> Documents:
    name = settings.array or ("pivots" if "pivots" in content and "tokens" not in content else "tokens")
    documents = _read_documents(content, name, "")
    if "passage" in content:
        documents = replace(documents, passage=_read_marks(content, "passage", "offsets", documents))
    if "positive" in content:
        if (positive := content["positive"]).shape != (len(documents.values),) or not np.isin(positive, (0, 1)).all():
            raise InputError("positive must be true or false for each document of the corpus")
        documents = replace(documents, positive=positive.astype(bool).tolist())
    if settings.watermarked == "all":
        return replace(documents, all_watermarked=True)
    if not settings.watermarked and "watermarked" not in content:
        return documents
    return replace(documents, truth=_read_marks(content, settings.watermarked or "watermarked", "offsets", documents))


def _read_references(content: Content, settings: FileCorpus) -> list[Documents]:
    if not settings.reference and "reference" not in content:
        return []
    whole = replace(_read_documents(content, settings.reference or "reference", "reference_"), all_watermarked=True)
    if "reference_watermarked" in content:
        whole = Documents(whole.values, _read_marks(content, "reference_watermarked", "reference_offsets", whole))
    if "reference_parts" not in content:
        return [whole]
    edges = _read_offsets(content, "reference_parts", len(whole.values), "the number of the reference's documents")
    return [whole.pick(range(start, end)) for start, end in pairwise(edges) if end > start]


def _read_documents(content: Content, name: str, prefix: str) -> Documents:
    values = _split(content, name, f"{prefix}offsets")
    if values[0].dtype.kind == "f":
        return Documents(Pivots.of(values).values)
    documents = Documents(ragged.split(*ragged.flatten_tokens(values)))
    if f"{prefix}text" not in content:
        return documents
    pieces = _split(content, f"{prefix}text", f"{prefix}text_offsets")
    if len(pieces) != len(values):
        raise InputError(f"{prefix}text has {len(pieces):,} documents, but {name} has {len(values):,}")
    return replace(documents, strings=[_decoded(piece, f"{prefix}text") for piece in pieces])


def _read_marks(content: Content, name: str, divided_by: str, documents: Documents) -> list[np.ndarray]:
    marks = _split(content, name, divided_by)
    if list(map(len, marks)) != list(map(len, documents.values)) or not np.isin(np.concatenate(marks), (0, 1)).all():
        raise InputError(f"the truth in {name} must be true or false for each position of its text")
    return [own.astype(bool) for own in marks]


def _read_vocabulary(content: Content, settings: FileCorpus, corpus: Documents) -> int:
    stored = content["vocabulary"].item() if "vocabulary" in content else np.concatenate(corpus.values).max().item() + 1
    return integer("corpus.vocabulary", settings.vocabulary or stored, 1)


def _read_tokenizer(content: Content) -> Tokenizer | None:
    if "tokenizer" not in content:
        return None
    text = _decoded(content["tokenizer"], "tokenizer")
    try:
        tokenizer = Tokenizer.from_str(text)
    except Exception as error:  # the library has no class of its own
        raise InputError(f"tokenizer must hold a tokenizer.json: {error}") from None
    tokenizer.encode_special_tokens = bool(content.get("encode_special_tokens", False))
    return tokenizer


def _decoded(array: np.ndarray, name: str) -> str:
    try:
        return array.astype(np.uint8, casting="no").tobytes().decode()
    except (TypeError, UnicodeDecodeError):
        raise InputError(f"{name} must be UTF-8, as an array of uint8") from None


def _split(content: Content, name: str, divided_by: str) -> list[np.ndarray]:
    if name not in content:
        raise InputError(f"it has no array {name!r}, only {', '.join(content)}")
    array = content[name]
    if array.ndim not in (1, 2) or not array.size:
        raise InputError(f"{name} must be one document or a matrix of them, and not empty")
    if array.ndim == 2 or divided_by not in content:
        array = np.atleast_2d(array)
        offsets = np.arange(0, array.size + 1, array.shape[1])
    else:
        offsets = _read_offsets(content, divided_by, len(array), f"the length of {name}")
    if len(offsets) - 1 > MAX_CELL_DOCUMENTS:
        raise InputError(f"{name} has {len(offsets) - 1:,} documents, past the limit of {MAX_CELL_DOCUMENTS:,}")
    return ragged.split(array.ravel(), offsets)


def _read_offsets(content: Content, name: str, end: int, meaning: str) -> np.ndarray:
    offsets = content[name]
    whole = offsets.dtype.kind in "iu" and offsets.ndim == 1 and len(offsets) > 1
    if not whole or offsets[0] != 0 or offsets[-1] != end or (np.diff(offsets.astype(int)) < 0).any():
        raise InputError(f"{name} must rise from 0 to {meaning}")
    return offsets
