"""The contract of every estimator, and the paper's estimators against the authors' figures."""

import json
from dataclasses import replace

import numpy as np
import pytest
from helpers import share, synthetic
from hypothesis import given
from hypothesis import strategies as st

import wmprop
from wmprop import plugins

NAMES = [name for name in plugins.names("estimator") if not plugins.build("estimator", name, {}).needs_replay]


def test_the_papers_estimators_match_the_authors_code(data, authors):
    for name, expected in json.loads((data / "opt1p3b_gumbel_expected.json").read_text()).items():
        pivots, reference = wmprop.Pivots.of(authors[f"{name}_pivots"]), wmprop.Pivots.of(authors["raw_pivots"])
        for estimator, option, tolerance in (
            ("ini", "delta", 1e-9),
            ("ind", "delta", 1e-9),
            ("wpl", "threshold", 0.002),
        ):
            for setting, value in expected[estimator].items():
                found = wmprop.estimate(pivots, reference, estimator, **{option: float(setting)})
                assert found.proportion == pytest.approx(value, abs=tolerance)
        for solver in ("root", "iterate"):
            assert wmprop.estimate(pivots, reference, "opt", solver=solver).proportion == pytest.approx(
                expected["opt"], abs=0.001
            )


@pytest.mark.parametrize("name", NAMES)
@given(documents=st.lists(st.lists(st.floats(0, 1), max_size=80), min_size=1, max_size=3))
def test_any_pivots_give_a_share_or_a_reason(name, documents):
    reference = synthetic()[0]
    results = wmprop.estimate_each(documents, reference, name)
    assert len(results) == len(documents)
    for result in results + ([wmprop.estimate(documents, reference, name)] if any(documents) else []):
        assert 0 <= result.p_value <= 1
        assert bool(result.message) == (result.status != "ok")
        if result.status != "declined":
            low, high = result.interval or (0, 1)
            assert 0 <= low <= result.proportion <= high <= 1


@pytest.mark.parametrize("name", ["ind", "opt", "adaptive"])
@pytest.mark.parametrize("method", plugins.names("method"))
def test_a_reference_makes_every_scheme_estimable(method, name):
    for epsilon in (0, 0.4, 1):
        pivots, watermarked = synthetic(method, epsilon, seed=1)
        result = wmprop.estimate(pivots, synthetic(method)[0], name)
        assert result.status == "ok"
        assert result.proportion == pytest.approx(share(pivots, watermarked), abs=0.07 if name == "ind" else 0.03)


def test_two_outcomes_without_a_reference_give_a_marked_lower_bound():
    result = wmprop.estimate(synthetic("greenred", 0.6, dominance=0.1)[0])
    assert (result.status, result.interval[1]) == ("lower_bound", 1)
    assert 0.2 < result.interval[0] < result.proportion < 0.62


def test_the_regularised_mle_tends_to_its_limit_and_not_the_truth():
    rng = np.random.default_rng(0)
    green = rng.random(10**5) < np.where(rng.random(10**5) < 0.2, 0.9, 0.3)
    pivots = replace(wmprop.Pivots.of(np.where(green, 0.9, 0.1)), levels=(0, 0.7, 1))
    result = wmprop.estimate(pivots, estimator="mle", penalty=1e-4)
    assert result.proportion == pytest.approx(result.details["limit"], abs=0.005)
    assert result.proportion > 0.25


@pytest.mark.parametrize("name", ["opt", "adaptive"])
def test_a_reference_that_cannot_explain_the_data_is_reported(name):
    pivots = synthetic(seed=1, dominance=0.9)[0]
    assert wmprop.estimate(pivots, synthetic(dominance=0.01)[0], name).status == "poor_fit"


def test_copies_of_a_document_are_no_new_evidence():
    tokens = wmprop.generate("synthetic", 1, key=7, length=300, epsilon=0.03).tokens
    once, often = (
        wmprop.estimate(wmprop.score(tokens.repeat(count, 0), key=7), synthetic()[0], "opt") for count in (1, 50)
    )
    assert often.p_value == pytest.approx(once.p_value)
    assert often.interval == pytest.approx(once.interval, abs=0.002)


def test_one_very_long_document_is_estimated_as_well_as_a_corpus():
    pivots, watermarked = synthetic(epsilon=0.37, seed=2, documents=1, length=30_000)
    result = wmprop.estimate(pivots, synthetic()[0])
    assert result.proportion == pytest.approx(share(pivots, watermarked), abs=0.012)
    assert len(result.probabilities[0]) == 30_000


def test_reference_files_keep_their_settings_and_notice_damage(tmp_path):
    path, pivots = tmp_path / "reference.npz", synthetic(epsilon=0.4, seed=1)[0]
    wmprop.save_reference(path, synthetic()[0])
    assert wmprop.estimate(pivots, path).proportion == wmprop.estimate(pivots, synthetic()[0]).proportion
    with pytest.raises(wmprop.InputError, match="method=gumbel, but the text has inverse"):
        wmprop.estimate(synthetic("inverse")[0], path)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(wmprop.InputError, match="damaged"):
        wmprop.load_reference(path)


@pytest.mark.parametrize(
    ("pivots", "options", "message"),
    [
        ([0.5, float("nan")], {}, "NaN"),
        ([3, 4, 5], {}, "outside"),
        ([], {}, "no position is scored"),
        ([0.5], {"estimator": "opt"}, "needs a reference"),
        ([0.5], {"estimator": "replay"}, "wmprop.replay"),
        ([0.5], {"estimator": "ini", "delta": 2}, "delta"),
        ([0.5], {"threshold": 2}, "no option 'threshold'"),
        ([0.5], {"reference": np.random.default_rng(0).random(5000)}, "shows no watermark"),
    ],
)
def test_bad_input_is_named(pivots, options, message):
    with pytest.raises(wmprop.InputError, match=message):
        wmprop.estimate(pivots, **options)
