"""If a change is meant to alter what these tests pin, run `python tests/golden.py` and read its diff."""

import json

import golden
import pytest

from sweeps.stages.text_code import SAME_TEXT

EXPECTED = json.loads(golden.GOLDEN.read_bytes())
PARTS = [golden.ENGINE, *golden.SCHEMES]


@pytest.mark.parametrize("part", PARTS)
def test_the_same_tokens_are_drawn(part):
    golden.write_models()
    assert golden.tokens(part) == EXPECTED["text"][part]["tokens"]


@pytest.mark.parametrize("part", PARTS)
def test_the_cache_knows_that_todays_code_draws_them(part):
    """Otherwise users' generated text would be thrown away for a change that did not alter it."""
    known, fingerprint = json.loads(SAME_TEXT.read_bytes()), golden.fingerprint(part)
    assert known.get(fingerprint, "unknown: run `python tests/golden.py`") == EXPECTED["text"][part]["since"]


@pytest.mark.parametrize("cell", golden.CELLS)
def test_each_metric_is_as_it_was(cell):
    golden.write_models()
    assert golden.metrics(cell) == pytest.approx(EXPECTED["metrics"][cell], rel=1e-3, abs=1e-6)


def test_text_is_kept_only_where_its_tokens_are():
    def part(fingerprint, tokens):
        return {"fingerprint": fingerprint, "tokens": tokens}

    def since(**now):
        before = {name: part("old", "same") | {"since": None} for name in now}
        return [one["since"] for one in golden.carry_over(before, now).values()]

    assert since(engine=part("new", "same"), gumbel=part("new", "same")) == [None, None]
    assert since(engine=part("old", "same"), gumbel=part("new", "other")) == [None, "new"]
    assert since(engine=part("new", "same"), gumbel=part("old", "other"))[0] == "new"
