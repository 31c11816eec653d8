"""`wmprop.estimate` and `wmprop.estimate_each`."""

import math
from dataclasses import replace
from typing import Any

from wmprop import plugins
from wmprop.checks import InputError
from wmprop.estimation.estimators.base import Estimator
from wmprop.estimation.references import Reference
from wmprop.estimation.results import Estimate
from wmprop.estimation.stats.detection import log_p_value
from wmprop.watermark.pivots import Pivots

NOTHING_SCORED = "no position is scored: the text is empty, or no longer than the context width"


def estimate(pivots: Any, reference: Any = None, estimator: str | Estimator = "adaptive", **options: Any) -> Estimate:
    """The watermarked share of all scored positions together.

    `reference` is watermarked pivots, a reference file, or a list of either. `estimator` is a built-in's name, to
    which `options` go, or an `Estimator` of your own.
    """
    chosen, pivots, reference = prepare(pivots, reference, estimator, options)
    if not pivots.scored_tokens:
        raise InputError(NOTHING_SCORED)
    return run(chosen, pivots, reference)


def estimate_each(
    pivots: Any, reference: Any = None, estimator: str | Estimator = "adaptive", **options: Any
) -> list[Estimate]:
    """One estimate for each document. A document with no scored position is declined."""
    chosen, pivots, reference = prepare(pivots, reference, estimator, options)
    return [run(chosen, pivots[index], reference) for index in range(len(pivots))]


def prepare(
    pivots: Any, reference: Any, given: str | Estimator, options: dict[str, Any]
) -> tuple[Estimator, Pivots, Any]:
    estimator, pivots = plugins.build("estimator", given, options), Pivots.of(pivots)
    name = plugins.name_of(estimator)
    if reference is None and estimator.needs_reference:
        raise InputError(f"{name} needs a reference: pivots of text that is known to be watermarked")
    if pivots.replayed is None and estimator.needs_replay:
        raise InputError(f"{name} needs the pivots that `wmprop.replay` returns")
    if reference is not None:
        reference = Reference.of(reference)
        reference.check_matches(pivots.settings)
    return estimator, pivots, reference


def run(estimator: Estimator, pivots: Pivots, reference: Reference | None) -> Estimate:
    if not pivots.scored_tokens:
        return replace(Estimate.declined(NOTHING_SCORED), p_value=1.0)
    result = estimator.estimate(pivots, reference)
    if not isinstance(result, Estimate):
        raise InputError(f"{plugins.name_of(estimator)} must return a wmprop.Estimate, not {type(result).__name__}")
    p_value = math.exp(log_p_value(pivots)) if math.isnan(result.p_value) else result.p_value
    return replace(result, p_value=p_value, scored_tokens=pivots.scored_tokens)
