"""A model's small files, from a folder or the hub, as a rule without importing torch or transformers."""

import hashlib
import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wmprop.checks import InputError

LOG_IN = "log in with `hf auth login`, or set HF_TOKEN"
# Without a tokenizer.json, transformers converts one of these.
OLDER_TOKENIZERS = (
    "tokenizer.model",
    "spiece.model",
    "sentencepiece.bpe.model",
    "vocab.json",
    "vocab.txt",
    "tekken.json",
)
# In the order in which transformers gives them ids.
SPECIAL_TOKENS = [f"{role}_token" for role in ("bos", "eos", "unk", "sep", "pad", "cls", "mask")]
SPECIAL_TOKEN_LISTS = ("additional_special_tokens", "extra_special_tokens")


def _fetch(model: str, file: str, revision: str | None, *, newest: bool = False) -> Path | None:
    if Path(model).is_dir():
        return path if (path := Path(model) / file).exists() else None
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    try:
        if not newest and (cached := try_to_load_from_cache(model, file, revision=revision)):
            return Path(cached) if isinstance(cached, str) else None  # the cache also knows what a model lacks
        with suppress(errors.EntryNotFoundError):
            return Path(hf_hub_download(model, file, revision=revision))
    except errors.GatedRepoError:
        raise InputError(f"{model!r} is a gated model: accept its terms on its hub page, then {LOG_IN}") from None
    except (OSError, ValueError) as error:
        reason = str(error).strip().splitlines()[0]
        advice = f" If it is private, {LOG_IN}." * isinstance(error, errors.RepositoryNotFoundError)
        raise InputError(
            f"{model!r} is neither a folder nor a model that the hub gives you: {reason}{advice}"
        ) from None
    return None


def _fetch_json(model: str, file: str, revision: str | None) -> dict[str, Any]:
    try:
        return json.loads(path.read_bytes()) if (path := _fetch(model, file, revision)) else {}
    except json.JSONDecodeError as error:
        raise InputError(f"{file} of {model!r} is not JSON: {error}") from None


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
    config = _text_config(config) if config.get("text_config") else config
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


def _text_config(config: dict[str, Any]) -> dict[str, Any]:
    """A nested config, such as Gemma 3's, may leave even the vocabulary's size to the defaults of its class."""
    from transformers import CONFIG_MAPPING

    if config.get("model_type") not in CONFIG_MAPPING:
        return config["text_config"]
    return CONFIG_MAPPING[config["model_type"]].from_dict(config).get_text_config().to_dict()


def _hash_folder(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(folder.iterdir()):
        if path.suffix in (".json", ".safetensors", ".bin", ".txt", ".model"):
            with path.open("rb") as file:
                digest.update(path.name.encode() + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def config_of(model: str, revision: str | None = None) -> dict[str, Any]:
    return _fetch_json(model, "config.json", revision)


def check_chat_template(model: str, revision: str | None = None) -> None:
    if not (config := _fetch_json(model, "tokenizer_config.json", revision)):
        raise InputError(f"no tokenizer_config.json found for {model!r}: check the name or folder, and the hub's reach")
    if not (config.get("chat_template") or _fetch(model, "chat_template.jinja", revision)):
        raise InputError(
            f"{model!r} has no chat template, so it cannot answer chat prompts: "
            "take a model that was tuned on instructions, such as HuggingFaceTB/SmolLM2-135M-Instruct"
        )


def load_tokenizer(model: str, revision: str | None = None) -> Any:
    """A `tokenizers.Tokenizer` with the tokens that transformers would give it. It neither pads nor truncates."""
    from tokenizers import Tokenizer

    if path := _fetch(model, "tokenizer.json", revision):
        try:
            tokenizer = Tokenizer.from_file(str(path))
        except Exception as error:  # the only kind that tokenizers raises
            raise InputError(f"cannot read the tokenizer.json of {model!r}: {error}") from None
        _add_tokens(tokenizer, model, revision)
    elif any(_fetch(model, file, revision) for file in OLDER_TOKENIZERS):
        tokenizer = _convert(model, revision)
    else:
        raise InputError(f"no tokenizer found for {model!r}: check the name or folder, and the hub's reach")
    return _unlimited(tokenizer)


def own_tokenizer(tokenizer: Any) -> Any:
    """From a name, a folder or a caller's object. That is copied: its calls leave truncation and padding behind."""
    if isinstance(tokenizer, str | os.PathLike):
        return load_tokenizer(os.fspath(tokenizer))
    from tokenizers import Tokenizer

    backend = getattr(tokenizer, "backend_tokenizer", tokenizer)
    if not hasattr(backend, "to_str"):
        raise InputError("the tokenizer must be a name, a folder, or an object of tokenizers or backed by one")
    copy = Tokenizer.from_str(backend.to_str())
    copy.encode_special_tokens = getattr(backend, "encode_special_tokens", False)
    return _unlimited(copy)


def _unlimited(tokenizer: Any) -> Any:
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def _add_tokens(tokenizer: Any, model: str, revision: str | None) -> None:
    """Those that only the files beside tokenizer.json list."""
    from tokenizers import AddedToken

    config = _fetch_json(model, "tokenizer_config.json", revision)
    tokenizer.encode_special_tokens = bool(config.get("split_special_tokens"))
    by_id = config.get("added_tokens_decoder")
    if config and by_id is None:  # the layout before transformers 4.34
        config |= _fetch_json(model, "special_tokens_map.json", revision)
        by_id = {id: {"content": text} for text, id in _fetch_json(model, "added_tokens.json", revision).items()}
    specials = [config.get(name) for name in SPECIAL_TOKENS]
    for listed in (config.get(name) or [] for name in SPECIAL_TOKEN_LISTS):
        specials += listed.values() if isinstance(listed, dict) else listed
    entries = [by_id[id] for id in sorted(by_id, key=int)] if by_id else []
    entries += [{"content": one, "special": True} if isinstance(one, str) else one for one in specials if one]
    known, missing = {token.content for token in tokenizer.get_added_tokens_decoder().values()}, []
    for entry in entries:
        if entry["content"] not in known:
            known.add(entry["content"])
            missing.append(AddedToken(**{name: value for name, value in entry.items() if name != "__type"}))
    tokenizer.add_tokens(missing)


def _convert(model: str, revision: str | None) -> Any:
    from transformers import AutoTokenizer, TokenizersBackend

    described = any(_fetch(model, file, revision) for file in ("tokenizer_config.json", "config.json"))
    try:
        loader = AutoTokenizer if described else TokenizersBackend
        return loader.from_pretrained(model, revision=revision, trust_remote_code=False).backend_tokenizer
    except (OSError, ValueError, ImportError, AttributeError) as error:
        reason = str(error).strip().splitlines()[0]
        raise InputError(f"transformers cannot make a fast tokenizer of {model!r}: {reason}") from None
