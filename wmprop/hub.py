"""A model's small files, from a folder or the hub, without importing torch or transformers."""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wmprop.checks import InputError


def _fetch(model: str, file: str, revision: str | None, *, newest: bool) -> Path | None:
    if Path(model).is_dir():
        return path if (path := Path(model) / file).exists() else None
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    try:
        if not newest and isinstance(cached := try_to_load_from_cache(model, file, revision=revision), str):
            return Path(cached)
        with suppress(errors.EntryNotFoundError):
            return Path(hf_hub_download(model, file, revision=revision))
    except (OSError, ValueError) as error:
        reason = str(error).strip().splitlines()[0]
        raise InputError(f"{model!r} is neither a folder nor a model that the hub gives you: {reason}") from None
    return None


@dataclass(frozen=True)
class ModelFacts:
    revision: str
    """The hub's commit, or a hash of the folder's content."""
    vocabulary: int
    context: int | None
    parameters: int
    """A rough count, to judge how many copies fit in memory."""


def describe(model: str, revision: str | None = None) -> ModelFacts:
    path = _fetch(model, "config.json", revision, newest=True)
    if path is None:
        raise InputError(f"no config.json found for model {model!r}: check the name or folder, and the hub's reach")
    config = json.loads(path.read_bytes())
    config = config.get("text_config") or config
    if "vocab_size" not in config:
        raise InputError(f"{model!r} is not a language model: its config.json has no vocab_size")
    width = config.get("hidden_size") or config.get("n_embd") or 0
    layers = config.get("num_hidden_layers") or config.get("n_layer") or 0
    return ModelFacts(
        _hash_folder(path.parent) if Path(model).is_dir() else path.parent.name,
        config["vocab_size"],
        config.get("max_position_embeddings") or config.get("n_positions"),
        (12 * layers * width + config["vocab_size"]) * width,
    )


def _hash_folder(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(folder.iterdir()):
        if path.suffix in (".json", ".safetensors", ".bin", ".txt", ".model"):
            with path.open("rb") as file:
                digest.update(path.name.encode() + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def load_tokenizer(model: str, revision: str | None = None) -> Any:
    """A `tokenizers.Tokenizer` that neither pads nor truncates."""
    from tokenizers import Tokenizer

    if path := _fetch(model, "tokenizer.json", revision, newest=False):
        tokenizer = Tokenizer.from_file(str(path))
    elif any(_fetch(model, file, revision, newest=False) for file in ("vocab.json", "vocab.txt", "tokenizer.model")):
        from transformers import AutoTokenizer  # converts the older formats, such as OPT's

        tokenizer = AutoTokenizer.from_pretrained(model, revision=revision, trust_remote_code=False).backend_tokenizer
    else:
        raise InputError(f"no tokenizer found for {model!r}: check the name or folder, and the hub's reach")
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer
