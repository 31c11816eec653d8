"""A hidden Markov chain over a text's tokens: its likelihood under many hypotheses, and paths drawn from it.

A token lies outside any passage, or inside one, where it is marked or has lost its mark. Apart from that the text is in
one of a few *regimes* of predictability, so that a predictable stretch is not taken for a human one.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from wmprop.generation.kernels.floats import FAST

OUTSIDE, MARKED, LOST = range(3)
STATES, REGIMES = 3, 4
# Hypotheses run side by side in groups of this many, which fill whole vector registers and stay in the cache.
LANES = 64
f32 = np.float32


# A hypothesis is a column of these rows. Chances are per token.
SHARES = 0  # REGIMES rows: each regime's long-run share
ENDS = SHARES + REGIMES  # REGIMES rows: the chance that a new regime is drawn
ENTRIES = ENDS + REGIMES  # REGIMES rows: the chance that this is the one drawn
CANDIDATE = ENTRIES + REGIMES  # which of the text's likelihood ratios apply
INSIDE = CANDIDATE + 1  # the chance that the text starts in a passage
ENTER, LEAVE = INSIDE + 1, INSIDE + 2  # a passage
RETENTION = LEAVE + 1  # the share of a passage's tokens that are marked
RENEWAL = RETENTION + 1  # the chance that this is drawn anew: 1 where marks are lost one by one, less where in runs
# The kernels work on further rows of the same array.
NOW = RENEWAL + 1  # REGIMES rows for each state: its chance, given the text so far
NOW_OUTSIDE, NOW_MARKED, NOW_LOST, TOTAL = range(NOW, NOW + (STATES + 1) * REGIMES, REGIMES)
SEEN = TOTAL + 1  # REGIMES rows, which hold a token's ratios lane after lane
ROWS = SEEN + REGIMES
SUREST_EDGE = f32(0.5)

kernel = njit(cache=True, nogil=True, fastmath=FAST, error_model="numpy")
# Inlined, or freshly compiled code would call one copy and cached code another, and their sums round differently.
step = njit(fastmath=FAST, error_model="numpy", forceinline=True)


def hypotheses_of(shares: np.ndarray, ends: np.ndarray, *rows: np.ndarray) -> np.ndarray:
    """(NOW, hypotheses), from the regimes' rows and then those from CANDIDATE to RENEWAL."""
    flows = shares * ends  # entering in this proportion keeps the long-run shares
    return np.vstack([shares, ends, flows / flows.sum(axis=0), *rows]).astype(f32)


def grouped(hypotheses: np.ndarray) -> np.ndarray:
    """(groups, NOW, LANES), as the kernels take them. The last group is filled up with copies."""
    if missing := -hypotheses.shape[1] % LANES:
        hypotheses = np.pad(hypotheses, ((0, 0), (0, missing)), "edge")
    return np.ascontiguousarray(hypotheses.reshape(NOW, -1, LANES).transpose(1, 0, 2))


class Observed(NamedTuple):
    ratios: np.ndarray
    """(tokens, candidates, REGIMES): the likelihood of a mark, against none. 1 where a token is not scored."""
    enter_odds: np.ndarray
    leave_odds: np.ndarray
    """With `enter_odds`, (tokens,): how much likelier than on average a passage starts, or has just ended, here."""


@njit(forceinline=True)
def at(row: int, lane: int) -> int:
    """A place in the work array. It is flat, because only then does the compiler see that rows never overlap."""
    return row * LANES + lane


@kernel
def _workspace(group: np.ndarray) -> np.ndarray:
    work = np.ones(ROWS * LANES, f32)
    for row in range(NOW):
        for lane in range(LANES):
            work[at(row, lane)] = group[row, lane]
    return work


@step
def _see(work: np.ndarray, ratios: np.ndarray, token: int, candidates: np.ndarray) -> None:
    """Weighs the marked state by one token's likelihood ratios."""
    # Two loops are quicker than one: the first copies a lane's ratios as one piece, and the second takes vectors.
    for lane in range(LANES):
        own = ratios[token, candidates[lane]]
        first, second, third, fourth, place = own[0], own[1], own[2], own[3], at(SEEN, lane * REGIMES)
        work[place], work[place + 1], work[place + 2], work[place + 3] = first, second, third, fourth
    for lane in range(LANES):
        for regime in range(REGIMES):
            work[at(NOW_MARKED + regime, lane)] *= work[at(SEEN, lane * REGIMES + regime)]


