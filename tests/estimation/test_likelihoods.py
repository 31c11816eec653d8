"""Each scheme's likelihood given a token's probability, against the scheme itself."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from helpers import share
from scipy import special

import wmprop
from wmprop import plugins
from wmprop.estimation.constants import GRADES
from wmprop.estimation.likelihoods import Likelihood, grades_of
from wmprop.estimation.tournament import Tournament
from wmprop.generation.kernels import cpu
from wmprop.watermark import keyed
from wmprop.watermark.schemes.base import pack_layers


def drawn(method, count=20_000):
    """Pivots of tokens from distributions that are not the made-up ones, and each token's grade."""
    rng, scheme = np.random.default_rng(0), plugins.build("method", method, {})
    logits = special.log_softmax(rng.uniform(1, 8, (count, 1)) * rng.normal(size=(count, 200)), axis=1)
    contexts = rng.integers(50_000, size=(count, 4))
    tokens = scheme.sample(cpu, logits.astype(np.float32), 5, contexts, keyed.private_states(np.arange(count), 0, 1))
    pivots = wmprop.score(np.column_stack([contexts, tokens]), method, key=5)
    return pivots, grades_of(-logits[range(count), tokens], rng)


@pytest.mark.parametrize("method", plugins.names("method"))
def test_the_likelihood_is_calibrated(method):
    pivots, grades = drawn(method)
    likelihood = Likelihood.of(pivots)
    ratios = likelihood.ratios(pivots)[pivots.flat_scored]

    def evidence(shift):
        return np.log(ratios[range(len(grades)), (grades + shift).clip(0, GRADES - 1)]).mean()

    assert evidence(0) > max(evidence(-3), evidence(3), 0.03)
    null, chances = likelihood.outcome_chances
    assert (null.sum(), *chances.sum(axis=0)) == pytest.approx(np.ones(GRADES + 1))
    expected = chances @ np.bincount(grades, minlength=GRADES) / len(grades)
    seen = np.bincount(likelihood.outcomes(pivots)[pivots.flat_scored], minlength=len(null)) / len(grades)
    assert np.abs(np.cumsum(seen - expected)).max() < 0.03


@pytest.mark.parametrize(("depth", "coin"), [(1, 0.5), (9, 0.48), (15, 0.53)])
def test_a_tournaments_ratios_have_mean_one_under_its_own_coin(depth, coin):
    bits = (np.arange(2**depth)[:, None] >> np.arange(depth)) & 1
    chances, tournament = np.where(bits, coin, 1 - coin).prod(axis=1), Tournament(depth, coin)
    assert chances @ tournament.ratios(pack_layers(bits)) == pytest.approx(np.ones(GRADES), abs=1e-4)
    assert np.bincount(tournament.outcomes(pack_layers(bits)), chances) == pytest.approx(tournament.outcome_table[1])


def test_layers_hold_more_than_their_count():
    pivots, grades = drawn("synthid")
    layered, counted = (
        np.log(Likelihood.of(one).ratios(one)[one.flat_scored][range(len(grades)), grades]).mean()
        for one in (pivots, replace(pivots, layers=None))
    )
    assert layered > 1.1 * counted


@dataclass(frozen=True)
class Tilted(wmprop.Scheme):
    strength: float = 6.0

    def sample(self, ops, logits, key, contexts, noise):
        return ops.gumbel_argmax(logits + self.strength * ops.uniforms(logits, keyed.states(key, contexts)), noise)

    def pivots(self, key, contexts, tokens):
        return keyed.uniforms(keyed.states(key, contexts), tokens)


def test_a_new_scheme_needs_no_reference():
    marked, plain = (
        wmprop.generate("synthetic", 12, Tilted(), key=3, length=200, epsilon=one, seed=one) for one in (1, 0)
    )
    pivots = wmprop.score(np.hstack([plain.tokens, marked.tokens]), Tilted(), key=3)
    result, truth = wmprop.estimate(pivots), share(pivots, np.hstack([plain.watermarked, marked.watermarked]))
    assert result.passage_share == pytest.approx(0.5, abs=0.02)
    assert result.interval[0] <= truth <= result.interval[1]
    assert result.proportion == pytest.approx(truth, abs=0.05)
