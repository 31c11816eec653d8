"""A tokenizer as an input. It travels with the stages that use it, so their nodes need no model and no hub."""

from typing import Any

from cachetools import LRUCache

from sweeps.config.cell import ModelSettings
from sweeps.config.models import Model
from sweeps.stages.base import Given, Result, Stage
from sweeps.stages.inputs import plan_input
from sweeps.stages.planner import Planner
from wmprop.checks import InputError

_loaded: LRUCache = LRUCache(2)


def tokenizer_input(planner: Planner, tokenizer: Any) -> Stage:
    notes = {"encode_special_tokens": tokenizer.encode_special_tokens}
    return plan_input(planner, Result(Result.of_strings([tokenizer.to_str()]).arrays, notes))


def plan_tokenizer(planner: Planner, settings: ModelSettings) -> Stage | None:
    """None if the model has none, which only reading its text needs."""

    def plan(model: Model) -> Stage | None:
        try:
            return tokenizer_input(planner, planner.once((model, "tokenizer"), model.tokenizer))
        except InputError:
            return None

    model = planner.model(settings)
    return planner.once((model, "tokenizer input"), lambda: plan(model))


def require_tokenizer(planner: Planner, settings: ModelSettings) -> Stage:
    if (tokenizer := plan_tokenizer(planner, settings)) is None:
        raise InputError(f"model {settings.name} has no tokenizer, which scoring, editing or judging text needs")
    return tokenizer


def load_tokenizer(given: Given, stage: Stage) -> Any:
    if stage.key not in _loaded:
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_str(given.strings([stage])[0])
        tokenizer.encode_special_tokens = given[stage].notes["encode_special_tokens"]
        _loaded[stage.key] = tokenizer
    return _loaded[stage.key]
