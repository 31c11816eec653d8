"""Passages and totals from text, with and without a proxy."""

import gc
import tracemalloc

import numpy as np
import pytest

import wmprop
from scripts.measures import texts
from wmprop import hub
from wmprop.documents import batches
from wmprop.documents.assessment import Assessor
from wmprop.documents.proxy import Proxy
from wmprop.documents.report import wording
from wmprop.documents.scored import ScoredText
from wmprop.estimation import hints
from wmprop.generation.loop import decode
from wmprop.generation.requests import Sampling, requests_for

WRITER, KEY = "openai-community/gpt2", 77
MINUTES = (
    "The rowing club held its spring meeting in the boathouse, with the doors open because the paint was still wet. "
    "Two of the older oars have split and will be hung over the bar. Subscriptions stay as they are, but anyone who "
    "leaves a boat unwashed now owes the kitty a pound. The regatta moves to the second week of June, since the lock "
    "upstream is shut for repairs until then, and we still need somebody with a trailer and a free Saturday.\n"
)
COUNTING = "\n".join(f"{number} + 1 = {number + 1}" for number in range(10, 40))


@pytest.fixture(scope="module")
def writer():
    return wmprop.load_model(WRITER)


@pytest.fixture(scope="module")
def answers(writer):
    """Two under each scheme, all written in one batch."""
    openings = ("The harbour authority said on Friday that", "Farmers in the valley have begun to")
    prompts, methods = [np.array(writer.encode(one)) for one in openings], ("gumbel", "synthid", "greenred", "inverse")
    watermarks = (wmprop.Watermark.create(method, key=KEY) for method in methods)
    requests = [one for mark in watermarks for one in requests_for(prompts, Sampling(1, 0, 0.95), mark, 1, 0)]
    written = [writer.tokenizer.decode(row.tolist()) + "\n" for row in decode(writer, requests, 130).tokens]
    return {method: written[2 * index : 2 * index + 2] for index, method in enumerate(methods)}


def wrong_characters(result, parts):
    truth, found = (
        np.concatenate([[marked] * len(part) for part, marked in parts]),
        np.zeros(sum(len(p) for p, _ in parts)),
    )
    for start, end in result.spans:
        found[start:end] = 1
    assert result.passage_interval[0] <= truth.mean() <= result.passage_interval[1]
    return (found != truth).sum()


@pytest.mark.parametrize("method", ["gumbel", "synthid", "greenred", "inverse"])
def test_every_scheme_gives_passages_without_a_reference(answers, method):
    parts = [(MINUTES, 0), (answers[method][0], 1)]
    result = wmprop.TextEstimator(WRITER, key=KEY, method=method).estimate("".join(part for part, _ in parts))
    assert wrong_characters(result, parts) < 100
    assert (result.status == "lower_bound") == (method == "greenred")


def test_a_lightly_edited_passage_counts_whole(answers):
    words = "".join(answers["gumbel"]).split(" ")
    words[8::16] = ["thing"] * len(words[8::16])
    result = wmprop.TextEstimator(WRITER, key=KEY).estimate(" ".join(words))
    assert result.passage_share > 0.97
    assert result.interval[1] < 0.95


def test_a_repeated_passage_takes_the_label_of_its_first_occurrence(answers):
    (first, second), estimator = answers["gumbel"], wmprop.TextEstimator(WRITER, key=KEY)
    for parts in (
        [(MINUTES, 0), (first, 1), (MINUTES, 0), (second, 1)],
        [(first, 1), (MINUTES, 0), (first, 1)],
        [(first, 1), ("<|endoftext|>" * 80, 0)],
    ):
        assert wrong_characters(estimator.estimate("".join(part for part, _ in parts)), parts) < 100


def scored(tokens):
    return [(ScoredText(wmprop.score(tokens, key=KEY), np.arange(len(tokens))[:, None] + [0, 1]), 1.0)]


