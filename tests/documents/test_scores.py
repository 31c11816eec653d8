"""Scores from another detector."""

import json

import numpy as np
import pytest
from essays import GPT2, KEY, PLAIN, marked, tokenizer
from helpers import synthetic

import wmprop
from wmprop import InputError
from wmprop.documents.scores import ScoreEstimator

RNG = np.random.default_rng(0)
BINARY = {"score_type": "binary", "gamma": 0.5}


def hybrid(method):
    """The pivots of 200 plain tokens, 200 watermarked ones and 200 plain ones."""
    plain, marked = synthetic(method, 0.0)[0], synthetic(method, 1.0)[0]
    parts = [(plain[0], slice(10, 210)), (marked[0], slice(10, 210)), (plain[1], slice(10, 210))]
    name = "layers" if method == "synthid" else "flat"
    return np.concatenate([getattr(pivots, name)[window] for pivots, window in parts])


@pytest.mark.parametrize(
    ("method", "options", "transform"),
    [
        ("gumbel", {}, lambda u: u),
        ("gumbel", {}, lambda u: json.dumps(u.round(2).tolist())),
        ("gumbel", {"score_type": "exponential"}, lambda u: -np.log1p(-u)),
        ("greenred", BINARY, lambda u: (u > 0.5).tolist()),
        (
            "synthid",
            {"score_type": "binary", "method": "synthid"},
            lambda layers: [None, *np.unpackbits(layers, axis=1, count=30, bitorder="little").tolist()[1:]],
        ),
    ],
)
def test_each_type_of_score_gives_the_passage(method, options, transform):
    estimator, scores = ScoreEstimator(**options), transform(hybrid(method))
    in_tokens, in_characters = estimator.estimate(scores), estimator.estimate(scores, np.arange(0, 1800, 3))
    assert np.ravel(in_tokens.spans) == pytest.approx([200, 400], abs=40)
    assert np.ravel(in_characters.spans) == pytest.approx([600, 1200], abs=120)
    assert in_characters.passage_share == pytest.approx(1 / 3, abs=0.08)


@pytest.mark.parametrize(
    ("options", "draw"),
    [
        ({}, lambda: RNG.random(300).round(1)),
        ({}, lambda: RNG.random(300).astype(np.float16)),
        ({}, lambda: np.tile(RNG.random(30), 10)),
        ({}, lambda: np.tile(RNG.random(30).round(3), 10)),
        ({"score_type": "exponential"}, lambda: RNG.exponential(size=300).astype(np.float32)),
        ({"score_type": "binary", "gamma": 0.25}, lambda: RNG.random(300) < 0.25),
    ],
)
def test_rounded_or_repeated_scores_without_a_watermark_show_none(options, draw):
    estimator = ScoreEstimator(**options)
    assert sum(estimator.estimate(draw()).p_value <= 0.01 for _ in range(100)) <= 4
    assert not estimator.whole().found


def test_the_text_shows_which_bits_are_repeats():
    text, offsets = "so it goes " * 60, np.cumsum([0, *[3, 3, 5] * 60])[:-1]
    assert not ScoreEstimator(**BINARY).estimate([1] * 180, offsets, text).found


def test_tokens_without_a_score_are_not_assessed():
    assert ScoreEstimator().estimate([*RNG.random(50), *[None] * 20, *RNG.random(50)]).unassessed == [(50, 70)]


@pytest.mark.parametrize(
    ("options", "arguments", "cause"),
    [
        ({}, [[0.5, 2.5]], "--score-type exponential"),
        ({}, [[0, 1] * 20], "--score-type binary"),
        ({}, [RNG.binomial(300, 0.5, 300) / 300], "too low"),
        ({"score_type": "exponential"}, [[-0.5, 1]], "at least 0"),
        ({"score_type": "exponential"}, [RNG.binomial(30, 0.5, 300)], "whole numbers"),
        ({"score_type": "binary"}, [[0, 1]], "gamma"),
        (BINARY, [[0, 0.5]], "0 or 1"),
        (BINARY, [[[0, 1, 1]]], "depth=3"),
        ({}, ["high"], "list of numbers"),
        ({}, [[]], "list of numbers"),
        ({}, [[0.5, 0.2], [[0, 1]]], "as many"),
        ({}, [[0.5, 0.2], [[3, 4], [0, 1]]], "rise"),
        ({}, [[0.5, 0.2], [[3, 3], [3, 3]]], "rise"),
        ({}, [[0.5, 0.2], [[0, 1], [1, 9]], "short"], "at most 5"),
    ],
)
def test_bad_scores_are_named(options, arguments, cause):
    with pytest.raises(InputError, match=cause):
        ScoreEstimator(**options).estimate(*arguments)


@pytest.mark.parametrize("trimmed", [False, True])
def test_with_their_text_scores_get_the_hints_that_a_tokenizer_gives(trimmed):
    text = f"{PLAIN}{marked(60)} {PLAIN}"
    encoding, watermark = tokenizer().encode(text), wmprop.Watermark.create(key=KEY)
    pivots = watermark.score(encoding.ids)
    offsets = [(start + (trimmed and text[start] == " "), end) for start, end in encoding.offsets]
    own = ScoreEstimator().estimate(np.where(pivots.flat_scored, pivots.flat, np.nan), offsets, text)
    blind = ScoreEstimator().estimate(np.where(pivots.flat_scored, pivots.flat, np.nan), offsets)
    keyed = wmprop.TextEstimator(GPT2, watermark).estimate(text)
    assert np.log(own.p_value) == pytest.approx(np.log(keyed.p_value), rel=0.02)
    assert np.log(blind.p_value) != pytest.approx(np.log(keyed.p_value), rel=0.02)


def test_records_with_and_without_text_have_one_total():
    text, estimator = "so it goes " * 200, ScoreEstimator()
    estimator.estimate(hybrid("gumbel"), np.arange(0, 1800, 3), text[:1800])
    estimator.estimate(synthetic("gumbel", 0.0)[0][2].flat[10:], np.arange(0, 870, 3))
    assert estimator.whole().passage_share == pytest.approx(600 / 2670, abs=0.05)
