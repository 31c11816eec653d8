"""The contract of every scheme, and the kernels' agreement with each other."""

import numpy as np
import pytest
import torch
from helpers import synthetic
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from transformers import SynthIDTextWatermarkLogitsProcessor, TopKLogitsWarper, TopPLogitsWarper

from wmprop import plugins
from wmprop.generation.kernels import cpu, cpu_tournament, device, floats
from wmprop.watermark import keyed

METHODS = plugins.names("method")
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]
DISTORTING = ["greenred"]
NONE = np.empty(0, np.int64)


def noise(count):
    return keyed.private_states(np.arange(count), 0, 1)


@pytest.mark.parametrize("method", [method for method in METHODS if method not in DISTORTING])
def test_the_token_distribution_is_unchanged_over_keys(method):
    chances, count = np.array([0.5, 0.02, 0.2, 0.08, 0.15, 0.05]), 6000
    scheme, logits, context = (
        plugins.build("method", method, {}),
        np.log(chances, dtype=np.float32)[None],
        np.array([[1, 2, 3, 4]]),
    )
    draws = [scheme.sample(cpu, logits.copy(), key, context, state[None])[0] for key, state in enumerate(noise(count))]
    assert stats.chisquare(np.bincount(draws), chances * count).pvalue > 0.001


def test_greenred_favours_green_by_delta():
    count, scheme = 20_000, plugins.build("method", "greenred", {"gamma": 0.25, "delta": 1.5})
    contexts = np.arange(count)[:, None]
    tokens = scheme.sample(cpu, np.zeros((count, 500), np.float32), 3, contexts, noise(count))
    green = np.mean(scheme.pivots(3, contexts, tokens) > 0.75)
    assert green == pytest.approx(special.expit(special.logit(0.25) + 1.5), abs=0.012)


def test_the_tournament_is_that_of_transformers():
    count, logits = 20_000, np.random.default_rng(0).normal(size=(1, 8)).astype(np.float32)
    states = keyed.states(5, np.ones((count, 4)))
    bits = (keyed.vocabulary_words(states[0], 8)[None, :, None] >> np.arange(3)) & 1
    theirs = SynthIDTextWatermarkLogitsProcessor.update_scores(None, torch.tensor(logits), torch.tensor(bits))
    drawn = np.bincount(cpu.tournament(logits.repeat(count, 0), states, 3, noise(count)), minlength=8)
    assert np.allclose(drawn / count, theirs.exp()[0], atol=0.012)


@pytest.mark.parametrize("depth", [1, 10, 17, 30, 32])
def test_a_tournament_by_fields_has_the_winners_of_one_by_layers(depth):
    rng, by_fields = np.random.default_rng(depth), 0
    for spread, state in zip(rng.uniform(0, 12, 300), noise(300), strict=True):
        logits, words = (spread * rng.normal(size=5000)).astype(np.float32), keyed.vocabulary_words(state, 5000)
        logits[1:][rng.random(4999) < rng.random()] = -np.inf
        weights, share = floats.softmax_weights(logits)[0], np.float32(rng.random())
        by_fields += cpu_tournament.by_fields(weights, words, depth, share)[1] > cpu_tournament.CLOSE
        assert cpu_tournament.play(logits, words, depth, share) == cpu_tournament.by_layers(
            weights, words, depth, share
        )
    assert by_fields > 270


@pytest.mark.parametrize("method", METHODS)
def test_pivots_are_uniform_without_the_watermark_and_high_with_it(method):
    pivots, watermarked = synthetic(method, 0.5)
    marked, plain = (pivots.flat[pivots.flat_scored & (watermarked.ravel() == state)] for state in (True, False))
    assert stats.kstest(plain, "uniform").pvalue > 0.001
    assert marked.mean() > 0.6


@pytest.mark.parametrize("place", DEVICES)
@pytest.mark.parametrize("size", [3, 1001, 50_257])
@pytest.mark.parametrize("method", METHODS)
def test_the_device_mirror_draws_the_same_tokens(method, size, place):
    rng = np.random.default_rng(size)
    logits, contexts = (3 * rng.normal(size=(16, size))).astype(np.float32), rng.integers(1000, size=(16, 4))
    logits[:, 1] = -np.inf
    scheme, key = plugins.build("method", method, {}), 2**64 - 5
    mirrored = scheme.sample(device, torch.tensor(logits, device=place), key, contexts, noise(16))
    assert scheme.sample(cpu, logits, key, contexts, noise(16)).tolist() == mirrored.tolist()


@pytest.mark.parametrize("place", DEVICES)
def test_uniforms_are_the_same_bits_everywhere(place):
    states, logits = noise(3), np.zeros((3, 1003), np.float32)
    one_by_one = np.array([keyed.uniforms(states, token) for token in range(1003)]).T
    assert np.array_equal(cpu.uniforms(logits, states), one_by_one)
    assert np.array_equal(device.uniforms(torch.tensor(logits, device=place), states).cpu(), one_by_one)


@given(st.integers(0, 1000), st.integers(0, 60), st.sampled_from([0.05, 0.5, 0.9, 1.0]), st.sampled_from([50, 6000]))
def test_truncation_is_that_of_transformers(seed, top_k, top_p, size):
    logits = (4 * np.random.default_rng(seed).normal(size=(2, size))).astype(np.float32)
    expected = torch.tensor(logits) * 1.25
    expected = TopKLogitsWarper(top_k)(None, expected) if top_k else expected
    expected = TopPLogitsWarper(top_p)(None, expected) if top_p < 1 else expected
    settings = np.arange(2), np.full(2, 1.25, np.float32), size, NONE, top_k, top_p
    assert np.array_equal(cpu.prepare(logits, *settings), expected)
    assert torch.equal(device.prepare(torch.tensor(logits), *settings), expected)


def test_rivals_agree_between_devices():
    logits = np.random.default_rng(0).normal(size=(5, 900)).astype(np.float32)
    arguments = noise(5), np.arange(5), np.array([0.7, 2], np.float32)
    assert np.allclose(cpu.rivals(logits, *arguments), device.rivals(torch.tensor(logits), *arguments), atol=1e-4)
