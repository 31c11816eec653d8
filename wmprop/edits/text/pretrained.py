"""Loads an editing model that is no causal one, and batches its work."""

from collections.abc import Iterator, Sequence
from typing import Any

import transformers

from wmprop.checks import InputError
from wmprop.generation.weights import choose_device, choose_dtype


def load(kind: Any, name: str, revision: str | None, device: str | None) -> tuple[Any, Any]:
    """The model, by one of transformers' Auto classes, and its tokenizer."""
    place = choose_device(device)
    options = {"revision": revision, "trust_remote_code": False}
    transformers.logging.disable_progress_bar()
    try:
        model = kind.from_pretrained(name, dtype=choose_dtype("auto", place), **options)
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, **options)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot load the edit's model {name!r}: {str(error).splitlines()[0]}") from None
    return model.to(place).eval().requires_grad_(False), tokenizer


def batches(texts: Sequence[str], size: int) -> Iterator[list[int]]:
    """Indices of texts of like length, so that little is padding."""
    order = sorted(range(len(texts)), key=lambda index: len(texts[index]))
    return (order[start : start + size] for start in range(0, len(order), size))
