"""The truth that is left after an edit, from the original's token ids and the edited text's."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from rapidfuzz.distance import Levenshtein

from wmprop.edits.base import FOREIGN
from wmprop.watermark.repeats import earlier_occurrences, fingerprints

ANCHOR = 4
"""A phrase of so many tokens seldom stands in two texts by chance."""
PIECE = 2048
"""The most edited tokens in one search for the fewest edits, whose time is quadratic."""
FOREIGN_STRETCH = 16
"""About a short sentence: the fewest foreign tokens that interrupt a passage."""
KEPT_WEIGHT = 2
"""The foreign tokens that a kept one makes up for. Unrelated English texts align in about one token of 25."""


def align(original: np.ndarray, edited: np.ndarray) -> np.ndarray:
    """Each edited token's index in the original, or FOREIGN.

    A phrase that stands once in the original is found wherever it has moved. The tokens between such phrases are
    matched in order, by the fewest edits, to those that the original has beside them.
    """
    if np.array_equal(original, edited):
        return np.arange(len(edited))
    origins = _anchor(original, edited)
    # The tokens that the anchors hold, between the original's two ends.
    held = np.unique(np.concatenate([[-1, len(original)], origins]))
    starts, ends = np.flatnonzero(np.diff(origins == FOREIGN, prepend=False, append=False)).reshape(-1, 2).T
    lefts, rights = np.append(-1, origins)[starts], np.append(origins, len(original))[ends]
    # A gap looks forward from its left anchor and back from its right one, over tokens that no anchor holds.
    reach = 3 * (ends - starts) + ANCHOR
    forward = np.minimum(held[np.searchsorted(held, lefts) + 1], lefts + 1 + reach)
    back = np.maximum(held[np.searchsorted(held, rights) - 1] + 1, rights - reach)
    back = np.where(lefts < rights, np.maximum(back, forward), back)
    before, after, found = original.tolist(), edited.tolist(), origins.tolist()
    for start, end, *bounds in np.column_stack([starts, ends, lefts + 1, forward, back, rights]).tolist():
        found[start:end] = _match(before, [*range(*bounds[:2]), *range(*bounds[2:])], after[start:end])
    return np.array(found, np.int64)


def _anchor(original: np.ndarray, edited: np.ndarray) -> np.ndarray:
    origins = np.full(len(edited), FOREIGN)
    phrases, firsts, counts = np.unique(_phrases(original, ANCHOR), return_index=True, return_counts=True)
    phrases, firsts, wanted = phrases[counts == 1], firsts[counts == 1], _phrases(edited, ANCHOR)
    if len(phrases):
        places = np.searchsorted(phrases, wanted) % len(phrases)
        starts = np.flatnonzero(phrases[places] == wanted)
        for offset in range(ANCHOR):
            origins[starts + offset] = firsts[places[starts]] + offset
    return origins


def _match(original: list[int], candidates: list[int], gap: list[int]) -> list[int]:
    """For each token of the gap, one of the candidates (indices in the original) or FOREIGN."""
    if len(gap) > PIECE:
        half, middle = len(gap) // 2, len(candidates) // 2
        return _match(original, candidates[:middle], gap[:half]) + _match(original, candidates[middle:], gap[half:])
    origins = [FOREIGN] * len(gap)
    for source, target, size in Levenshtein.editops([original[one] for one in candidates], gap).as_matching_blocks():
        origins[target : target + size] = candidates[source : source + size]
    return origins


def _phrases(tokens: np.ndarray, size: int) -> np.ndarray:
    """A fingerprint of each run of `size` tokens."""
    if len(tokens) < size:
        return np.empty(0, np.uint64)
    return fingerprints(sliding_window_view(tokens, size).astype(np.int64, order="C"))


def intact(original: np.ndarray, watermarked: np.ndarray, edited: np.ndarray, width: int) -> np.ndarray:
    """The edited positions that hold a watermarked token after the context that it was drawn with.

    A pivot depends on those `width + 1` tokens alone, so this is exact wherever they came from. A phrase counts as
    often as the original drew it with the watermark: where an edit breaks a loop's first round, the next carries it.
    """
    drawn, phrases = np.sort(_phrases(original, width + 1)[watermarked[width:]]), _phrases(edited, width + 1)
    times_drawn = np.searchsorted(drawn, phrases, "right") - np.searchsorted(drawn, phrases, "left")
    result = np.zeros(len(edited), bool)
    result[width:] = earlier_occurrences(phrases, np.array([0, len(phrases)])) < times_drawn
    return result


def in_passage(passage: np.ndarray, origins: np.ndarray) -> np.ndarray:
    """Which edited tokens lie in a watermarked passage, given which of the original's do.

    A foreign token goes with the nearest kept one, unless it is part of a long foreign stretch.
    """
    kept = np.flatnonzero(origins != FOREIGN)
    if not len(kept):
        return np.zeros(len(origins), bool)
    nearest = kept[np.searchsorted((kept[:-1] + kept[1:]) / 2, np.arange(len(origins)))]
    return passage[origins[nearest]] & ~_foreign_stretches(origins == FOREIGN)


def _foreign_stretches(foreign: np.ndarray) -> np.ndarray:
    """Those with the highest sum of (foreign tokens - KEPT_WEIGHT × kept ones - FOREIGN_STRETCH), by Viterbi."""
    # At each token, by how much the best division that ends in a stretch leads the best that does not.
    leads, lead = [], -FOREIGN_STRETCH
    for gain in np.where(foreign, 1, -KEPT_WEIGHT).tolist():
        lead = min(max(lead, -FOREIGN_STRETCH), 0) + gain
        leads.append(lead)
    inside, result = False, []
    for lead in reversed(leads):
        inside = lead > -FOREIGN_STRETCH if inside else lead >= 0
        result.append(inside)
    return np.array(result[::-1], bool)
