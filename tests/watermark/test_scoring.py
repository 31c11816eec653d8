import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import wmprop
from wmprop import plugins
from wmprop.estimation.stats.phrases import distinct
from wmprop.watermark import repeats
from wmprop.watermark.schemes.dual_key_gumbel import derive_keys

METHODS = plugins.names("method")


def test_keyed_uniforms_equal_vllm_bit_for_bit(data):
    known = json.loads((data / "vllm_vectors.json").read_text())
    for vector in known["vectors"]:
        width = vector["context_width"]
        pivots = wmprop.score(vector["tokens"], key=vector["key"], context_width=width)
        assert pivots.values[0][width:].tolist() == vector["uniforms"]
    for keys in known["derived_keys"]:
        assert derive_keys(keys["key"]) == [keys["key_a"], keys["key_b"]]


def test_paper_keying_reproduces_the_authors_pivots(authors):
    for name in (name for name in authors if name.endswith("_tokens")):
        pivots = wmprop.score(authors[name][::5], key=15485863, keying="paper")
        assert np.array_equal(np.array(pivots.values)[:, 4:], authors[name.replace("tokens", "pivots")][::5, 4:])


@pytest.mark.parametrize("method", METHODS)
def test_human_pivots_are_uniform(human_tokens, method):
    pivots = wmprop.score(human_tokens, method, key=42)
    values = pivots.flat[distinct(pivots)]
    assert len(values) > 100_000
    assert stats.kstest(values, "uniform").pvalue > 0.001


@given(st.lists(st.lists(st.integers(0, 3), max_size=30), min_size=1, max_size=4), st.integers(1, 6))
def test_scored_positions_have_a_full_new_context(documents, width):
    pivots = wmprop.score(documents, key=1, context_width=width)
    for tokens, values, scored in zip(documents, pivots.values, pivots.scored, strict=True):
        contexts = [tuple(tokens[index - width : index]) if index >= width else None for index in range(len(tokens))]
        assert scored.tolist() == [
            one is not None and one not in contexts[:index] for index, one in enumerate(contexts)
        ]
        assert np.array_equal(values, wmprop.score(tokens, key=1, context_width=width).values[0], equal_nan=True)


def test_every_shape_of_input_scores_alike():
    matrix = np.random.default_rng(0).integers(60_000, size=(3, 20))
    expected = wmprop.score(matrix, key=1).flat
    for form in (
        matrix.tolist(),
        list(matrix),
        matrix.astype(np.uint16),
        torch.tensor(matrix),
        np.asfortranarray(matrix),
    ):
        assert np.array_equal(wmprop.score(form, key=1).flat, expected, equal_nan=True)


@pytest.mark.parametrize(
    ("tokens", "options", "message"),
    [
        ("some text", {}, "must be numbers"),
        ([0.5, 0.2], {}, "token ids"),
        ([1, -100], {}, "token ids"),
        ([1, 2], {"method": "gumball"}, "choose from"),
        ([1, 2], {"gamma": 0.5}, "no option 'gamma'"),
        ([1, 2], {"context_width": 0}, "context_width"),
        ([1, 2], {"method": "inverse", "keying": "paper"}, "choose from gumbel"),
    ],
)
def test_bad_input_is_named(tokens, options, message):
    with pytest.raises(wmprop.InputError, match=message):
        wmprop.score(tokens, key=1, **options)


def test_the_key_is_never_shown():
    assert "123456789" not in repr(wmprop.Watermark.create(key=123456789))
    with pytest.raises(wmprop.InputError) as refusal:
        wmprop.score([1, 2], key="123456789")
    assert "123456789" not in str(refusal.value)


def test_scoring_and_estimating_load_no_heavy_library():
    code = """
import sys, wmprop
wmprop.estimate(wmprop.score(range(500), key=1, keying="paper"))
print(sorted({"torch", "transformers", "ray", "mlflow", "hydra"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_repeats_in_a_very_long_document_are_found_in_parts(monkeypatch):
    documents = np.random.default_rng(0).integers(7, size=(2, 3000))
    expected = wmprop.score(documents, key=1).flat_scored
    monkeypatch.setattr(repeats, "MOST_IN_TABLE", 500)
    assert np.array_equal(wmprop.score(documents, key=1).flat_scored, expected)
