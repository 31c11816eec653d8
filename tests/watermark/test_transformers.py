"""transformers' keyings, against its own code."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from scipy import stats
from transformers import SynthIDTextWatermarkingConfig, WatermarkDetector, WatermarkingConfig

from wmprop import Watermark
from wmprop.watermark.keyings import sampling_table

KEYS = np.random.default_rng(0).choice(1000, 30, replace=False).tolist()
TOKENS = np.random.default_rng(1).integers(150_000, size=300)


def synthid(keys=KEYS, device="cpu", **fields):
    return Watermark.from_engine({"ngram_len": 5, "keys": keys, **fields}, engine="transformers", device=device)


@pytest.mark.parametrize(
    ("keys", "size", "seed"), [(KEYS, 2**16, 0), ([-7, 2**63 - 1, 12], 100_003, 5), (KEYS[:9], 2**17, 2**40 + 3)]
)
def test_synthid_bits_are_those_of_transformers(keys, size, seed):
    config = SynthIDTextWatermarkingConfig(5, keys, sampling_table_size=size, sampling_table_seed=seed)
    theirs = config.construct_processor(0, torch.device("cpu")).compute_g_values(torch.tensor(TOKENS[None]))[0]
    layers = Watermark.from_engine(config.to_dict(), device="cpu").score(TOKENS).layers[4:]
    assert np.array_equal(np.unpackbits(layers, axis=1, count=len(keys), bitorder="little"), theirs)


def test_the_cuda_table_has_its_known_start_and_count():
    table = synthid(device="cuda").scheme.table
    assert "".join(map(str, table[:64])) == "1110101101010000010101110100110101000100001001110111110011111111"
    assert table.sum() == 32_787


def test_a_small_gpu_starts_the_table_alike_and_ends_it_otherwise():
    large, small = (keying.scheme.table for keying in synthid(device="cuda").keyings)
    assert np.array_equal(large[:40_960], small[:40_960])
    assert np.mean(large[40_960:] == small[40_960:]) == pytest.approx(0.5, abs=0.02)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize(("size", "seed"), [(2**16, 0), (1000, 2**40 + 3), (2**22, 7)])
def test_the_cuda_table_is_torchs_own(size, seed):
    gpu = torch.cuda.get_device_properties(0)
    theirs = torch.randint(0, 2, (size,), generator=torch.Generator("cuda").manual_seed(seed), device="cuda")
    threads = gpu.multi_processor_count * gpu.max_threads_per_multi_processor
    assert np.array_equal(sampling_table.coin_flips(size, seed, threads), theirs.cpu().numpy())


@pytest.mark.parametrize(
    ("keys", "size"),
    [
        (KEYS, 2**16),
        (KEYS[:10] * 3, 2**16),
        ([5, 5 + 2**16, 5 + 2**17, 9], 2**16),
        ([7] * 30, 2**16),
        (KEYS, 64),
        (KEYS, 100),
        (list(range(30)), 1024),
    ],
)
def test_unwatermarked_pivots_are_uniform_whatever_the_keys_and_the_table(keys, size):
    pivots = synthid(keys, sampling_table_size=size).score(np.random.default_rng(2).integers(50_000, size=200_000))
    assert stats.kstest(pivots.flat[pivots.flat_scored], "uniform").pvalue > 0.001
    assert (np.diff(pivots.levels) >= 0).all()


def test_layers_are_given_only_where_they_are_distinct_and_nearly_independent():
    repeated, plain = synthid([*KEYS[:10], KEYS[3], KEYS[0] + 2**16]).score(TOKENS), synthid(KEYS[:10]).score(TOKENS)
    assert np.array_equal(repeated.layers, plain.layers)
    assert (len(repeated.levels), repeated.scheme.depth) == (12, 10)
    assert synthid(sampling_table_size=256).score(TOKENS).layers is None


def test_synthid_keeps_the_settings_that_reference_files_hold():
    assert synthid(device="cuda").settings == {
        "method": "synthid",
        "keying": "transformers",
        "context_width": 4,
        "device": "cuda",
        "depth": 30,
        "sampling_table_size": 65536,
        "sampling_table_seed": 0,
    }


def test_synthid_is_scored_without_torch():
    code = """
import sys, wmprop
for keying in wmprop.Watermark.from_engine({"ngram_len": 5, "keys": [1, 2, 3]}).keyings:
    keying.score(range(99))
print(sorted({"torch", "transformers"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


@pytest.mark.parametrize(("seeding", "width"), [("lefthash", 1), ("lefthash", 3), ("selfhash", 3)])
@pytest.mark.parametrize("key", [99, 2**64 - 59])
def test_greenred_colours_are_those_of_transformers_detector(model, seeding, width, key):
    config, tokens = WatermarkingConfig(seeding_scheme=seeding, context_width=width, hashing_key=key), TOKENS[:60] // 3
    watermark = Watermark.from_engine(config.to_dict(), device="cpu", vocabulary=50257)
    values, start = watermark.score(tokens).flat, width - (seeding == "selfhash")
    theirs = WatermarkDetector(model.config, "cpu", config)(torch.tensor(tokens[None]), return_dict=True)
    assert np.sum(values[start:] > watermark.scheme.levels[1]) == theirs.num_green_tokens[0]
