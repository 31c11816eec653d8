"""What the subcommands share: the watermark that the options describe, and the documents that they name."""

import io
import json
import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from wmprop import hub
from wmprop.checks import InputError
from wmprop.documents.files import JSON_LINES, TABLES, Record, read_records, read_stream
from wmprop.watermark import secrets
from wmprop.watermark.scoring import Watermark

IN_FOLDERS = (".txt", ".md", ".markdown", *JSON_LINES, *TABLES)


def tokenizer_name(options: Namespace) -> str:
    if not (name := getattr(options, "tokenizer", None) or options.model):
        raise InputError("name the generating model's tokenizer with --tokenizer")
    return name


def watermark_from(options: Namespace) -> Watermark:
    key = secrets.read_key(options.key_file)
    if options.config:
        if options.method or options.context_width or options.option:
            raise InputError("--config describes the whole watermark; leave out --method, --context-width and --option")
        try:
            config = json.loads(Path(options.config).read_bytes())
        except (OSError, ValueError) as error:  # the name is left out: it may be the JSON itself, key and all
            raise InputError(
                f"--config must name a JSON file: {getattr(error, 'strerror', 'its content is not JSON')}"
            ) from None
        is_greenred = any(
            field in str(config) for field in ("greenlist_ratio", "hashing_key", "seeding_scheme", "bias")
        )
        vocabulary = hub.describe(tokenizer_name(options)).vocabulary if is_greenred else None
        return Watermark.from_engine(config, device=options.device, vocabulary=vocabulary, key=key)
    if key is None:
        raise InputError(f"give the watermark's key with --key-file, --config or {secrets.VARIABLE}")
    try:
        extra = {name: float(value) for name, value in (option.split("=") for option in options.option)}
    except ValueError:
        raise InputError("--option takes NAME=NUMBER") from None
    width = 4 if options.context_width is None else options.context_width
    return Watermark.create(options.method or "gumbel", key=key, context_width=width, keying="vllm", **extra)


def input_files(options: Namespace) -> list[Path | None]:
    """None stands for standard input."""
    if not options.paths and sys.stdin.isatty():
        raise InputError("name the documents, or pipe a text in")
    private = {Path(name).resolve() for name in (options.key_file, options.config) if name}
    files: list[Path | None] = []
    for name in options.paths or ["-"]:
        if name != "-" and Path(name).is_dir():
            found = [
                path
                for path in sorted(Path(name).rglob("*"))
                if path.suffix.lower() in IN_FOLDERS
                and path.is_file()
                and not any(part.startswith(".") for part in path.relative_to(name).parts)
            ]
            if not found:
                raise InputError(f"the folder {name} has no file that ends in {', '.join(IN_FOLDERS)}")
            files += found
        else:
            files.append(None if name == "-" else Path(name))
    # A key file among the documents would end up in the report.
    return [path for path in files if path is None or path.resolve() not in private]


def records(files: list[Path | None], options: Namespace) -> Iterator[Record]:
    for path in files:
        empty = True
        if path:
            found = read_records(path, options.column)
        else:
            stream = io.TextIOWrapper(sys.stdin.buffer, "utf-8", "surrogateescape", newline="")
            found = read_stream(stream, "stdin", f".{options.stdin_format}", options.column)
        for record in found:
            empty = False
            yield record
        if empty:
            yield Record(str(path or "stdin"), error="it is empty")


def printable(text: str) -> str:
    """A name from a user's file must not steer the terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def check_writable(name: str, inputs: list[Path | None], options: Namespace) -> Path:
    path = Path(name)
    kept = [*inputs, options.key_file, options.config, *(getattr(options, "reference", None) or [])]
    if path.resolve() in {Path(other).resolve() for other in kept if other}:
        raise InputError(f"{name} is one of the inputs; write to another file")
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"cannot write {name}: it must be a file in a folder that exists")
    return path
