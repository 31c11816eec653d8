"""Which keyings an engine's JSON fits, and which key it means."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from wmprop import InputError, Watermark
from wmprop.watermark.secrets import Guard

KEY = 918273645546
SYNTHID = {"ngram_len": 5, "keys": [654, 400, 836]}
CPU, GPU = "transformers on a CPU", "transformers on a GPU"
T4 = f"{GPU} of 40,960 threads"


@pytest.mark.parametrize(
    ("config", "known", "names"),
    [
        ({"key": 42}, {}, ["vLLM"]),
        ({"key": "42"}, {}, ["SGLang"]),
        ({"key": "0xFF", "key_b": "a1", "max_probability": 0.9, "keys": None}, {}, ["SGLang"]),
        ({"context_window": 3}, {"key": 1}, ["SGLang"]),
        ({}, {"key": 1}, ["vLLM", "SGLang"]),
        (SYNTHID, {}, [CPU, GPU, T4, "SGLang"]),
        (SYNTHID, {"device": "cpu"}, [CPU]),
        (SYNTHID, {"device": "cuda"}, [GPU, T4, "SGLang"]),
        (SYNTHID, {"engine": "sglang"}, ["SGLang"]),
        (SYNTHID, {"engine": "transformers", "gpu_threads": 43_008}, [CPU, f"{GPU} of 43,008 threads"]),
        (SYNTHID | {"num_candidates": 40}, {}, ["SGLang"]),
        (SYNTHID | {"sampling_table_size": 1024}, {}, [CPU, GPU]),
        ({"watermarking_config": SYNTHID, "do_sample": True}, {}, [CPU, GPU, T4]),
        ({"keys": [1, 1]}, {}, [CPU, GPU, T4]),
    ],
)
def test_a_json_gives_every_keying_that_it_fits(config, known, names):
    assert [keying.keying_name for keying in Watermark.from_engine(config, **known).keyings] == names


def test_a_guess_among_keyings_is_never_scored_silently():
    with pytest.raises(InputError, match="several keyings"):
        Watermark.from_engine(SYNTHID).score(range(9))
    assert Watermark.from_engine(SYNTHID, device="cuda").score(range(9)).settings["keying"] == "transformers"


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_greenred_says_that_the_gpus_keying_could_not_be_tried():
    assert "only on a GPU" in Watermark.from_engine({"greenlist_ratio": 0.25}, vocabulary=100).untried


def test_a_key_given_beside_the_config_is_used():
    assert Watermark.from_engine({"greenlist_ratio": 0.25}, vocabulary=100, device="cpu", key=KEY).key == KEY
    assert Watermark.from_engine({"key": f"{KEY:x}"}, key=KEY).key == (KEY,)


@pytest.mark.parametrize(
    ("config", "known", "cause"),
    [
        ({"key": KEY}, {"key": KEY + 1}, "two different keys"),
        ({"key": f"{KEY:x}"}, {"key": KEY + 1}, "two different keys"),
        ({"key": KEY + 1, "key_file": "key.txt"}, {}, "two different keys"),
        ({"key_file": "key.txt"}, {"key": KEY + 1}, "two different keys"),
        ({"hashing_key": 15485863}, {"key": KEY, "vocabulary": 100}, "two different keys"),
        (SYNTHID, {"key": KEY}, "holds all its keys"),
        ({"key": KEY, "context_window": 4}, {}, "hexadecimal"),
        ({"key": f"{KEY}z"}, {}, "hexadecimal"),
        ({"key": KEY}, {"engine": "transformers"}, "not one that transformers takes"),
        ({"kye": KEY}, {}, "kye"),
        ({str(KEY): 1}, {}, "not one that any engine takes"),
        ({"algorithm": KEY}, {}, "algorithm"),
        ({"algorithm": "gumbel"}, {}, "no key"),
        ({"keys": [KEY, "2"]}, {}, "whole numbers"),
        ({"keys": [KEY, KEY]}, {"engine": "sglang"}, "all different"),
        ([KEY], {}, "JSON object"),
    ],
)
def test_a_bad_config_is_refused_without_showing_its_key(tmp_path, monkeypatch, config, known, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "key.txt").write_text(str(KEY))
    with pytest.raises(InputError, match=cause) as refusal:
        Watermark.from_engine(config, **known)
    assert str(KEY) not in str(refusal.value)


@given(
    st.integers(10**6, 2**64 - 1), st.sampled_from(["{}", "0x{:X}", "{:016x}"]), st.sampled_from(['"', " ", "=", "\n"])
)
def test_a_long_key_is_masked_however_it_is_spelled(key, form, around):
    spelled = form.format(key)
    assert Guard([key]).masked(f"so{around}{spelled}{around}on") == f"so{around}{'█' * len(spelled)}{around}on"


def test_short_keys_are_masked_only_where_they_are_plainly_keys():
    assert "42" not in Guard([42]).masked('WMPROP_KEY=42 or {"key": 42}')
    assert Guard([42]).masked("42 people, key: 421") == "42 people, key: 421"
    assert Guard([654, 400, 836]).masked("[654,\n 400, 836] of 400") == f"[{'█' * 14}] of 400"
