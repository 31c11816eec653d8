"""`TextEstimator` on each engine's text, and on people's."""

import json
import textwrap

import numpy as np
import pytest
from essays import GPT2, KEY, covered, marked, tokenizer, written

import wmprop
from wmprop.documents import candidates
from wmprop.watermark.keyings.sglang_gumbel import SglangGumbel

SYNTHID = {"ngram_len": 5, "keys": np.random.default_rng(0).choice(10_000, 30, replace=False).tolist()}


def errors(estimator, records):
    """Of each passage share, against the characters that are known to be watermarked."""
    truths = [np.diff(record["watermarked_chars"] or [0, 0]).sum() / len(record["text"]) for record in records]
    return np.abs(np.subtract([estimator.estimate(record["text"]).passage_share for record in records], truths))


def test_vllms_hybrids_from_the_text_alone(data):
    records = [json.loads(line) for line in (data / "vllm_hybrid.jsonl").read_text("utf-8").splitlines()]
    assert errors(wmprop.TextEstimator(GPT2, key=42), records).mean() <= 0.03


def test_sglangs_hybrids_from_the_json_alone(data):
    for known in json.loads((data / "sglang.json").read_text("utf-8")):
        estimator = wmprop.TextEstimator(GPT2, wmprop.Watermark.from_engine(known["config"]))
        assert errors(estimator, known["documents"]).mean() <= 0.05


def test_the_keying_that_matched_is_named_and_its_p_value_corrected():
    watermark = wmprop.Watermark.from_engine(SYNTHID)
    estimator = wmprop.TextEstimator(tokenizer(), watermark)
    for keying in watermark.keyings:
        text = written(keying, 100)
        result, alone = estimator.estimate(text), wmprop.TextEstimator(tokenizer(), keying).estimate(text)
        assert result.keying == keying.keying_name
        assert result.p_value / alone.p_value == pytest.approx(len(watermark.keyings))


@pytest.mark.parametrize("config", [SYNTHID, {"keys": SYNTHID["keys"][:10] * 3}, SYNTHID | {"sampling_table_size": 64}])
def test_human_text_stays_human_under_every_reading_and_keying(human_texts, config):
    estimator = wmprop.TextEstimator(tokenizer(), wmprop.Watermark.from_engine(config))
    mailed = ["\r\n".join(textwrap.wrap(text.replace("'", "\u2019"), 72)) for text in human_texts[:300]]
    assert sum(estimator.estimate(text).p_value <= 0.01 for text in mailed) <= 8  # 3 are expected
    assert not estimator.whole().found


def test_a_text_too_long_to_keep_its_readings_gives_the_same(monkeypatch):
    estimator, text = wmprop.TextEstimator(tokenizer(), key=KEY), marked().replace("'", "\u2019")
    expected = estimator.estimate(text).to_json()
    monkeypatch.setattr(candidates, "LONGEST_KEPT", 10)
    assert estimator.estimate(text).to_json() == expected


@pytest.fixture
def sglang(monkeypatch):
    monkeypatch.setattr(SglangGumbel, "marked_contexts", 500)
    return wmprop.Watermark.from_engine({"key": f"{KEY:x}"})


def test_an_answer_past_sglangs_limit_is_not_assessed_rather_than_human(sglang):
    estimator, start, rest = wmprop.TextEstimator(tokenizer(), sglang), written(sglang, 400), written(None, 600, 1)
    result = estimator.estimate(f"{start} {rest}")
    assert covered(result.unassessed, len(start), len(start + rest)) > 0.95
    assert (result.status, "first 500 distinct contexts" in result.message) == ("lower_bound", True)
    estimator.estimate(written(sglang))
    for whole in (result, estimator.whole()):
        assert whole.passage_share < 0.6 < 0.95 < whole.passage_interval[1]


def test_a_passage_pasted_past_sglangs_limit_is_found(sglang):
    before, passage = written(None, 900, 2), written(sglang, 100)
    result = wmprop.TextEstimator(tokenizer(), sglang).estimate(f"{before} {passage} {written(None, 200, 1)}")
    assert covered(result.spans, len(before), len(before + passage)) > 0.85
    assert (result.status, result.past_limit) == ("ok", 0)
    assert "a longer answer" in result.message


@pytest.mark.parametrize("method", ["gumbel", "dual_key_gumbel"])
def test_passages_cover_text_from_speculative_decoding(model, method):
    # Accepted drafts carry no watermark under one key, and under two the token's role picks the key, not alpha.
    options = {"epsilon": 0.4} if method == "gumbel" else {"alpha": 0.4}
    written = wmprop.generate(model, 8, method, key=KEY, length=200, **options).tokens
    estimator = wmprop.TextEstimator(tokenizer(), method=method, key=KEY)
    assert np.median([estimator.estimate(tokenizer().decode(row.tolist())).passage_share for row in written]) > 0.9


def test_any_failure_of_replay_falls_back(model, monkeypatch):
    def fail(*_):
        raise RuntimeError("this model cannot be run")

    expected = wmprop.TextEstimator(tokenizer(), key=KEY).estimate(marked())
    monkeypatch.setattr(model, "logits_after", fail)
    result = wmprop.TextEstimator(tokenizer(), key=KEY, model=model).estimate(marked())
    assert (result.proportion, "estimated without it" in result.message) == (expected.proportion, True)
