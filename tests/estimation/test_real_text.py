"""Accuracy on real text, more loosely than docs/estimators.md measures it, because these samples are small."""

from dataclasses import replace

import numpy as np
import pytest

import wmprop
from wmprop import plugins


@pytest.fixture(scope="module")
def opt_pivots(authors):
    pivots = wmprop.score(authors["raw_tokens"][100:], key=15485863, keying="paper")
    return pivots[100:], pivots[:100]


def judge(pivots, marks, reference, name):
    truth = np.array([mark[scored].mean() for mark, scored in zip(marks, pivots.scored, strict=True)])
    results = wmprop.estimate_each(pivots, reference, name)
    low, high = np.array([result.interval for result in results]).T
    return np.abs([result.proportion for result in results] - truth).mean(), np.mean((low <= truth) & (truth <= high))


@pytest.mark.parametrize(("span", "most"), [(100, 0.55), (2, 1.05)])
def test_adaptive_gains_from_spans_and_loses_nothing_without(opt_pivots, span, most):
    (pure, reference), rng = opt_pivots, np.random.default_rng(5)
    marks = (np.cumsum(rng.random((100, 500)) < 1 / span, axis=1) + rng.integers(2, size=(100, 1))) % 2 == 1
    mixed = replace(pure, flat=np.where(marks.ravel(), pure.flat, rng.random(marks.size)))
    (opt, opt_coverage), (adaptive, coverage) = (judge(mixed, marks, reference, name) for name in ("opt", "adaptive"))
    assert adaptive < most * opt
    assert min(opt_coverage, coverage) >= 0.9


def test_human_and_repetitive_text_is_not_flagged(human_tokens):
    repetitive = [tokens[:12] * 30 for tokens in human_tokens[:40]]
    for documents in (human_tokens[:40], repetitive):
        p_values = [
            result.p_value for key in range(12) for result in wmprop.estimate_each(wmprop.score(documents, key=key))
        ]
        assert np.mean(np.array(p_values) <= 0.01) <= 0.02


def test_replay_needs_no_prompt_or_temperature_and_declines_edited_text(model):
    prompts = [
        "The city council voted on Monday to",
        "Researchers at the university have",
        "When the storm reached the coast,",
        "The company reported that its",
    ]
    corpus = wmprop.generate(model, prompts, key=3, length=250, epsilon=0.6, temperature=1.1)
    pivots = wmprop.replay(model, corpus.tokens, key=3)
    assert judge(pivots, corpus.watermarked, None, "replay")[0] < 0.04
    assert wmprop.estimate(pivots, estimator="replay").details["temperature"] == pytest.approx(1.1, abs=0.07)
    rng, insert = np.random.default_rng(0), plugins.build("edit", "insert", {})
    edited = wmprop.replay(model, [insert.apply(tokens, 0.15, rng, 50_000)[0] for tokens in corpus.tokens], key=3)
    assert wmprop.estimate(edited, estimator="replay").status == "declined"


def test_replay_goes_on_past_the_models_context(model, monkeypatch):
    tokens = wmprop.generate(model, ["The city council voted on Monday to"], key=3, length=150).tokens
    monkeypatch.setattr(model, "context", 64)
    pivots = wmprop.replay(model, tokens, key=3)
    assert np.isfinite(pivots.replayed[4:]).all()
    log_odds, rival = pivots.replayed[100:, 4].T
    assert np.mean(log_odds - np.log(-np.log(pivots.flat[100:])) > rival) > 0.6
