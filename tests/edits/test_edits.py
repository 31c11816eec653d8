"""The contract of every edit of tokens, and the truth that follows."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wmprop
from wmprop import plugins
from wmprop.edits.alignment import intact
from wmprop.edits.base import FOREIGN


@pytest.mark.parametrize("name", [name for name in plugins.names("edit") if plugins.build("edit", name, {}).of_tokens])
@given(seed=st.integers(0, 999), length=st.integers(0, 120), rate=st.floats(0, 1), width=st.integers(1, 5))
def test_the_truth_marks_the_pivots_that_survive(name, seed, length, rate, width):
    rng = np.random.default_rng(seed)
    tokens, watermarked = rng.permutation(10**4)[:length], rng.random(length) < 0.7
    edited, origins = plugins.build("edit", name, {}).apply(tokens, rate, rng, 2**30)
    assert np.array_equal(edited[origins != FOREIGN], tokens[origins[origins != FOREIGN]])
    before, after = (wmprop.score(text, key=1, context_width=width).flat for text in (tokens, edited))
    assert np.array_equal(intact(tokens, watermarked, edited, width), np.isin(after, before[watermarked]))


@pytest.mark.parametrize(
    ("name", "length", "foreign"),
    [("substitute", 500, 55), ("insert", 555, 55), ("delete", 445, 0), ("splice", 500, 55)],
)
def test_the_rate_is_exact(name, length, foreign):
    edited, origins = plugins.build("edit", name, {}).apply(np.arange(500), 0.11, np.random.default_rng(0), 1000)
    assert (len(edited), (origins == FOREIGN).sum()) == (length, foreign)


def test_a_substitution_destroys_one_pivot_more_than_a_deletion():
    tokens, marks = np.arange(40), np.ones(40, bool)
    substituted = np.where(tokens == 20, FOREIGN, tokens)
    assert (~intact(tokens, marks, np.abs(substituted), 4)[4:]).sum() == 5
    assert (~intact(tokens, marks, np.delete(tokens, 20), 4)[4:]).sum() == 4


def test_splice_pastes_the_filler_in_spans_of_the_asked_length():
    filler = np.arange(10**4) + 10**5
    edited, origins = plugins.build("edit", "splice", {"span": 50}).apply(
        np.arange(10**4), 0.4, np.random.default_rng(0), 9, filler
    )
    assert np.array_equal(edited[origins == FOREIGN], filler[:4000])
    assert 4000 / (np.diff((origins == FOREIGN).astype(int)) == 1).sum() == pytest.approx(50, rel=0.05)
