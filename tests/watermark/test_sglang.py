"""SGLang's keyings: its own vectors, and text that we write with them."""

import json

import numpy as np
import pytest
import torch
from scipy import special, stats

import wmprop
from wmprop import Watermark
from wmprop.generation.kernels import cpu, device
from wmprop.watermark import keyed

SETTINGS = [("gumbel", {}), ("gumbel", {"mixing_probability": 0.3}), ("synthid", {"depth": 9})]


def test_keyed_values_equal_sglangs_bit_for_bit(data):
    for known in json.loads((data / "sglang.json").read_text("utf-8")):
        watermark = Watermark.from_engine(known["config"], engine="sglang")
        pivots = watermark.score([[*vector["context"], vector["token"]] for vector in known["vectors"]])
        last = pivots.offsets[1:] - 1
        if known["algorithm"] == "gumbel":
            assert pivots.flat[last].tolist() == [vector["u"] for vector in known["vectors"]]
        else:
            contexts, tokens = (
                np.array([vector[name] for vector in known["vectors"]]) for name in ("context", "token")
            )
            bits = watermark.scheme.bits(watermark.key, contexts, tokens[:, None])[:, 0]
            assert ["".join(map(str, row)) for row in bits] == [vector["g"] for vector in known["vectors"]]


@pytest.mark.parametrize(("method", "options"), SETTINGS)
def test_the_watermark_keeps_the_models_distribution_on_both_kernels(method, options):
    watermark, rng = Watermark.create(method, key=5, keying="sglang", **options), np.random.default_rng(0)
    row = np.array([2, 1, 0, -1, -np.inf, 0.5], np.float32)
    logits, contexts = np.tile(row, (4000, 1)), rng.integers(50_000, size=(4000, 4))
    noise = keyed.private_states(np.arange(4000), 0, 1)
    tokens = watermark.scheme.sample(cpu, logits.copy(), watermark.key, contexts, noise)
    counts, possible = np.bincount(tokens, minlength=6), np.isfinite(row)
    assert counts[~possible] == 0
    assert stats.chisquare(counts[possible], 4000 * special.softmax(row[possible].astype(float))).pvalue > 0.001
    assert watermark.scheme.sample(device, torch.tensor(logits), watermark.key, contexts, noise).tolist() == list(
        tokens
    )


@pytest.mark.parametrize(("method", "options"), SETTINGS)
def test_pivots_are_distributed_as_under_our_own_keying(method, options):
    samples = []
    for settings in ({"keying": "sglang", **options}, options if method == "synthid" else {}):
        tokens = wmprop.generate("synthetic", 20, method, key=5, **settings).tokens
        pivots = wmprop.score(tokens, method, key=5, **settings)
        samples.append(pivots.flat[pivots.flat_scored])
    assert samples[0].mean() > 0.6
    assert stats.ks_2samp(*samples).pvalue > 0.001


@pytest.mark.parametrize(("method", "options"), SETTINGS)
def test_human_pivots_are_uniform(human_tokens, method, options):
    pivots = wmprop.score(np.concatenate(human_tokens), method, key=42, keying="sglang", **options)
    assert stats.kstest(pivots.flat[pivots.flat_scored], "uniform").pvalue > 0.001


@pytest.mark.parametrize(("limit", "is_keyed"), [(0.4, False), (0.6, True)])
def test_a_likelier_token_than_max_probability_is_drawn_without_the_key(limit, is_keyed):
    watermark = Watermark.from_engine({"key": "5", "max_probability": limit})
    logits, contexts = np.tile(np.log([0.5, 0.3, 0.2], dtype=np.float32), (2000, 1)), np.arange(8000).reshape(-1, 4)
    tokens = watermark.scheme.sample(cpu, logits, watermark.key, contexts, keyed.private_states(np.arange(2000), 0, 1))
    assert (watermark.scheme.pivots(watermark.key, contexts, tokens).mean() > 0.55) == is_keyed


@pytest.mark.parametrize("seed", range(4))
def test_correlated_layers_do_not_make_a_large_unwatermarked_corpus_significant(seed):
    rng = np.random.default_rng(seed)
    watermark = Watermark.from_engine({"keys": rng.choice(10**6, 30, replace=False).tolist()}, engine="sglang")
    pivots = watermark.score(rng.integers(50_000, size=10**6))
    assert pivots.layers is None
    assert np.mean(pivots.flat[4:] > 0.99) == pytest.approx(0.01, rel=0.07)
    assert -np.log1p(-pivots.flat[4:]).mean() < 1.002  # two standard errors
