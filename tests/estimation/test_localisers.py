"""`winmax` and `wiser`: they find passages under every scheme, and their p-values are valid."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wmprop
from scripts.measures import pivots as measures
from wmprop import plugins
from wmprop.estimation.estimators.winmax import WinMax
from wmprop.estimation.estimators.wiser import Wiser
from wmprop.estimation.localisers import Scores
from wmprop.watermark.schemes.base import binomial_levels

LEVELS = {"uniform": None, "green": (0, 0.75, 1), "layers": tuple(binomial_levels(30, 0.5)), "odd": (0, 0.4, 0.5, 1)}


def test_wiser_reaches_its_published_figures(data):
    arrays = np.load(data / "wiser_gumbel.npz")
    for model, published in measures.WISER_PUBLISHED.items():
        found = wmprop.estimate(arrays[model], estimator="wiser").in_passage
        assert measures.iou(found, arrays["watermarked"]) == pytest.approx(published, abs=0.03)


@pytest.mark.parametrize("name", ["winmax", "wiser"])
@pytest.mark.parametrize("method", plugins.names("method"))
def test_a_passage_is_found_under_every_scheme_alone_and_in_a_corpus(name, method):
    tokens = np.random.default_rng(0).integers(1000, size=(2, 500))
    tokens[0, 150:400] = wmprop.generate("synthetic", 1, method, key=7, length=250).tokens[0]
    pivots = wmprop.score([*tokens, [1, 2]], method, key=7)
    whole, each = wmprop.estimate(pivots, estimator=name), wmprop.estimate_each(pivots, estimator=name)
    assert measures.iou(each[0].in_passage, np.isin(np.arange(500), range(150, 400))) > 0.88
    assert each[0].p_value < 1e-6 < each[1].p_value
    assert whole.p_value == pytest.approx(3 * each[0].p_value)
    assert np.array_equal(whole.probabilities[0], each[0].probabilities[0])
    assert set(np.concatenate(whole.probabilities)) == {0, 1}
    assert (whole.proportion, whole.passage_share) == pytest.approx((0.25, 0.25), abs=0.04)


@pytest.mark.parametrize("localiser", [WinMax(), Wiser()], ids=["winmax", "wiser"])
@pytest.mark.parametrize("levels", LEVELS)
@pytest.mark.parametrize("length", [2, 200])
def test_p_values_are_valid(localiser, levels, length):
    documents = np.random.default_rng(1).random((600, length))
    passages, p_values = zip(*(localiser.locate(Scores.of(one, LEVELS[levels])) for one in documents), strict=True)
    for level in (0.01, 0.1, 0.5):
        assert np.mean(np.array(p_values) <= level) <= level + 2.5 * np.sqrt(level * (1 - level) / 600)
    assert [bool(one) for one in passages] == [one <= 0.05 for one in p_values]
    assert length == 2 or min(p_values) < 0.05  # and they are not wasted


@given(st.lists(st.floats(0, 1), min_size=1, max_size=25))
def test_winmax_takes_the_best_of_all_windows(values):
    scores = Scores.of(np.array([*values, 1.0]), None)
    starts, ends = np.triu_indices(len(scores) + 1, 1)
    ((start, end),) = WinMax().locate(scores)[0]
    best = scores.log_tails(scores.running[ends] - scores.running[starts], ends - starts).min()
    assert scores.log_tails(scores.running[end] - scores.running[start], end - start) == pytest.approx(best)


@pytest.mark.parametrize("name", ["winmax", "wiser", "wpl"])
def test_a_passage_holds_its_unscored_tokens_too(name):
    tokens = wmprop.generate("synthetic", 1, key=7, length=300).tokens[0]
    pivots = wmprop.score(np.r_[tokens[:150], tokens[50:80], tokens[150:]], key=7)
    result = wmprop.estimate(pivots, estimator=name)
    assert result.in_passage[0][~pivots.flat_scored].mean() > 0.8
    assert not result.probabilities[0][~pivots.flat_scored].any()


@pytest.mark.parametrize("name", ["winmax", "wiser"])
@pytest.mark.parametrize("levels", LEVELS)
def test_evidence_beyond_the_range_of_floats_still_ranks_windows(name, levels):
    pivots = replace(wmprop.Pivots.of(np.full(3000, 0.999)), levels=LEVELS[levels])
    assert wmprop.estimate(pivots, estimator=name).passage_share > 0.99
