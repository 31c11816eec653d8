"""Runs stages, in whatever process: this knows nothing of Ray."""

import time
import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sweeps.config.values import Keyed
from sweeps.stages.base import Given, Result, Stage
from wmprop.checks import InputError


@dataclass(frozen=True)
class Failure:
    message: str
    details: str = ""
    is_own: bool = True
    """False where the stage never got to run, as when its model does not load."""

    @classmethod
    def of(cls, error: BaseException, is_own: bool = True) -> "Failure":
        message = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        return cls(message, "".join(traceback.format_exception(error)), is_own)


Outcome = Result | Failure


def run(stages: Sequence[Stage], given: Given, node: str) -> list[Outcome]:
    """Of one batch. A stage that fails takes no other with it."""
    start = time.perf_counter()
    try:
        results = stages[0].run_batch(stages, given)
    except (Exception, SystemExit) as error:
        if len(stages) == 1:
            return [_without_secrets(Failure.of(error), stages[0])]
        return [outcome for stage in stages for outcome in run([stage], given, node)]
    seconds = (time.perf_counter() - start) / len(stages)
    for stage, result in zip(stages, results, strict=True):
        result.notes["ran"] = _ran_before(stage, given) | {stage.kind: {"nodes": [node], "seconds": seconds}}
    return list(results)


def run_in_order(stages: Sequence[Stage], results: dict[str, Result], node: str) -> list[Outcome]:
    """Later stages may need earlier ones. Those that need one that failed are given its failure."""
    outcomes: dict[str, Outcome] = {}
    for stage in stages:
        failures = (outcomes[parent.key] for parent in stage.parents if parent.key not in results)
        outcome = outcomes[stage.key] = next(failures, None) or run([stage], Given(results), node)[0]
        if isinstance(outcome, Result):
            for array in outcome.arrays.values():
                array.flags.writeable = False  # as Ray hands them on; and they are not stored yet
            results[stage.key] = outcome
    return list(outcomes.values())


def _without_secrets(failure: Failure, stage: Stage) -> Failure:
    for keyed in (value for value in vars(stage).values() if isinstance(value, Keyed)):
        failure = Failure(keyed.hidden_in(failure.message), keyed.hidden_in(failure.details))
    return failure


def _ran_before(stage: Stage, given: Given) -> dict[str, Any]:
    """By kind, where and for how long the stages ran that this one continues."""
    parents = {parent.key: parent for role in stage.continues for parent in stage.parents_by_role.get(role, ())}
    merged: dict[str, Any] = {}
    for parent in parents.values():
        for kind, ran in given[parent].notes.get("ran", {}).items():
            before = merged.get(kind, {"nodes": [], "seconds": 0.0})
            merged[kind] = {
                "nodes": sorted({*before["nodes"], *ran["nodes"]}),
                "seconds": before["seconds"] + ran["seconds"],
            }
    return merged
