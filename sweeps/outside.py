"""A corpus from a user's .npz file, in place of generation."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sweeps.cells import MAX_CELL_TOKENS
from sweeps.grid import Config
from sweeps.stages import Stage, input_stage
from wmprop import archive, ragged, seeds
from wmprop.checks import InputError, integer
from wmprop.watermark.pivots import Pivots


@dataclass(frozen=True)
class Outside:
    corpus: Stage
    reference: Stage | None
    vocabulary: int | None
    """None where the corpus is pivots."""


def read(config: Config, seed: int, hold_out: bool) -> Outside:
    path = Path(str(config["path"])).expanduser()
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as content:
            if max(entry.file_size for entry in content.zip.infolist()) > 8 * MAX_CELL_TOKENS + 1000:
                raise InputError(f"its arrays are limited to {MAX_CELL_TOKENS:,} values")
            return _build(content, config, seed, hold_out)
    except archive.UNREADABLE as error:
        reason = error if isinstance(error, InputError) else getattr(error, "strerror", "it is not a .npz of numbers")
        raise InputError(f"cannot use the corpus {path}: {reason}") from None


def _documents(content: np.lib.npyio.NpzFile, name: str, divided_by: str) -> list[np.ndarray]:
    if name not in content:
        raise InputError(f"it has no array {name!r}, only {', '.join(content)}")
    array = content[name]
    if array.ndim == 1 and divided_by in content:
        offsets = content[divided_by]
        if (
            offsets.dtype.kind not in "iu"
            or offsets[0] != 0
            or offsets[-1] != len(array)
            or (np.diff(offsets.astype(int)) < 0).any()
        ):
            raise InputError(f"{divided_by} must rise from 0 to the length of {name}")
        return ragged.split(array, offsets)
    if array.ndim not in (1, 2) or not array.size:
        raise InputError(f"{name} must be one document or a matrix of them, and not empty")
    return list(np.atleast_2d(array))


def _stage(documents: list[np.ndarray], truth: list[np.ndarray] | None, everything: bool) -> Stage:
    if documents[0].dtype.kind == "f":
        arrays = Pivots.of(documents).to_arrays()[0]
    else:
        arrays = dict(zip(("tokens", "offsets"), ragged.flatten_tokens(documents), strict=True))
    if truth is not None:
        arrays["watermarked"] = np.concatenate(truth).astype(bool)
    return input_stage(arrays, {"all_watermarked": everything})


def _build(content: np.lib.npyio.NpzFile, config: Config, seed: int, hold_out: bool) -> Outside:
    documents = _documents(
        content,
        config["array"] or ("pivots" if "pivots" in content and "tokens" not in content else "tokens"),
        "offsets",
    )
    everything, truth = config["watermarked"] == "all", None
    if not everything and (config["watermarked"] or "watermarked" in content):
        truth = _documents(content, config["watermarked"] or "watermarked", "offsets")
        if list(map(len, truth)) != list(map(len, documents)) or not np.isin(np.concatenate(truth), (0, 1)).all():
            raise InputError("the truth must be true or false for each position of the corpus")
    vocabulary = None
    if documents[0].dtype.kind != "f":
        vocabulary = integer("corpus.vocabulary", config["vocabulary"] or np.concatenate(documents).max().item() + 1, 1)
    if config["reference"] or "reference" in content:
        reference = _stage(_documents(content, config["reference"] or "reference", "reference_offsets"), None, True)
        return Outside(_stage(documents, truth, everything), reference, vocabulary)
    if not hold_out or len(documents) < 2 or (truth is None and not everything):
        return Outside(_stage(documents, truth, everything), None, vocabulary)
    halves = np.array_split(np.random.default_rng(seeds.derive(seed, "hold out")).permutation(len(documents)), 2)
    corpus, reference = (
        _stage([documents[index] for index in half], truth and [truth[index] for index in half], everything)
        for half in halves
    )
    return Outside(corpus, reference, vocabulary)
