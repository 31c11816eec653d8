"""The parts of a text about which its pivots say nothing. They must not pass for text without a watermark."""

from bisect import bisect_left
from dataclasses import replace

import numpy as np

from wmprop.documents.results import TextEstimate
from wmprop.documents.scored import ScoredText

SHORTEST_RUN = 16  # tokens
# Passages with fewer scored tokens between them may be one answer, and one that has used this share of its engine's
# contexts may have used them all: edits and predictable stretches blur both.
SHORTEST_PAUSE, NEARLY_ALL = 256, 0.85


def with_unassessed(result: TextEstimate, scored: ScoredText) -> TextEstimate:
    offsets = scored.offsets
    if result.undecided:
        return replace(result, unassessed=[(0, len(scored.text) if scored.text else int(offsets.max(initial=0)))])
    unknown = ~scored.pivots.flat_scored
    spans = [[bisect_left(offsets[:, 0], edge) for edge in span] for span in result.spans]
    for first, last in spans:
        unknown[first:last] = False
    budget = scored.watermark and scored.watermark.marked_contexts
    if budget and scored.pivots.scored_tokens > budget:
        tails = _past_budget(spans, scored.pivots.flat_scored, budget)
        for first, last in tails:
            unknown[first:last] = True
        result = _with_tails(result, scored, tails, budget)
    parts = [(int(offsets[first, 0]), int(offsets[last - 1, 1])) for first, last in runs(unknown, SHORTEST_RUN)]
    return replace(result, unassessed=parts)


def runs(flags: np.ndarray, shortest: int) -> np.ndarray:
    """(runs, 2): where each run of at least so many true flags starts and ends."""
    padded = np.concatenate([[False], flags, [False]])
    bounds = np.flatnonzero(padded[1:] != padded[:-1]).reshape(-1, 2)
    return bounds[bounds[:, 1] - bounds[:, 0] >= shortest]


def _past_budget(spans: list[list[int]], is_scored: np.ndarray, budget: int) -> list[tuple[int, int]]:
    """The tokens from each passage that has used up the budget to the next passage: the answer may go on there."""
    tails, used = [], 0
    for (first, last), (following, _) in zip(spans, [*spans[1:], [len(is_scored)] * 2], strict=False):
        pause = int(is_scored[last:following].sum())
        used += int(is_scored[first:last].sum())
        if pause < SHORTEST_PAUSE and following < len(is_scored):
            used += pause
            continue
        if used >= NEARLY_ALL * budget and following - last >= SHORTEST_RUN:
            tails.append((last, following))
        used = 0
    return tails


def _with_tails(result: TextEstimate, scored: ScoredText, tails: list[tuple[int, int]], budget: int) -> TextEstimate:
    assert scored.watermark is not None
    limit = f"{scored.watermark.keying_name} watermarks only the first {budget:,} distinct contexts of an answer"
    if not tails:
        return result.noting(f"{limit}, so the rest of a longer answer would read as unwatermarked")
    characters = sum(int(scored.offsets[last - 1, 1] - scored.offsets[first, 0]) for first, last in tails)
    share = characters / int(scored.offsets[-1, 1] - scored.offsets[0, 0])
    note = f"{limit}, and a passage here reaches that: the {characters:,} characters after it were not assessed"
    return result.as_lower_bound(share).noting(note)
