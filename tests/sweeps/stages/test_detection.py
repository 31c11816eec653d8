import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from planning import SYNTHETIC, compute, plan
from scipy.stats import mannwhitneyu

from sweeps.stages import detection, quality

SCORES = st.lists(st.sampled_from([0.0, 1e-9, 0.01, 0.3, 0.5, 1.0]), min_size=1, max_size=30).map(np.array)


@given(SCORES, SCORES)
def test_auc_is_the_rank_statistic(positives, negatives):
    pairs = mannwhitneyu(negatives, positives, method="asymptotic").statistic
    assert detection.auc(positives, negatives) == pytest.approx(pairs / len(positives) / len(negatives))


def test_the_curve_holds_its_false_positive_rates():
    rng = np.random.default_rng(0)
    curves = np.array([detection.roc(rng.random(100), rng.random(120)) for _ in range(1000)])
    reached = detection.ROC_RATES >= 1 / 121
    assert np.isnan(curves[:, ~reached]).all()
    rates, found = detection.ROC_RATES[reached], curves[:, reached].mean(axis=0)
    assert (found <= rates * 1.05).all() and (found >= rates - 1 / 121 - 0.003).all() and found[-1] == 1


def test_repetition_counts_phrases_that_a_document_has_had():
    each, together = quality.repetition([np.arange(7), np.tile([1, 2], 4), np.arange(3), np.arange(4)])
    assert np.array_equal(each, [0, 3 / 5, np.nan, 0], equal_nan=True) and together == 3 / 10


def test_true_and_false_positives_stand_apart():
    planned, results = compute(*SYNTHETIC, "length=80", "epsilon=0,1", "estimator=[ini]")
    plain, marked = (results[cell.stage.key] for cell in planned.cells)
    assert {"ini/found", "ini/auc"}.isdisjoint(plain.notes["metrics"]) and "roc/ini" not in plain.arrays
    assert plain.notes["metrics"]["ini/false_alarms"] == plain.notes["metrics"]["passage_truth"] == 0
    metrics = marked.notes["metrics"]
    assert metrics["ini/found"] == metrics["ini/auc"] == metrics["ini/true_positives"] == metrics["passage_truth"] == 1
    # The three unwatermarked documents were scored under 34 keys.
    negatives = results[planned.cells[1].stage.negatives[0].key].arrays["documents"]["p_value"]
    assert len(set(negatives)) > 90 and len(negatives) == 102 and metrics["ini/false_alarms"] <= 0.04


def test_a_document_whose_watermark_was_edited_away_is_a_miss():
    planned, results = compute(*SYNTHETIC, "epsilon=1", "edit=substitute", "edit_rate=1", "estimator=[ini]")
    metrics = results[planned.cells[0].stage.key].notes["metrics"]
    assert metrics["truth"] == metrics["ini/found"] == 0 and metrics["ini/auc"] < 0.9


def test_the_unwatermarked_corpus_matches_and_is_shared():
    cells = plan(*SYNTHETIC, "method=gumbel,inverse", "epsilon=0,0.5,1", "edit=delete").cells
    assert {cell.unwatermarked and cell.unwatermarked.parts for cell in cells} == {None, cells[0].corpus.parts}
    assert plan(*SYNTHETIC, "negatives=0").cells[0].unwatermarked is None


def test_pasted_passages_are_measured():
    overrides = ["length=400", "epsilon=1", "edit=splice", "edit_rate=0.5", "edit.span=200", "negatives=0"]
    planned, results = compute(*SYNTHETIC, *overrides, "estimator=[ini,adaptive]")
    metrics = results[planned.cells[0].stage.key].notes["metrics"]
    assert metrics["passage_truth"] == 0.5 and "ini/passage_iou" not in metrics
    assert metrics["adaptive/passage_abs_error"] < 0.05 and metrics["adaptive/passage_iou"] > 0.9
    assert "passage_truth" not in compute(*SYNTHETIC, "negatives=0")[1].popitem()[1].notes["metrics"]
