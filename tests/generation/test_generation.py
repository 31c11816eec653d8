import numpy as np
import pytest
import torch
from helpers import MODEL
from tiny_models import SHAPES, tiny
from tokenizers import Tokenizer, models

import wmprop
from wmprop import plugins
from wmprop.generation.loop import decode
from wmprop.generation.prompts import sample_prompts
from wmprop.generation.requests import Request, Sampling
from wmprop.generation.synthetic import Synthetic

PROMPTS = [np.array(prompt) for prompt in ([5, 6, 7, 8, 9, 10, 11], [12, 13], [14])]
GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


def stepped_logits(source, prompts, continuation):
    batch = source.start(prompts, None, len(continuation) + 1)
    found = [batch.logits()]
    for token in continuation:
        batch.append(np.full(len(prompts), token))
        found.append(batch.logits())
    found = [torch.as_tensor(logits).cpu() for logits in found]
    return torch.stack([one.view(torch.bfloat16) if one.dtype == torch.uint16 else one for one in found], 1).float()


@pytest.mark.parametrize(
    ("kind", "dtype", "kernels", "place"),
    [(kind, torch.float32, "auto", "cpu") for kind in SHAPES]
    + [(kind, torch.bfloat16, "auto", "cpu") for kind in ("gpt2", "opt", "llama")]
    + [(kind, torch.float32, "torch", "cpu") for kind in ("gpt2", "opt", "llama")]
    + [pytest.param(kind, torch.bfloat16, "auto", "cuda", marks=GPU) for kind in ("gpt2", "opt", "llama", "mistral")],
)
def test_cached_padded_steps_give_the_plain_logits(kind, dtype, kernels, place):
    model, continuation = tiny(kind), list(range(20, 32))
    source = wmprop.load_model(model, dtype=dtype, kernels=kernels, device=torch.device(place))
    assert source.fast == (kind in ("gpt2", "opt", "llama", "qwen2", "qwen3"))
    for prompts in [PROMPTS if source.pads else PROMPTS[:1], PROMPTS[2:]]:
        for prompt, logits in zip(prompts, stepped_logits(source, prompts, continuation), strict=True):
            plain = model(torch.tensor([[*prompt, *continuation]])).logits[0, len(prompt) - 1 :].detach()
            assert torch.allclose(
                logits.log_softmax(-1), plain.log_softmax(-1), atol=2e-4 if dtype == torch.float32 else 0.3
            )


def test_bfloat16_keeps_a_real_models_distribution():
    exact, rounded = (
        wmprop.load_model(MODEL, dtype=dtype, fast=dtype == "bfloat16") for dtype in ("float32", "bfloat16")
    )
    tokens = exact.encode(
        "The committee said on Tuesday that it would publish its findings before the end of the year."
    )
    p, q = (stepped_logits(source, [np.array(tokens[:3])], tokens[3:]).log_softmax(-1) for source in (exact, rounded))
    assert (p.exp() * (p - q)).sum(-1).mean() < 0.001


@pytest.mark.parametrize("method", plugins.names("method"))
@pytest.mark.parametrize("batch_size", [1, 2, 3])
def test_rescoring_gives_the_generators_pivots(model, method, batch_size):
    prompts = ["The mayor said that the", "Hi", "Scientists in three countries have now found"]
    corpus = wmprop.generate(model, prompts, method, key=9, length=14, epsilon=0.8, batch_size=batch_size, top_p=0.95)
    assert corpus.tokens.shape == corpus.watermarked.shape == (3, 14)
    assert np.array_equal(np.array(wmprop.score(corpus.tokens, method, key=9).values)[:, 4:], corpus.pivots[:, 4:])
    assert not corpus.watermarked[1, :3].any()


@pytest.mark.parametrize("kind", ["synthetic", "llama", "bloom"])
def test_a_document_does_not_depend_on_its_batch(kind):
    source = wmprop.load_model(kind if kind == "synthetic" else tiny(kind))
    requests = [
        Request(
            PROMPTS[index % 3],
            index,
            Sampling(0.7 + index / 10, 20 * (index % 2)),
            wmprop.Watermark.create(method, key=3, context_width=1 + index),
            0.6,
        )
        for index, method in enumerate(plugins.names("method"))
    ]
    assert np.array_equal(decode(source, requests, 20).tokens, decode(source, requests, 20, batch_size=1).tokens)


def test_repeated_contexts_are_not_watermarked():
    corpus = wmprop.generate(Synthetic(vocabulary=30), [[1, 2], [3, 4]], key=1, length=300, context_width=2)
    scored = np.array(wmprop.score(np.hstack([[[1, 2], [3, 4]], corpus.tokens]), key=1, context_width=2).scored)
    assert np.array_equal(corpus.watermarked, scored[:, 2:])
    assert not corpus.watermarked.all()


