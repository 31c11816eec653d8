"""P-values are valid, and as strong as the schemes' standard tests."""

import numpy as np
import pytest
from helpers import synthetic

import wmprop
from scripts.measures.detection import standard_p_values
from wmprop import plugins
from wmprop.estimation.stats.detection import log_p_value


@pytest.mark.parametrize("method", plugins.names("method"))
@pytest.mark.parametrize("length", [7, 24, 200])
def test_the_test_keeps_its_level(method, length):
    pivots = wmprop.score(np.random.default_rng(length).integers(50_000, size=(3000, length)), method, key=1)
    p_values = np.exp([log_p_value(pivots[index]) for index in range(len(pivots))])
    for level in (0.002, 0.01, 0.1):
        margin = 3.3 * np.sqrt(level / len(pivots))
        assert np.mean(p_values <= level) <= level + margin
        assert length < 24 or np.mean(p_values <= level) >= level - margin


def test_many_unwatermarked_tokens_do_not_add_up_to_a_watermark():
    tokens = np.random.default_rng(0).integers(50_000, size=2_000_000)
    assert all(log_p_value(wmprop.score(tokens, method, key=2)) > np.log(0.005) for method in plugins.names("method"))


@pytest.mark.parametrize("seed", range(4))
def test_nor_does_the_error_of_a_finite_table(seed):
    rng = np.random.default_rng(seed)
    watermark = wmprop.Watermark.from_engine(
        {"ngram_len": 5, "keys": rng.permutation(1000)[:30].tolist()}, device="cpu"
    )
    assert log_p_value(watermark.score(rng.integers(50_000, size=2_000_000))) > np.log(0.02)


@pytest.mark.parametrize(
    ("method", "epsilon", "least_gain"), [("greenred", 0.4, 0), ("gumbel", 0.1, -0.02), ("synthid", 0.12, 0.15)]
)
def test_it_finds_as_much_as_the_standard_test(method, epsilon, least_gain):
    pivots = synthetic(method, epsilon, documents=300, length=128)[0]
    standard = np.mean(standard_p_values(pivots) <= 0.01)
    assert 0.3 < standard < 0.9
    assert np.mean([result.p_value <= 0.01 for result in wmprop.estimate_each(pivots)]) >= standard + least_gain
