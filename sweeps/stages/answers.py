"""An estimator's answers, as its stage stores them."""

from collections.abc import Iterable

import numpy as np

from sweeps.stages.base import Result
from wmprop.estimation.results import Estimate

NUMBERS = ("estimate", "low", "high", "p_value", "passage_share", "passage_low", "passage_high")
ANSWER = np.dtype([(name, float) for name in NUMBERS])
"""An estimate's numbers. Those that it lacks are NaN."""


def answer(estimate: Estimate) -> tuple[float, ...]:
    if estimate.status == "declined":
        return (np.nan,) * len(NUMBERS)
    none, share = (np.nan, np.nan), np.nan if estimate.passage_share is None else estimate.passage_share
    tokens = estimate.proportion, *(estimate.interval or none), estimate.p_value
    return (*tokens, share, *(estimate.passage_interval or none))


def stored(
    whole: Estimate,
    documents: Iterable[tuple[float, ...]] = (),
    passages: list[np.ndarray] | None = None,
    choices: Iterable[tuple[float, ...]] = (),
    seconds: float = 0.0,
) -> Result:
    """ANSWERs: `whole`, `documents`, and `choices` for the paper's settings.

    For each position, where the estimator says so: whether it is `flagged` as watermarked in the whole corpus, and
    whether it lies in one of the `passages` that were found in its document alone.
    """
    answers = {"whole": [answer(whole)], "documents": documents, "choices": choices}
    arrays: dict[str, np.ndarray] = {name: np.array(list(rows), ANSWER) for name, rows in answers.items()}
    if isinstance(whole.probabilities, list):
        arrays["flagged"] = np.concatenate(whole.probabilities) > 0.5
    if passages:
        arrays["passages"] = np.concatenate(passages)
    details = {name: float(value) for name, value in whole.details.items()}
    return Result(arrays, {"status": whole.status, "message": whole.message, "details": details, "seconds": seconds})