@step
def _step_forwards(work: np.ndarray, enter_odds: float, leave_odds: float) -> None:
    """Moves NOW on to the next token, scaled to sum to 1. What it summed to is left in TOTAL."""
    for lane in range(LANES):
        total = ending_outside = ending_marked = ending_lost = f32(0)
        for regime in range(REGIMES):
            outside, marked = work[at(NOW_OUTSIDE + regime, lane)], work[at(NOW_MARKED + regime, lane)]
            lost, end = work[at(NOW_LOST + regime, lane)], work[at(ENDS + regime, lane)]
            total += outside + marked + lost
            ending_outside += outside * end
            ending_marked += marked * end
            ending_lost += lost * end
        work[at(TOTAL, lane)], scale = total, f32(1) / total
        entering = min(work[at(ENTER, lane)] * enter_odds, SUREST_EDGE)
        leaving = min(work[at(LEAVE, lane)] * leave_odds, SUREST_EDGE)
        retention, renewal = work[at(RETENTION, lane)], work[at(RENEWAL, lane)]
        renewed, same = (f32(1) - leaving) * renewal, (f32(1) - leaving) * (f32(1) - renewal)
        for regime in range(REGIMES):
            stay, entry = (f32(1) - work[at(ENDS + regime, lane)]) * scale, work[at(ENTRIES + regime, lane)] * scale
            outside = stay * work[at(NOW_OUTSIDE + regime, lane)] + entry * ending_outside
            marked = stay * work[at(NOW_MARKED + regime, lane)] + entry * ending_marked
            lost = stay * work[at(NOW_LOST + regime, lane)] + entry * ending_lost
            drawn = outside * entering + (marked + lost) * renewed
            work[at(NOW_OUTSIDE + regime, lane)] = outside * (f32(1) - entering) + (marked + lost) * leaving
            work[at(NOW_MARKED + regime, lane)] = marked * same + drawn * retention
            work[at(NOW_LOST + regime, lane)] = lost * same + drawn * (f32(1) - retention)


@kernel
def _filter(
    ratios: np.ndarray, enter_odds: np.ndarray, leave_odds: np.ndarray, group: np.ndarray, history: np.ndarray
) -> np.ndarray:
    """The log-likelihoods of one group. A `history` with room gets each token's rows of NOW.

    The last token comes first there: the compiler uses no vector registers in a loop that walks down an array.
    """
    work, product, logs, last = _workspace(group), np.ones(LANES), np.zeros(LANES), len(ratios) - 1
    for lane in range(LANES):
        inside, retention = group[INSIDE, lane], group[RETENTION, lane]
        for regime in range(REGIMES):
            work[at(NOW_OUTSIDE + regime, lane)] = group[SHARES + regime, lane] * (1 - inside)
            work[at(NOW_MARKED + regime, lane)] = group[SHARES + regime, lane] * inside * retention
            work[at(NOW_LOST + regime, lane)] = group[SHARES + regime, lane] * inside * (1 - retention)
    candidates = group[CANDIDATE].astype(np.uint32)
    for token in range(last + 1):
        _see(work, ratios, token, candidates)
        if len(history):
            for place in range(STATES * REGIMES * LANES):
                history[last - token, place] = work[at(NOW, place)]
        _step_forwards(work, enter_odds[min(token + 1, last)], leave_odds[min(token + 1, last)])
        for lane in range(LANES):
            product[lane] *= work[at(TOTAL, lane)]
        if token % 32 == 31:
            for lane in range(LANES):
                if not 1e-20 < product[lane] < 1e20:  # a logarithm is slow, so only to keep clear of a float's limits
                    logs[lane] += np.log(product[lane])
                    product[lane] = 1
    return logs + np.log(product)