def test_sglangs_gumbel_stops_when_its_memory_of_contexts_is_full():
    corpus = wmprop.generate(Synthetic(vocabulary=200), [[1, 2, 3, 4]], key=1, length=4200, keying="sglang")
    assert corpus.watermarked.sum() == 4096
    assert not corpus.watermarked[0, -90:].any()


def test_truncation_comes_before_the_watermark():
    source = wmprop.load_model(tiny("gpt2"))
    texts = [
        wmprop.generate(source, PROMPTS, method, key=key, length=12, top_k=1).tokens
        for method in ("greenred", "inverse")
        for key in (1, 2)
    ]
    assert all(np.array_equal(text, texts[0]) for text in texts)


def test_no_end_token_and_no_token_beyond_the_tokenizer():
    tokenizer = Tokenizer(models.WordLevel({str(token): token for token in range(20)}, "0"))
    corpus = wmprop.generate(
        wmprop.load_model(tiny("opt"), tokenizer=tokenizer), PROMPTS, key=1, length=200, temperature=5, epsilon=0.5
    )
    assert set(corpus.tokens.ravel()) == set(range(20)) - {2}


def test_a_folder_loads_also_when_spread_over_devices(tmp_path):
    tiny("llama").save_pretrained(tmp_path)
    sources = [wmprop.load_model(tmp_path, dtype="float32", device=device) for device in (None, "auto")]
    assert np.array_equal(*(wmprop.generate(source, PROMPTS, key=1, length=9).tokens for source in sources))


def test_gemma_3_with_its_nested_config_generates_and_replays(tmp_path):
    tiny("gemma3").save_pretrained(tmp_path)
    source = wmprop.load_model(tmp_path, dtype="float32")
    assert (source.vocabulary, source.end_tokens.tolist(), source.start_token) == (300, [2, 3], 1)
    corpus = wmprop.generate(source, PROMPTS, key=1, length=150)
    replayed = wmprop.replay(source, corpus.tokens, key=1, prompts=PROMPTS)
    assert wmprop.estimate(replayed, estimator="replay").proportion > 0.95


def test_running_out_of_memory_shrinks_the_batch():
    class Cramped(Synthetic):
        def start(self, prompts, seeds, length):
            if len(prompts) > 3:
                torch.empty(2**60, dtype=torch.uint8)
            return super().start(prompts, seeds, length)

    prompts = np.arange(20)[:, None]
    assert np.array_equal(
        *(wmprop.generate(source, prompts, key=1, length=9).tokens for source in (Cramped(), Synthetic()))
    )


def test_an_illegal_memory_access_is_not_taken_for_a_lack_of_memory():
    class Broken(Synthetic):
        def start(self, prompts, seeds, length):
            raise RuntimeError("CUDA error: an illegal memory access was encountered")

    with pytest.raises(RuntimeError, match="illegal"):
        wmprop.generate(source := Broken(), np.arange(20)[:, None], key=1, length=9)
    assert source.batch_limit == Synthetic().batch_limit


def test_sampled_prompts_are_distinct_also_from_the_corpus():
    source = Synthetic(vocabulary=30)
    corpus = sample_prompts(source, 150, 3, 0, "corpus")
    reference = sample_prompts(source, 150, 3, 0, "reference", avoid=corpus)
    assert len({tuple(prompt) for prompt in corpus + reference}) == 300


@pytest.mark.parametrize("dominance", [0.1, 0.6, 0.9])
def test_synthetic_distributions_follow_the_paper(dominance):
    chances = np.exp(Synthetic(dominance).start([[0]] * 1000, np.arange(1000), 1).logits())
    assert np.allclose(chances.sum(1), 1, atol=1e-4)
    assert chances.max(1).mean() == pytest.approx((1 - dominance) / 2, abs=0.025)
    assert chances.max() < 1 - dominance + 1e-6
    assert len(set(chances.argmax(1))) > 500


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epsilon": 1.5}, "epsilon"),
        ({"temperature": "abc"}, "temperature"),
        ({"length": 2000}, "context of 1024"),
        ({"prompts": [[60_000]]}, "only 50257"),
        ({"prompts": [[{"role": "user", "content": "Hello"}]]}, "chat=True"),
        ({"prompts": []}, "at least one prompt"),
        ({"temprature": 1}, "no option"),
        ({"keying": "paper"}, "can only score"),
    ],
)
def test_bad_input_is_named(model, options, message):
    with pytest.raises(wmprop.InputError, match=message):
        wmprop.generate(model, **{"prompts": ["Hello"], "key": 1} | options)
