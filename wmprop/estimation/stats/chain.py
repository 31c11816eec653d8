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


class Hypotheses(NamedTuple):
    """Each field's last axis has an entry for each hypothesis. Chances are per token."""

    candidate: np.ndarray
    """Which of the text's likelihood ratios apply."""
    regime_shares: np.ndarray
    regime_ends: np.ndarray
    """With `regime_shares`, (REGIMES, hypotheses): the long-run shares, and the chances that a new one is drawn."""
    inside: np.ndarray
    """The chance that the text starts in a passage."""
    enter: np.ndarray
    leave: np.ndarray
    retention: np.ndarray
    """The share of a passage's tokens that are marked."""
    renewal: np.ndarray
    """The chance that this is drawn anew: 1 where tokens lose their marks one by one, less where they do so in runs."""

    def take(self, indices: np.ndarray) -> "Hypotheses":
        """Padded to whole groups."""
        padded = np.resize(indices, -(-len(indices) // LANES) * LANES)
        return Hypotheses(*(field.take(padded, axis=-1) for field in self))


class Observed(NamedTuple):
    ratios: np.ndarray
    """(tokens, candidates, REGIMES): the likelihood of a mark, against none. 1 where a token is not scored."""
    enter_odds: np.ndarray
    leave_odds: np.ndarray
    """With `enter_odds`, (tokens,): how much likelier than on average a passage starts, or has just ended, here."""


@njit(cache=True, nogil=True)
def _entries(shares: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The chance of each regime when one is drawn anew, such that the long-run shares hold."""
    flows = shares * ends
    return flows / flows.sum(axis=0)


@njit(cache=True, nogil=True, fastmath=FAST, error_model="numpy")
def _filter(text: Observed, every: Hypotheses, first: int, history: np.ndarray) -> np.ndarray:
    """The log-likelihoods of one group. A `history` with room, (tokens, STATES, REGIMES, LANES), is filled."""
    group = slice(first, first + LANES)
    candidate, enter, leave = every.candidate[group], every.enter[group], every.leave[group]
    retention, renewal, inside = every.retention[group], every.renewal[group], every.inside[group]
    ends, shares = every.regime_ends[:, group].copy(), every.regime_shares[:, group].copy()
    entries = _entries(shares, ends)
    now = np.empty((STATES, REGIMES, LANES), f32)
    now[OUTSIDE], now[MARKED] = shares * (1 - inside), shares * inside * retention
    now[LOST] = shares * inside * (1 - retention)
    scale, ending = np.empty(LANES, f32), np.empty((STATES, LANES), f32)
    product, logs = np.ones(LANES), np.zeros(LANES)
    count = len(text.ratios)
    for token in range(count):
        ratios = text.ratios[token]
        for lane in range(LANES):
            own = np.uint32(candidate[lane])
            for regime in range(REGIMES):
                now[MARKED, regime, lane] *= ratios[own, regime]
        for lane in range(LANES):
            total = f32(0)
            for state in range(STATES):
                for regime in range(REGIMES):
                    total += now[state, regime, lane]
            scale[lane] = f32(1) / total
            product[lane] *= total
        if token % 32 == 31 or token == count - 1:
            for lane in range(LANES):
                logs[lane] += np.log(product[lane])
                product[lane] = 1
        if len(history):
            for state in range(STATES):
                for regime in range(REGIMES):
                    for lane in range(LANES):
                        history[token, state, regime, lane] = now[state, regime, lane]
        if token == count - 1:
            break
        for state in range(STATES):
            for lane in range(LANES):
                total = f32(0)
                for regime in range(REGIMES):
                    total += now[state, regime, lane] * ends[regime, lane]
                ending[state, lane] = total
        enter_odds, leave_odds = text.enter_odds[token + 1], text.leave_odds[token + 1]
        for regime in range(REGIMES):
            for lane in range(LANES):
                stay, entry = (f32(1) - ends[regime, lane]) * scale[lane], entries[regime, lane] * scale[lane]
                outside = stay * now[OUTSIDE, regime, lane] + entry * ending[OUTSIDE, lane]
                marked = stay * now[MARKED, regime, lane] + entry * ending[MARKED, lane]
                lost = stay * now[LOST, regime, lane] + entry * ending[LOST, lane]
                entering, leaving = min(enter[lane] * enter_odds, f32(0.5)), min(leave[lane] * leave_odds, f32(0.5))
                drawn = outside * entering + (marked + lost) * (f32(1) - leaving) * renewal[lane]
                kept = (f32(1) - leaving) * (f32(1) - renewal[lane])
                now[OUTSIDE, regime, lane] = outside * (f32(1) - entering) + (marked + lost) * leaving
                now[MARKED, regime, lane] = marked * kept + drawn * retention[lane]
                now[LOST, regime, lane] = lost * kept + drawn * (f32(1) - retention[lane])
    return logs


@njit(cache=True, nogil=True)
def log_likelihoods(text: Observed, hypotheses: Hypotheses) -> np.ndarray:
    """Of each hypothesis, against no watermark."""
    logs, no_history = np.empty(len(hypotheses.candidate)), np.empty((0, STATES, REGIMES, LANES), f32)
    for first in range(0, len(logs), LANES):
        logs[first : first + LANES] = _filter(text, hypotheses, first, no_history)
    return logs


@njit(cache=True, nogil=True, fastmath=FAST, error_model="numpy")
def _draw_backwards(text: Observed, every: Hypotheses, first: int, history: np.ndarray, paths: np.ndarray) -> None:
    group = slice(first, first + LANES)
    enter, leave, retention = every.enter[group], every.leave[group], every.retention[group]
    renewal, ends = every.renewal[group], every.regime_ends[:, group].copy()
    entries = _entries(every.regime_shares[:, group], ends)
    later_state, later_regime = np.zeros(LANES, np.int32), np.zeros(LANES, np.int32)
    # The chance of the later token's state or regime, given each one of this token. The last has no later one.
    to_state, to_regime = np.ones((STATES, LANES), f32), np.ones((REGIMES, LANES), f32)
    bounds, level, chosen = np.empty((STATES * REGIMES, LANES), f32), np.empty(LANES, f32), np.empty(LANES, np.int32)
    random = ((np.arange(first, first + LANES) + 1) ** 3 * 0x9E3779B1 % 2**32).astype(np.uint32)
    for token in range(len(history) - 1, -1, -1):
        now = history[token]
        level[:] = 0
        for option in range(STATES * REGIMES):
            state, regime = option // REGIMES, option % REGIMES
            for lane in range(LANES):
                level[lane] += now[state, regime, lane] * to_state[state, lane] * to_regime[regime, lane]
                bounds[option, lane] = level[lane]
        for lane in range(LANES):
            # Numerical Recipes' generator, written out so that all lanes draw at once.
            random[lane] = np.uint32(random[lane] * np.uint32(1664525) + np.uint32(1013904223))
            level[lane] *= f32(np.int32(random[lane] >> np.uint32(10))) * f32(2**-22)
            chosen[lane] = 0
        for option in range(STATES * REGIMES - 1):
            for lane in range(LANES):
                chosen[lane] += np.int32(bounds[option, lane] <= level[lane])
        for lane in range(LANES):
            later_state[lane], later_regime[lane] = chosen[lane] // REGIMES, chosen[lane] % REGIMES
        for lane in range(LANES):
            paths[token, first + lane] = later_state[lane]
        enter_odds, leave_odds = text.enter_odds[token], text.leave_odds[token]
        for lane in range(LANES):
            entering, leaving = min(enter[lane] * enter_odds, f32(0.5)), min(leave[lane] * leave_odds, f32(0.5))
            outside, marked, lost = (
                f32(later_state[lane] == OUTSIDE),
                f32(later_state[lane] == MARKED),
                f32(later_state[lane] == LOST),
            )
            drawn = marked * retention[lane] + lost * (f32(1) - retention[lane])
            from_inside = outside * leaving + (f32(1) - leaving) * renewal[lane] * drawn
            kept = (f32(1) - leaving) * (f32(1) - renewal[lane])
            to_state[OUTSIDE, lane] = outside * (f32(1) - entering) + entering * drawn
            to_state[MARKED, lane], to_state[LOST, lane] = from_inside + marked * kept, from_inside + lost * kept
        level[:] = 0
        for regime in range(REGIMES):
            for lane in range(LANES):
                level[lane] += entries[regime, lane] * f32(later_regime[lane] == regime)
        for regime in range(REGIMES):
            for lane in range(LANES):
                same = f32(later_regime[lane] == regime)
                to_regime[regime, lane] = ends[regime, lane] * level[lane] + (f32(1) - ends[regime, lane]) * same


@njit(cache=True, nogil=True)
def draw_paths(text: Observed, hypotheses: Hypotheses) -> np.ndarray:
    """(tokens, hypotheses): the states of one path from each hypothesis's posterior. The draws are seeded."""
    paths = np.empty((len(text.ratios), len(hypotheses.candidate)), np.int8)
    history = np.empty((len(text.ratios), STATES, REGIMES, LANES), f32)
    for first in range(0, paths.shape[1], LANES):
        _filter(text, hypotheses, first, history)
        _draw_backwards(text, hypotheses, first, history, paths)
    return paths
