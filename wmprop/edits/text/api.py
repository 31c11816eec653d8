"""`wmprop.edit_texts`, and the step that it shares with a sweep."""

from collections.abc import Sequence
from typing import Any

from wmprop import plugins
from wmprop.checks import InputError, integer, number
from wmprop.edits.base import Edit, rng_of
from wmprop.edits.text.by_model import ModelEdit
from wmprop.edits.text.prose import Change


def edit_texts(texts: Sequence[str], edit: str | Edit, rate: float, *, seed: int = 0, **options: Any) -> list[str]:
    """Each text after an edit of text, given by its name and options or as an object."""
    plugin, rate, seed = plugins.build("edit", edit, options), number("rate", rate, 0, 1), integer("seed", seed, 0)
    if not plugin.of_text:
        raise InputError(f"{plugins.name_of(plugin)} edits tokens, and edit_texts takes an edit of text")
    if isinstance(texts, str) or not all(isinstance(text, str) for text in texts):
        raise InputError("texts must be a list of strings")
    if isinstance(plugin, ModelEdit):
        return plugin.rewrite_many(texts, rate, [rng_of(seed, index) for index in range(len(texts))])
    return rewrite_all(plugin, texts, rate, seed, [])


def rewrite_all(
    edit: Edit, texts: Sequence[str], rate: float, seed: int, proposals: Sequence[list[Change]], first: int = 0
) -> list[str]:
    """`proposals` are those of an edit by a model, and `first` is the first text's index in its corpus."""
    results = []
    for index, text in enumerate(texts):
        rng = rng_of(seed, first + index)
        if isinstance(edit, ModelEdit):
            results.append(edit.accept(text, proposals[index], rate, rng))
        elif isinstance(result := edit.rewrite(text, rate, rng), str):
            results.append(result)
        else:
            raise InputError(f"{plugins.name_of(edit)}.rewrite must return a string, not {type(result).__name__}")
    return results