@pytest.mark.parametrize("start", [0, 50_000, 2034 * 30 - 38])  # the last lies across the cut between two blocks
def test_a_short_passage_is_found_in_a_long_text_and_nothing_else(start):
    tokens = np.random.default_rng(start).integers(50_000, size=120_000)
    tokens[start : start + 76] = wmprop.generate("synthetic", 1, key=KEY, length=76).tokens[0]
    result = Assessor().assess(scored(tokens))[0]
    assert np.ravel(result.spans) == pytest.approx([start, start + 76], abs=8)
    assert 50 / 120_000 < result.passage_interval[0] <= 76 / 120_000 <= result.passage_interval[1] < 0.02
    assert 20 / 120_000 < result.interval[0] <= 72 / 120_000 <= result.interval[1]
    assert result.proportion == pytest.approx(72 / 120_000, rel=0.5)


def test_a_found_share_is_never_shown_as_nothing():
    tokens = np.random.default_rng(3).integers(50_000, size=60_000)
    tokens[500:700] = wmprop.generate("synthetic", 1, "greenred", key=KEY, length=200).tokens[0]
    result = wmprop.estimate(wmprop.score(tokens, "greenred", key=KEY))
    assert 0 < result.interval[0] <= result.proportion <= 196 / 60_000
    shown = [wording.percent(share) for share in (0, 4e-8, 1.2e-4, 0.0094, 0.0096)]
    assert shown == ["0%", "0.000004%", "0.01%", "0.9%", "1%"]


def test_the_total_is_the_librarys_and_does_not_grow():
    tokens = wmprop.generate("synthetic", 60, key=KEY, length=200, epsilon=0.95).tokens
    tokens[::3] = np.random.default_rng(0).integers(1000, size=tokens[::3].shape)
    assessor = Assessor()
    for row in tokens:
        assessor.assess(scored(row))
    whole, library = assessor.total.whole(), wmprop.estimate(wmprop.score(tokens, key=KEY))
    # The estimator is the same, but real documents have a prior of their own.
    assert (whole.proportion, *whole.interval) == pytest.approx((library.proportion, *library.interval), abs=0.02)
    assert (whole.passage_share, *whole.passage_interval) == pytest.approx(
        (library.passage_share, *library.passage_interval), abs=0.005
    )
    assert (whole.documents, whole.documents_found) == (60, 40)
    tracemalloc.start()
    held = []
    for _ in range(3):
        for row in tokens:
            assessor.assess(scored(row))
        gc.collect()
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[2] - held[1] < 400 * len(tokens)  # the interpreter's own caches are still filling


def test_picking_each_documents_best_try_does_not_fool_the_total():
    assessor, rng = Assessor(), np.random.default_rng(0)
    for _ in range(150):
        assessor.assess([(scored(rng.integers(50_000, size=100))[0][0], 0.25) for _ in range(4)])
    assert assessor.total.whole().status == "not_found"


def test_a_text_with_no_token_is_too_short_and_spoils_no_total(answers):
    estimator = wmprop.TextEstimator(WRITER, key=KEY)
    assert [estimator.estimate(text).status for text in ("\u200b", "\u200b", "a")] == ["too_short"] * 3
    assert estimator.whole().status == "too_short"
    estimator.estimate(answers["gumbel"][0])
    assert (estimator.whole().documents, estimator.whole().documents_found) == (4, 1)
    assert estimator.whole().passage_share > 0.95


def test_a_replay_that_fails_falls_back(answers, writer, monkeypatch):
    monkeypatch.setattr(writer, "logits_after", lambda *_: 1 / 0)
    with_model, without = (wmprop.TextEstimator(WRITER, key=KEY, model=one) for one in (writer, None))
    result = with_model.estimate(answers["gumbel"][0])
    assert "ZeroDivisionError" in result.message
    assert result.proportion == without.estimate(answers["gumbel"][0]).proportion