@step
def _step_backwards(work: np.ndarray, enter_odds: float, leave_odds: float) -> None:
    """Draws a state and a regime by the weights in NOW and the uniform in TOTAL, and leaves the state in TOTAL.

    NOW then holds the chance of that draw, given each state and regime of the token before.
    """
    for lane in range(LANES):
        total = running = state = regime = entry = f32(0)
        for option in range(STATES * REGIMES):
            total += work[at(NOW + option, lane)]
        level = total * work[at(TOTAL, lane)]
        for option in range(STATES * REGIMES):
            is_reached = running <= level
            state = f32(option // REGIMES) if is_reached else state
            regime = f32(option % REGIMES) if is_reached else regime
            running += work[at(NOW + option, lane)]
        work[at(TOTAL, lane)] = state
        entering = min(work[at(ENTER, lane)] * enter_odds, SUREST_EDGE)
        leaving = min(work[at(LEAVE, lane)] * leave_odds, SUREST_EDGE)
        retention, renewal = work[at(RETENTION, lane)], work[at(RENEWAL, lane)]
        outside, marked, lost = f32(state == f32(OUTSIDE)), f32(state == f32(MARKED)), f32(state == f32(LOST))
        drawn, same = marked * retention + lost * (f32(1) - retention), (f32(1) - leaving) * (f32(1) - renewal)
        from_outside = outside * (f32(1) - entering) + entering * drawn
        from_inside = outside * leaving + (f32(1) - leaving) * renewal * drawn
        for earlier in range(REGIMES):
            entry += work[at(ENTRIES + earlier, lane)] * f32(regime == f32(earlier))
        for earlier in range(REGIMES):
            end = work[at(ENDS + earlier, lane)]
            switch = end * entry + (f32(1) - end) * f32(regime == f32(earlier))
            work[at(NOW_OUTSIDE + earlier, lane)] = switch * from_outside
            work[at(NOW_MARKED + earlier, lane)] = switch * (from_inside + marked * same)
            work[at(NOW_LOST + earlier, lane)] = switch * (from_inside + lost * same)


@kernel
def _draw_backwards(
    enter_odds: np.ndarray, leave_odds: np.ndarray, group: np.ndarray, history: np.ndarray, seed: int
) -> np.ndarray:
    work, paths, random = _workspace(group), np.empty((len(history), LANES), np.int8), np.empty(LANES, np.uint32)
    for lane in range(LANES):
        random[lane] = (seed * LANES + lane + 1) ** 3 * 0x9E3779B1 % 2**32
    for back in range(len(history)):
        token = len(history) - 1 - back
        for place in range(STATES * REGIMES * LANES):
            work[at(NOW, place)] *= history[back, place]
        for lane in range(LANES):
            # Numerical Recipes' generator, written out so that all lanes draw at once. The uniform stays clear of 1,
            # which rounding would let reach a state that has no weight.
            random[lane] = np.uint32(random[lane] * np.uint32(1664525) + np.uint32(1013904223))
            work[at(TOTAL, lane)] = f32(np.int32(random[lane] >> np.uint32(14))) * f32(2**-18)
        _step_backwards(work, enter_odds[token], leave_odds[token])
        for lane in range(LANES):
            paths[back, lane] = np.int32(work[at(TOTAL, lane)])
    return paths[::-1]


def log_likelihoods(text: Observed, groups: np.ndarray) -> np.ndarray:
    """Of each hypothesis, against no watermark."""
    no_history = np.empty((0, 0), f32)
    return np.concatenate([_filter(*text, group, no_history) for group in groups])


def draw_paths(text: Observed, groups: np.ndarray, times: int = 1) -> np.ndarray:
    """(tokens, paths): the states of paths drawn from each hypothesis's posterior, group by group. They are seeded."""
    history = np.empty((len(text.ratios), STATES * REGIMES * LANES), f32)
    paths: list[np.ndarray] = []
    for group in groups:
        _filter(*text, group, history)
        for _ in range(times):
            paths.append(_draw_backwards(text.enter_odds, text.leave_odds, group, history, len(paths)))
    return np.concatenate(paths, axis=1)
