import numpy as np
import pytest
import torch
from planning import one_thread
from tiny_models import tiny

import wmprop
from wmprop.generation import reading
from wmprop.generation.surprisal import surprisals_of

RNG = np.random.default_rng(0)
DOCUMENTS = [RNG.integers(3, 300, size) for size in (20, 0, 19, 1, 18, 7, 21)]
PROMPTS = [RNG.integers(3, 300, size) for size in (1, 4, 3, 2, 5, 9, 0)]


def plain_surprisals(model, before, tokens):
    logits = model(torch.tensor([[*before, *tokens]])).logits[0, len(before) - 1 : -1].detach()
    return -logits.log_softmax(-1).numpy()[np.arange(len(tokens)), tokens]


@pytest.mark.parametrize(("kind", "kernels"), [("gpt2", "auto"), ("llama", "torch"), ("bloom", "auto")])
@one_thread()
def test_texts_share_forward_passes_and_get_their_own_surprisals(kind, kernels):
    model, passes = tiny(kind), []
    source = wmprop.load_model(model, kernels=kernels)
    source.model.register_forward_pre_hook(lambda *_: passes.append(1))
    for prompt, tokens, found in zip(PROMPTS, DOCUMENTS, surprisals_of(source, DOCUMENTS, PROMPTS), strict=True):
        assert found == pytest.approx(plain_surprisals(model, prompt if len(prompt) else [1], tokens), abs=1e-3)
    assert len(passes) == 3


@one_thread()
def test_a_long_text_is_read_in_windows_that_overlap(monkeypatch):
    monkeypatch.setattr(reading, "WINDOW", 8)
    model, tokens = tiny("gpt2"), DOCUMENTS[0]
    expected = [plain_surprisals(model, [1], tokens[:8])]
    expected += [plain_surprisals(model, tokens[first - 4 : first], tokens[first : first + 5]) for first in (8, 13, 18)]
    assert surprisals_of(wmprop.load_model(model), [tokens])[0] == pytest.approx(np.concatenate(expected), abs=1e-3)


@one_thread()
def test_a_replay_does_not_depend_on_its_batch():
    source = wmprop.load_model(tiny("llama"))
    together = wmprop.replay(source, DOCUMENTS, key=1).replayed
    alone = np.concatenate([wmprop.replay(source, [tokens], key=1).replayed for tokens in DOCUMENTS])
    assert np.allclose(together, alone, atol=1e-3, equal_nan=True)
    assert np.isnan(together).any(axis=(1, 2)).sum() == sum(min(len(tokens), 4) for tokens in DOCUMENTS)
