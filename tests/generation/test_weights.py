import pytest
import torch
import transformers
from tiny_models import tiny

import wmprop
from wmprop.generation import weights


def head(model):
    return model.get_output_embeddings().weight


@pytest.fixture
def unpacked(monkeypatch):
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: False)


def test_weights_are_read_straight_onto_their_device(tmp_path, monkeypatch):
    tiny("llama").save_pretrained(tmp_path)
    read, places = transformers.AutoModelForCausalLM.from_pretrained, []

    def watched(*arguments, device_map=None, **options):
        places.append(device_map)
        return read(*arguments, **options)

    monkeypatch.setattr(transformers.AutoModelForCausalLM, "from_pretrained", watched)
    monkeypatch.setattr(weights, "choose_device", lambda _: torch.device("cuda:0"))
    wmprop.load_model(tmp_path, dtype="float32")
    assert places == [torch.device("cuda:0")]


@pytest.mark.parametrize("small", [True, False])
def test_the_head_is_rounded_once(small, tmp_path, monkeypatch, unpacked):
    (model := tiny("llama")).save_pretrained(tmp_path)
    monkeypatch.setattr(weights, "SMALL_MODEL", 10**9 if small else 0)
    expected = (head(model) - head(model).mean(0) if small else head(model)).bfloat16()
    for given in (tmp_path, model):
        assert torch.equal(head(wmprop.load_model(given, dtype="bfloat16").model), expected)


@pytest.mark.parametrize("device", ["cpu", "meta", "auto"])
def test_a_model_object_takes_a_device_by_name_and_stays_as_it_was(device):
    model = tiny("gpt2")
    source = wmprop.load_model(model, device=device, dtype="auto")
    assert {weight.device for weight in source.model.parameters()} == {weights.choose_device(device)}
    for weight, original in zip(model.parameters(), tiny("gpt2").parameters(), strict=True):
        assert weight.requires_grad and torch.equal(weight, original)
    assert not {one.data_ptr() for one in model.parameters()} & {one.data_ptr() for one in source.model.parameters()}


@pytest.mark.parametrize(("device", "message"), [("cuda:99", "torch finds"), ("gpu", "such as")])
def test_a_device_that_is_not_there_is_named(device, message):
    with pytest.raises(wmprop.InputError, match=message):
        wmprop.load_model(tiny("gpt2"), device=device)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_torch_without_onednn_generates(dtype, monkeypatch, unpacked):
    monkeypatch.setattr(torch.ops, "mkldnn", None)
    assert wmprop.generate(wmprop.load_model(tiny("gpt2"), dtype=dtype), [[5]], key=1, length=3).tokens.shape == (1, 3)
