"""Intervals hold the truth for documents and corpora, from very predictable text to wild, with no outside data."""

import numpy as np
import pytest
from helpers import share, synthetic

import wmprop

# Surprisals are Gamma-distributed with these means, which is not how the built-in candidates were made.
COLD, CHAT, BASE = 0.2, 0.7, 2.8


def pivots_of(marks, entropy, rng):
    """Gumbel pivots, with an entropy that varies between documents."""
    means = entropy * np.exp(0.15 * rng.normal(size=(len(marks), 1)))
    shapes = np.minimum(0.16 + 0.2 * means, 1.1)
    return rng.random(marks.shape) ** np.exp(-rng.gamma(shapes, means / shapes, marks.shape) * marks)


def marks_of(layout, rng, shape=(60, 400)):
    if layout == "passages":
        return (np.cumsum(rng.random(shape) < 1 / 200, axis=1) + rng.integers(2, size=(shape[0], 1))) % 2 == 1
    return rng.random(shape) < {"whole": 1, "mixed": 0.5}[layout]


def holds(interval, truth):
    return interval[0] <= truth <= interval[1]


@pytest.mark.parametrize("entropy", [COLD, CHAT, BASE])
@pytest.mark.parametrize("layout", ["whole", "passages", "mixed"])
@pytest.mark.parametrize("with_reference", [False, True])
def test_intervals_hold_the_truth(entropy, layout, with_reference):
    rng = np.random.default_rng(7)
    marks = marks_of(layout, rng)
    passages = marks | (layout == "mixed")
    pivots = pivots_of(marks, entropy, rng)
    reference = wmprop.Pivots.of(pivots_of(np.ones((100, 400)), entropy, rng)) if with_reference else None
    each, total = wmprop.estimate_each(pivots, reference), wmprop.estimate(pivots, reference)
    assert np.mean([holds(one.interval, own.mean()) for one, own in zip(each, marks, strict=True)]) >= 0.88
    assert np.mean([holds(one.passage_interval, own.mean()) for one, own in zip(each, passages, strict=True)]) >= 0.88
    assert holds(total.interval, marks.mean())
    assert holds(total.passage_interval, passages.mean())
    if entropy == BASE:
        assert max(np.ptp(total.interval), np.ptp(total.passage_interval)) < (0.1 if with_reference else 0.3)


@pytest.mark.parametrize("method", ["gumbel", "inverse", "synthid"])
@pytest.mark.parametrize("dominance", [0.3, 0.9])
def test_they_hold_it_too_in_text_that_has_no_certain_token(method, dominance):
    pivots, marks = synthetic(method, 0.8, documents=24, dominance=dominance)
    truths = [own[scored].mean() for own, scored in zip(marks, pivots.scored, strict=True)]
    assert holds(wmprop.estimate(pivots).interval, share(pivots, marks))
    assert (
        np.mean([holds(one.interval, truth) for one, truth in zip(wmprop.estimate_each(pivots), truths, strict=True)])
        >= 0.85
    )


def test_where_nothing_is_found_only_a_reference_gives_an_upper_bound():
    rng = np.random.default_rng(0)
    for pivots in (rng.random(500), rng.random((30, 500))):
        alone = wmprop.estimate(pivots)
        assert (alone.proportion, alone.interval, alone.passage_interval) == (0, (0, 1), (0, 1))
    reference = pivots_of(np.ones((50, 400)), BASE, rng)
    assert np.median([one.interval[1] for one in wmprop.estimate_each(pivots, reference)]) < 0.1
    assert wmprop.estimate(pivots, reference).interval[1] < 0.02


def test_a_reference_that_the_text_contradicts_does_not_win():
    rng = np.random.default_rng(0)
    text, reference = (pivots_of(np.ones((50, 400)), entropy, rng) for entropy in (CHAT, BASE))
    result = wmprop.estimate(text, reference)
    assert wmprop.estimate(text, reference, "opt").proportion < 0.6
    assert (result.status, result.interval[1], result.passage_interval[1]) == ("poor_fit", 1, 1)
    assert result.proportion > 0.9


def test_a_reference_sharpens_the_estimate():
    rng = np.random.default_rng(0)
    pivots = pivots_of(marks_of("mixed", rng), CHAT, rng)
    alone, helped = (wmprop.estimate(pivots, one) for one in (None, pivots_of(np.ones((100, 400)), CHAT, rng)))
    assert np.ptp(helped.interval) < 0.6 * np.ptp(alone.interval)


def test_the_total_learns_from_the_clear_documents_that_the_others_have_no_watermark():
    rng = np.random.default_rng(0)
    marks = np.repeat(np.arange(200)[:, None] % 20 == 0, 300, axis=1)
    low, high = wmprop.estimate(pivots_of(marks, BASE, rng)).passage_interval
    assert 0.035 < low <= 0.05 <= high < 0.07


def test_a_token_that_lost_its_mark_still_lies_in_its_passage():
    rng = np.random.default_rng(0)
    marks = (np.arange(600) >= 300) & (np.arange(600) // 5 % 4 > 0)
    result = wmprop.estimate([*pivots_of(np.array([marks] * 2), BASE, rng), []])
    assert [len(one) for one in result.in_passage] == [600, 600, 0]
    assert result.in_passage[0][:280].mean() < 0.1 < 0.95 < result.in_passage[0][320:].mean()
    assert result.probabilities[0][320:].mean() < 0.9


def test_a_corpus_whose_sentences_are_half_reworded_may_lie_wholly_in_passages():
    rng = np.random.default_rng(0)
    untouched, phrases_left = rng.random((48, 8)) < 0.5, rng.random((48, 48)) < 0.12
    marks = np.repeat(untouched, 24, axis=1) | np.repeat(phrases_left, 4, axis=1)
    assert wmprop.estimate(pivots_of(marks, BASE, rng)).passage_interval[1] == 1
