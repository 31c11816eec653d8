"""The chain's kernels against a sum over all paths."""

from itertools import product

import numpy as np
import pytest

from wmprop.estimation.constants import GRADES
from wmprop.estimation.predictability import Predictability
from wmprop.estimation.stats import chain
from wmprop.estimation.stats.chain import MARKED, OUTSIDE, REGIMES

SHARES, ENDS = np.array([0.4, 0.3, 0.2, 0.1]), np.array([0.1, 0.5, 0.02, 0.9])
INSIDE, ENTER, LEAVE, RETENTION, RENEWAL = 0.3, 0.1, 0.15, 0.7, 0.4


def state_steps(enter, leave):
    drawn = np.array([0, RETENTION, 1 - RETENTION])
    steps = np.array([[1 - enter, 0, 0], [leave, 0, 0], [leave, 0, 0]]) + np.outer([enter, 0, 0], drawn)
    steps[1:] += (1 - leave) * (RENEWAL * drawn + (1 - RENEWAL) * np.eye(3)[1:])
    return steps


def test_likelihoods_and_paths_agree_with_summing_over_all_paths():
    ratios = np.random.default_rng(0).exponential(2, size=(4, 2, REGIMES)).astype(np.float32)
    observed = chain.Observed(ratios, np.float32([1, 3, 0.5, 1]), np.float32([1, 0.2, 2, 1]))
    switches = np.diag(1 - ENDS) + np.outer(ENDS, SHARES * ENDS / (SHARES @ ENDS))
    evidence, marked, inside = 0, np.zeros(4), np.zeros(4)
    for states, regimes in product(product(range(3), repeat=4), product(range(REGIMES), repeat=4)):
        weight = [1 - INSIDE, INSIDE * RETENTION, INSIDE * (1 - RETENTION)][states[0]] * SHARES[regimes[0]]
        for token in range(1, 4):
            steps = state_steps(ENTER * observed.enter_odds[token], LEAVE * observed.leave_odds[token])
            weight *= steps[states[token - 1], states[token]] * switches[regimes[token - 1], regimes[token]]
        is_marked = np.array(states) == MARKED
        weight *= np.where(is_marked, ratios[range(4), 1, regimes], 1).prod()
        evidence, marked, inside = evidence + weight, marked + weight * is_marked, inside + weight * np.sign(states)
    one = chain.hypotheses_of(SHARES[:, None], ENDS[:, None], 1, INSIDE, ENTER, LEAVE, RETENTION, RENEWAL)
    hypotheses = chain.grouped(one)
    assert chain.log_likelihoods(observed, hypotheses) == pytest.approx(np.log(evidence), abs=1e-5)
    paths = chain.draw_paths(observed, hypotheses, 100)
    assert (paths == MARKED).mean(axis=1) == pytest.approx(marked / evidence, abs=0.02)
    assert (paths != OUTSIDE).mean(axis=1) == pytest.approx(inside / evidence, abs=0.02)


def test_fitting_recovers_the_regimes_of_a_text():
    rng = np.random.default_rng(1)
    regimes = np.repeat(rng.integers(2, size=600), rng.geometric(1 / 40, size=600))
    grades = np.where(regimes, rng.integers(6, 12, size=len(regimes)), rng.integers(3, size=len(regimes)))
    tilted = np.exp(np.outer([-0.3, -0.2, 0.2, 0.3], np.arange(GRADES)))
    start = Predictability((tilted.T / tilted.sum(axis=1)).T[None], np.full((1, 4), 0.25), np.full((1, 4), 0.1), [1])
    fitted = start.refitted(np.eye(GRADES)[grades], np.array([0, len(grades)]), 100)
    assert fitted.overall[0] == pytest.approx(np.bincount(grades, minlength=GRADES) / len(grades), abs=0.005)
    (shares,), (ends,), low = fitted.shares, fitted.ends, fitted.grades[0, :, :3].sum(axis=1)
    assert shares @ np.minimum(low, 1 - low) < 0.01
    assert shares @ ends < 0.05
