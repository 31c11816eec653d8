"""Many texts give the same results and total, one by one, in processes, or in parts that are merged."""

import json
import multiprocessing
import os
import pickle
import subprocess
import sys

import numpy as np
import psutil
import pytest
from essays import GPT2, KEY, marked, tokenizer, written

import wmprop
from wmprop.documents import batches

SYNTHID = {"ngram_len": 5, "keys": list(range(100, 130))}


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(batches, "FIRST", 1)
    monkeypatch.setattr(batches, "BATCH", 4000)


def corpus(watermark):
    """With texts that are repeated, changed, long, tiny or without any token."""
    plain, own = [written(None, 120, seed) for seed in range(12)], written(watermark.keyings[0], 100)
    odd = [own.replace("'", "\u2019"), plain[3], "\n".join([*plain, own, *plain]), "a", "\u200b"]
    return [*plain[:6], f"{plain[0]} {own}", *odd, *plain[6:]]


def numbers(total):
    return (total.passage_share, *total.passage_interval, total.proportion, *total.interval, np.log(total.p_value))


@pytest.mark.parametrize("case", ["gumbel", "keyings", "reference"])
def test_the_results_and_the_total_do_not_depend_on_how_the_work_is_divided(case):
    watermark = wmprop.Watermark.from_engine(SYNTHID) if case == "keyings" else wmprop.Watermark.create(key=KEY)
    reference = watermark.score(tokenizer().encode(marked()).ids) if case == "reference" else None
    single, batched, merged = (wmprop.TextEstimator(tokenizer(), watermark, reference=reference) for _ in range(3))
    texts = corpus(watermark)
    expected = [single.estimate(text).to_json() for text in texts]
    assert [result.to_json() for result in batched.estimate_many(texts, workers=2)] == expected
    assert not multiprocessing.active_children()
    parts = [pickle.loads(pickle.dumps(batched.estimate_part(part))) for part in (texts[:1], texts[1:9], texts[9:])]
    assert [result.to_json() for results, _ in parts for result in results] == expected
    for _, subtotal in parts:
        merged.merge(subtotal)
    for total in (batched.whole(), merged.whole()):
        assert numbers(total) == pytest.approx(numbers(single.whole()), rel=1e-9)
        assert (total.documents, total.documents_found) == (len(texts), 3)


def test_a_text_that_stands_in_many_parts_is_evidence_only_once():
    estimator, p_values = wmprop.TextEstimator(tokenizer(), key=KEY), []
    _, subtotal = estimator.estimate_part([written(None, 120, seed) for seed in range(12)])
    for _ in range(20):
        estimator.merge(subtotal)
        p_values.append(estimator.whole().p_value)
    assert p_values == pytest.approx(p_values[:1] * 20)
    assert 0.001 < p_values[0] < 0.5  # so twenty times the same evidence would have been a finding
    assert str(KEY).encode() not in pickle.dumps(subtotal)
    assert KEY.to_bytes(5, "little") not in pickle.dumps(subtotal)


def test_processes_that_are_not_forked_give_the_same(monkeypatch):
    monkeypatch.setattr(batches, "START_METHOD", "spawn")
    estimator, texts = (
        wmprop.TextEstimator(tokenizer(), key=KEY),
        [marked(), *[written(None, 700) + "<|endoftext|>"] * 2],
    )
    estimator.tokenizer.encode_special_tokens = True
    assert estimator.estimate_many(texts, workers=2)[1].to_json() == estimator.estimate(texts[1]).to_json()


def test_a_stream_reads_little_ahead_and_goes_on_past_a_bad_text():
    estimator, texts = wmprop.TextEstimator(tokenizer(), key=KEY), iter([written(), " ", None] * 1000)
    stream = estimator.stream(texts, workers=2)
    results = [next(stream) for _ in range(7)]
    stream.close()
    assert [isinstance(result, wmprop.InputError) for result in results] == [False, True, True] * 2 + [False]
    assert len(list(texts)) > 2900
    assert not multiprocessing.active_children()


def test_one_worker_answers_each_text_before_it_reads_the_next():
    texts = iter([written()] * 10)
    stream = wmprop.TextEstimator(tokenizer(), key=KEY).stream(texts, workers=1)
    assert len([next(stream) for _ in range(3)]) + len(list(texts)) == 10


@pytest.mark.parametrize(("quota", "most"), [("50000 100000", 1), ("max 100000", batches.MOST_FED)])
def test_a_container_gets_no_more_workers_than_it_has_time_for(monkeypatch, tmp_path, quota, most):
    expected = min(len(psutil.Process().cpu_affinity()) if sys.platform == "linux" else os.cpu_count(), most)
    (tmp_path / "cpu.max").write_text(quota)
    monkeypatch.setattr(batches, "CPU_QUOTA", tmp_path / "cpu.max")
    assert batches.cores() == expected


def test_a_worker_that_dies_is_an_error_and_no_hang():
    with pytest.raises(OSError, match="worker process has died"):
        list(batches.each(lambda _: os._exit(1), ["a" * 4000] * 2, 2))


def test_bad_input_is_refused_before_any_work():
    estimator = wmprop.TextEstimator(tokenizer(), key=KEY)
    other = wmprop.TextEstimator(tokenizer(), key=KEY, context_width=3)
    for call, message in (
        (lambda: estimator.estimate_many([marked(), ""]), "text 1: it is empty"),
        (lambda: estimator.estimate_many(marked()), "several texts"),
        (lambda: estimator.estimate_many([marked()], workers=0), "workers"),
        (lambda: estimator.merge(other), "subtotal"),
        (lambda: estimator.merge(other.estimate_part([marked()])[1]), "other watermark settings"),
    ):
        with pytest.raises(wmprop.InputError, match=message):
            call()
    assert (estimator.estimate_many([]), estimator.documents) == ([], 0)


def test_the_commands_workers_keep_the_order_and_end_with_it(tmp_path):
    rows = [json.dumps({"id": index, "text": written() * (index != 150)}) for index in range(5000)]
    (tmp_path / "texts.jsonl").write_text("\n".join(rows))
    (tmp_path / "key").write_text(str(KEY))
    options = f"estimate texts.jsonl --json --workers 2 --key-file key --tokenizer {GPT2}".split()
    command = [sys.executable, "-c", "from wmprop.cli import main; main()", *options]
    with psutil.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as process:
        results = [json.loads(process.stdout.readline()) for _ in range(200)]
        workers = process.children()
        process.kill()
    assert [(one["id"], one["status"] == "error") for one in results] == [(id, id == 150) for id in range(200)]
    assert len(workers) >= 2
    _, left = psutil.wait_procs(workers, 3)
    assert all(one.status() == psutil.STATUS_ZOMBIE for one in left)
