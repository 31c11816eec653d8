"""A corpus that is scored as a reader gets it."""

import pytest
import torch
from helpers import MODEL
from planning import SMALL, SYNTHETIC, compute, plan

import wmprop
from sweeps.stages.base import Given
from wmprop import InputError

SPLICED = ["length=96", "epsilon=1", "edit=splice", "edit_rate=0.5", "edit.span=48", "reference.documents=0"]


@pytest.fixture(scope="module")
def sweep():
    overrides = ["scoring=tokens,text", "estimator=[ini,adaptive]", "negatives=6", "judge=distilgpt2"]
    planned, results = compute(*SMALL, *SPLICED, *overrides)
    return *planned.cells, Given(results)


def test_the_answers_are_those_of_the_command(sweep):
    _, cell, given = sweep
    result, estimator = given[cell.stage], wmprop.TextEstimator(MODEL, key=42)
    estimates = [estimator.estimate(text) for text in given.strings(cell.corpus.written)]
    answers = result.arrays["answers/adaptive"]
    assert answers["passage_share"].tolist() == [one.passage_share for one in estimates]
    assert answers["p_value"].tolist() == [one.p_value for one in estimates]
    assert result.notes["metrics"]["adaptive/passage_share"] == estimator.whole().passage_share > 0.3
    for sample, one in zip(result.notes["samples"], estimates, strict=True):
        assert [tuple(span) for span in sample["estimates"]["adaptive"]] == one.spans


def visible(sample):
    """The characters of its passages, but for blanks: a run of those is tokenized differently."""
    return {at for span in sample["passages"] for at in range(*span) if not sample["text"][at].isspace()}


def test_the_truth_survives_the_way_through_text(sweep):
    tokens, text = (sweep[2][cell.stage].notes for cell in sweep[:2])
    assert text["metrics"]["truth"] == pytest.approx(tokens["metrics"]["truth"], abs=0.05)
    assert text["metrics"]["passage_truth"] == pytest.approx(0.5, abs=0.1)
    for ours, theirs in zip(text["samples"], tokens["samples"], strict=True):
        assert (ours["text"], ours["prompt"]) == (theirs["text"], theirs["prompt"])
        assert len(visible(ours) ^ visible(theirs)) < 15


def test_no_parent_of_an_estimate_holds_a_truth(sweep):
    _, cell, given = sweep
    parents = [parent for stage in (*cell.stage.estimates, *cell.stage.negatives) for parent in stage.parents]
    assert {"watermarked", "passage"}.isdisjoint(name for parent in parents for name in given[parent].arrays)


def test_perplexity_is_the_judges_own(sweep):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    _, cell, given = sweep
    tokenizer, judge = AutoTokenizer.from_pretrained(MODEL), AutoModelForCausalLM.from_pretrained(MODEL)
    ids = torch.tensor([[tokenizer.bos_token_id, *tokenizer.encode(given.strings(cell.corpus.written)[0])]])
    expected = judge(ids, labels=ids).loss.exp().item()
    assert given[cell.stage].arrays["perplexity"][0] == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ([*SYNTHETIC, "scoring=text"], "synthetic has no tokenizer"),
        ([*SYNTHETIC, "judge=distilgpt2"], "synthetic has no tokenizer"),
        ([*SMALL, "judge=synthetic"], "judge"),
        ([*SMALL, "scoring=words"], "scoring should be"),
    ],
)
def test_what_cannot_be_read_is_refused_in_the_plan(overrides, message):
    with pytest.raises(InputError, match=message):
        plan(*overrides)
