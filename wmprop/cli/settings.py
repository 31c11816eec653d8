"""The watermark and the tokenizer that the options describe."""

import json
import os
from argparse import Namespace
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wmprop import hub
from wmprop.checks import InputError
from wmprop.watermark import secrets
from wmprop.watermark.keyings import configs
from wmprop.watermark.scoring import Watermark

MAX_CONFIG_BYTES = 2**20
# These have options of their own, and the first must not stand on a command line.
NOT_OPTIONS = ("key", "method", "keying", "context_width", "reference", "score_type")


@dataclass(frozen=True)
class Secrets:
    """What must be neither read as a document, nor shown, nor overwritten."""

    guard: secrets.Guard
    files: tuple[Path, ...] = ()


def tokenizer_name(options: Namespace) -> str:
    if not (name := getattr(options, "tokenizer", None) or options.model):
        raise InputError("name the generating model's tokenizer with --tokenizer")
    return name


def method_options(options: Namespace) -> dict[str, Any]:
    try:
        extra = {name: float(value) for name, value in (option.split("=") for option in options.option)}
    except ValueError:
        raise InputError("--option takes NAME=NUMBER") from None
    if any(name in NOT_OPTIONS or not name.isidentifier() for name in extra):
        raise InputError("--option is for the method's own options, such as gamma; a key goes in --key-file")
    return extra


def watermark_from(options: Namespace) -> tuple[Watermark, Secrets]:
    key, files = secrets.read_key(options.key_file), [options.key_file, options.config]
    if options.config:
        config = _read_config(options)
        fields = configs.fields_of(config)
        files.append(fields.get("key_file"))
        greenred = configs.needs_vocabulary(config) or (options.engine == "transformers" and "keys" not in fields)
        watermark = Watermark.from_engine(
            config,
            engine=options.engine,
            device=options.device,
            gpu_threads=options.gpu_threads,
            vocabulary=hub.describe(tokenizer_name(options)).vocabulary if greenred else None,
            key=None if "keys" in fields and not options.key_file else key,  # the variable cannot hold SynthID's list
        )
    elif key is None:
        raise InputError(f"give the watermark's key with --key-file, --config or {secrets.VARIABLE}")
    elif options.engine == "transformers":
        raise InputError("--engine transformers needs its watermarking_config, with --config")
    else:
        width, keying = 4 if options.context_width is None else options.context_width, options.engine or "vllm"
        extra = method_options(options)
        watermark = Watermark.create(options.method or "gumbel", key=key, context_width=width, keying=keying, **extra)
    guard = secrets.Guard(watermark.keys, *_other_keys(key))
    return watermark, Secrets(guard, tuple(Path(str(name)).expanduser() for name in files if name))


def without_watermark() -> Secrets:
    return Secrets(secrets.Guard(*_other_keys(None)))


def without_keys(message: str, options: Namespace) -> str:
    """An error quotes the value that it refuses, which may be the key, typed after the wrong option."""
    key = None
    with suppress(InputError, OSError):
        if options.key_file and Path(options.key_file).expanduser().is_file():  # a pipe can be read only once
            key = secrets.read_key(options.key_file)
    return secrets.Guard(*_other_keys(key)).masked(message)


def _other_keys(given: int | None) -> list[tuple[int]]:
    """A key that this run does not use is secret all the same."""
    return [(key,) for key in {given, secrets.as_key(os.environ.get(secrets.VARIABLE, ""))} if key is not None]


def _read_config(options: Namespace) -> Any:
    if options.method or options.context_width or options.option:
        raise InputError("--config describes the whole watermark; leave out --method, --context-width and --option")
    try:
        with Path(options.config).expanduser().open("rb") as file:
            return json.loads(file.read(MAX_CONFIG_BYTES))
    except (OSError, ValueError, RecursionError) as error:  # the name is left out: it may be the JSON, key and all
        reason = getattr(error, "strerror", "its content is not JSON")
        raise InputError(f"--config must name a JSON file: {reason}") from None