def test_spellings_tell_words_sentences_and_lines():
    tokenizer = hub.load_tokenizer(WRITER)
    encoding = tokenizer.encode('He said "no." Then 3.5 zebrafish\nswam')
    shapes, opens = hints.Spellings(tokenizer).shapes(np.array(encoding.ids))
    assert [token for token, odds in zip(encoding.tokens, opens, strict=True) if odds] == ["ĠThen", "sw"]
    assert [token for token, shape in zip(encoding.tokens, shapes, strict=True) if shape == hints.WORD_PART][-1] == "am"


def test_a_proxy_with_another_tokenizer_puts_its_surprisals_on_our_tokens(model):
    proxy, text = Proxy(model), "We met at the zoo, 東京 and Zürich. We met at the zoo"
    tokenizers = hub.load_tokenizer(texts.PROXY), model.tokenizer
    other, own = (proxy.surprisals(one, np.array(one.encode(text).ids)) for one in tokenizers)
    assert other.sum() == pytest.approx(own.sum(), rel=1e-4)
    assert other[:6] == pytest.approx(own[:6])
    assert own[4] > own[-1] + 3


def test_a_proxy_says_what_is_too_predictable_and_is_never_evidence(answers, writer, model):
    estimator = wmprop.TextEstimator(WRITER, key=KEY, proxy=model)
    statuses = [estimator.estimate(text).status for text in ("\u200b", COUNTING, MINUTES)]
    assert statuses == ["too_short", "too_predictable", "not_found"]
    # The model's own text, under a key that did not mark it.
    assert {estimator.estimate(text).status for text in answers["gumbel"]} == {"ok"}
    wrong_key = wmprop.TextEstimator(WRITER, key=KEY + 1, proxy=writer)
    assert min(wrong_key.estimate(text).p_value for pair in answers.values() for text in pair) > 0.01


def test_a_proxy_that_wants_batches_reads_texts_together_for_the_same_results(answers, monkeypatch):
    model, written = wmprop.load_model(WRITER, dtype="float32"), ["\u200b", MINUTES, *answers["gumbel"] * 2]
    single, batched = (wmprop.TextEstimator(WRITER, key=KEY, proxy=model) for _ in range(2))
    expected, rows, forward = [single.estimate(text) for text in written], [], model.logits_after
    batched.assessor.proxy.wants_batches = True
    monkeypatch.setattr(batches, "FIRST", 1)
    monkeypatch.setattr(model, "logits_after", lambda ids, keep: rows.append(len(ids)) or forward(ids, keep))
    for found, wanted in zip(batched.estimate_many(written, workers=2), expected, strict=True):
        assert (found.status, found.spans) == (wanted.status, wanted.spans)
        assert np.log(found.p_value or 1) == pytest.approx(np.log(wanted.p_value or 1), rel=0.01)
    assert max(rows) > 1


def test_a_proxy_strengthens_the_evidence_of_predictable_text(writer, model):
    corpus = wmprop.generate(writer, 8, key=KEY, length=100, temperature=0.6, seed=3)
    written = [writer.tokenizer.decode(tokens.tolist()) for tokens in corpus.tokens]
    plain, helped = (
        np.log([wmprop.TextEstimator(WRITER, key=KEY, proxy=proxy).estimate(text).p_value for text in written]).sum()
        for proxy in (None, model)
    )
    assert helped < 1.1 * plain


@pytest.mark.parametrize(
    ("name", "most"), [("qwen7b", 0.04), ("qwen1.5b", 0.02), ("smol360m", 0.11), ("smol135m-cold", 1)]
)
def test_chat_models_hybrids(data, name, most):
    hybrids = [(one["text"], one["watermarked_chars"]) for one in texts.records(data / "chat/hybrids.jsonl")[name]]
    estimator = texts.chat_estimator(data, name)
    figures, (low, high) = texts.judge(estimator, hybrids), estimator.whole().passage_interval
    assert figures["error"] <= most
    assert min(figures["coverage"], figures["its coverage"]) >= 0.9
    assert (
        low
        <= sum(end - start for _, spans in hybrids for start, end in spans) / sum(len(t) for t, _ in hybrids)
        <= high
    )
