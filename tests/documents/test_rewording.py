"""A reworded sentence has no marks left, so the interval must allow that it belongs to the passage around it."""

import numpy as np
from essays import GPT2, KEY, marked, tokenizer, written

import wmprop


def test_the_upper_bound_counts_in_a_few_sentences_without_marks_but_not_a_page():
    watermark = wmprop.Watermark.create(key=KEY)
    reference = watermark.score([tokenizer().encode(marked(seed=seed)).ids for seed in range(10, 14)])
    estimator, highs = wmprop.TextEstimator(GPT2, watermark, reference=reference), {}
    for words in (55, 300):
        texts = (f"{marked(60, seed)} {written(None, words, seed + 20)} {marked(60, seed + 5)}" for seed in range(5))
        highs[words] = np.median([estimator.estimate(text).passage_interval[1] for text in texts])
    assert highs[55] > 0.99
    assert highs[300] < 0.5


def test_the_proportion_allows_that_the_last_marks_are_the_weakest():
    source, watermark = wmprop.load_model("synthetic"), wmprop.Watermark.create(key=KEY)
    reference, text = (
        watermark.score(wmprop.generate(source, 150, key=KEY, length=400, seed=seed).tokens) for seed in (0, 1)
    )
    rng, estimator, kept = np.random.default_rng(0), wmprop.ScoreEstimator(reference=reference), 0.3
    for values in text.values:
        # A fifth of the marks that are kept are those of certain tokens, whose pivots are uniform.
        shows = np.repeat(rng.random(100) < 0.8 * kept, 4)
        estimator.estimate(np.where(shows, values, rng.random(400)))
    low, high = estimator.whole().interval
    assert low < 0.8 * kept and kept < high < 0.4
