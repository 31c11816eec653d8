"""The posterior of one block's watermarked share, under two independent Markov chains.

One chain says whether a token is watermarked; its *layout* is none, all, independent mixing, or spans of some length.
The other says which *regime* of entropy the text is in, so that a predictable passage is not taken for a human one.
A *candidate* gives each regime's likelihood ratios. The posterior averages over candidates and layouts.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit
from scipy import special

from wmprop.generation.kernels.floats import FAST

PATHS = 400
# Real text is less regular than any chain, so intervals are stretched by this factor, and by this many tokens.
CAUTION, SLACK_TOKENS = 1.2, 2


def _layouts() -> np.ndarray:
    """Rows of: long-run share, chance per token that the state is drawn anew, and prior."""
    layouts = [(0.0, 1.0, 0.06), (1.0, 1.0, 0.04)]
    layouts += [(share, 1.0, 0.4 / 44) for share in np.sin(np.linspace(0, np.pi / 2, 46)[1:-1]) ** 2]
    for renewal, prior in ((0.004, 0.14), (0.012, 0.16), (0.035, 0.06), (0.1, 0.04), (0.25, 0.1)):
        layouts += [(share, renewal, prior / 10) for share in np.arange(0.05, 1, 0.1)]
    return np.ascontiguousarray(np.array(layouts).T)


SHARES, RENEWALS, LAYOUT_PRIOR = _layouts()


@njit(cache=True)
def _entries(regimes: np.ndarray) -> np.ndarray:
    """The chance of each regime when one is drawn anew, such that the long-run shares hold."""
    flows = regimes[0] * regimes[1]
    return flows / flows.sum()


@njit(cache=True, nogil=True, fastmath=FAST, error_model="numpy")
def _filter(
    ratios: np.ndarray, regimes: np.ndarray, shares: np.ndarray, renewals: np.ndarray, history: np.ndarray
) -> np.ndarray:
    """The log-likelihood of each layout. A `history` with room is filled by position, state, regime and layout."""
    count, size = len(ratios), len(shares)
    on, off = np.outer(regimes[0], shares), np.outer(regimes[0], 1 - shares)
    leaving_on, leaving_off, scale = np.empty(size), np.empty(size), np.empty(size)
    exits, entries = regimes[1], _entries(regimes)
    product, logs, drift = np.ones(size), np.zeros(size), shares * renewals
    for position in range(count):
        leaving_on[:], leaving_off[:], scale[:] = 0, 0, 0
        for regime, rate in enumerate(exits):
            ratio, its_on, its_off = np.float64(ratios[position, regime]), on[regime], off[regime]
            for layout in range(size):
                its_on[layout] *= ratio
                scale[layout] += its_on[layout] + its_off[layout]
            for layout in range(size):
                leaving_on[layout] += rate * its_on[layout]
                leaving_off[layout] += rate * its_off[layout]
        for layout in range(size):
            product[layout] *= scale[layout]
            scale[layout] = 1 / scale[layout]
        for regime, rate in enumerate(exits):
            its_on, its_off, entry = on[regime], off[regime], entries[regime]
            for layout in range(size if len(history) else 0):
                history[position, 0, regime, layout] = its_off[layout] * scale[layout]
                history[position, 1, regime, layout] = its_on[layout] * scale[layout]
            for layout in range(size):
                new_on = ((1 - rate) * its_on[layout] + entry * leaving_on[layout]) * scale[layout]
                new_off = ((1 - rate) * its_off[layout] + entry * leaving_off[layout]) * scale[layout]
                ending = renewals[layout] - drift[layout]
                its_on[layout] = new_on * (1 - ending) + new_off * drift[layout]
                its_off[layout] = new_on * ending + new_off * (1 - drift[layout])
        if position % 32 == 31 or position == count - 1:
            for layout in range(size):
                logs[layout] += np.log(product[layout])
                product[layout] = 1
    return logs


@njit(cache=True, nogil=True, error_model="numpy")
def _sample_paths(
    history: np.ndarray,
    regimes: np.ndarray,
    shares: np.ndarray,
    renewals: np.ndarray,
    layouts: np.ndarray,
    scored: np.ndarray,
    visits: np.ndarray,
) -> np.ndarray:
    """Draws a path backwards for each of `layouts`, adds it to `visits`, and counts its scored, marked positions."""
    count, kinds, entries = len(history), regimes.shape[1], _entries(regimes)
    anywhere = np.empty((2, len(shares)))
    totals, random = np.zeros(len(layouts)), np.uint64(0x9E3779B97F4A7C15)
    states, current = np.zeros(len(layouts), np.int64), np.zeros(len(layouts), np.int64)
    for position in range(count - 1, -1, -1):
        now, last = history[position], position == count - 1
        exits = np.ones(kinds) if last else regimes[1]
        anywhere[:] = 0
        for regime in range(kinds):
            for layout in range(len(shares)):
                anywhere[0, layout] += exits[regime] * now[0, regime, layout]
                anywhere[1, layout] += exits[regime] * now[1, regime, layout]
        for path, layout in enumerate(layouts):
            random = random * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            level = np.int64(random >> np.uint64(11)) / 2.0**53
            state, regime = states[path], current[path]
            # The chance of the later state, given that this one is off or on.
            arrival = renewals[layout] * (shares[layout] if state else 1 - shares[layout])
            from_off = 1.0 if last else arrival + (1 - renewals[layout]) * (1 - state)
            from_on = 1.0 if last else arrival + (1 - renewals[layout]) * state
            stay, move = 1 - exits[regime], entries[regime]
            stay_off = stay * from_off * now[0, regime, layout]
            staying = stay_off + stay * from_on * now[1, regime, layout]
            level *= staying + move * (from_off * anywhere[0, layout] + from_on * anywhere[1, layout])
            if level < staying:
                state = np.int64(level >= stay_off)
            else:
                level -= staying
                for choice in range(2 * kinds):
                    weight = move * exits[choice // 2] * now[choice % 2, choice // 2, layout]
                    weight *= from_on if choice % 2 else from_off
                    if weight > 0 and level >= 0:
                        regime, state = choice // 2, choice % 2
                    level -= weight
            states[path], current[path] = state, regime
            visits[position] += state
            totals[path] += state * scored[position]
    return totals


@dataclass(frozen=True)
class Posterior:
    median: float
    interval: tuple[float, float]
    deviation: float
    probabilities: np.ndarray
    log_evidence: float
    """Of the text under the whole prior, against no watermark."""
    candidates: np.ndarray
    layouts: np.ndarray
    """With `candidates`: the probability of each."""

    def mixed(self, renewal: float) -> float:
        """The probability of a mixture whose state is drawn anew at least this often."""
        return float(self.layouts @ ((renewal <= RENEWALS) & (SHARES % 1 > 0)))


def posterior(ratios: np.ndarray, regimes: np.ndarray, prior: np.ndarray, scored: np.ndarray) -> Posterior:
    """`ratios` is by candidate, position and regime: within 1e-8 to 1e8, and 1 where a position is not scored.

    `regimes` holds two rows for each candidate: its regimes' long-run shares, and their chances per token of ending.
    """
    nothing = np.empty((0, 0, 0, 0))
    joint = np.array(
        [_filter(*candidate, SHARES, RENEWALS, nothing) for candidate in zip(ratios, regimes, strict=True)]
    )
    joint += np.log(prior)[:, None] + np.log(LAYOUT_PRIOR)
    log_evidence = float(special.logsumexp(joint))
    weights = np.exp(joint - log_evidence)
    candidates, layouts = np.divmod(np.searchsorted(np.cumsum(weights), (np.arange(PATHS) + 0.5) / PATHS), len(SHARES))
    visits, totals = np.zeros(len(scored)), []
    for candidate in np.unique(candidates):
        used, paths = np.unique(layouts[candidates == candidate], return_inverse=True)
        history = np.empty((len(scored), 2, regimes.shape[2], len(used)))
        _filter(ratios[candidate], regimes[candidate], SHARES[used], RENEWALS[used], history)
        totals.append(_sample_paths(history, regimes[candidate], SHARES[used], RENEWALS[used], paths, scored, visits))
    count = max(np.count_nonzero(scored), 1)
    shares = np.sort(np.concatenate(totals)) / count
    median, tail = float(shares[PATHS // 2]), PATHS // 50
    reach = CAUTION * (shares[[tail, -1 - tail]] - median) + np.array([-1, 1]) * SLACK_TOKENS / count
    low, high = (median + reach).clip(0, 1).tolist()
    return Posterior(
        median,
        (low, high),
        CAUTION * float(shares.std()),
        visits / PATHS,
        log_evidence,
        weights.sum(axis=1),
        weights.sum(axis=0),
    )
