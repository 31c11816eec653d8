"""Tokenizers and configs, as transformers would load them."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import sentencepiece
from helpers import MODEL
from transformers import AutoTokenizer

from wmprop import InputError, hub

TEXT = "First<step> mix the flour.<|tool|>Then bake it for 45 minutes.[PAD]"


@pytest.mark.parametrize(
    ("config", "files"),
    [
        (
            {
                "added_tokens_decoder": {
                    "50258": {"content": "<|tool|>", "special": True},
                    "50257": {"content": "<step>"},
                }
            },
            {},
        ),
        ({"pad_token": "[PAD]", "extra_special_tokens": ["<|tool|>"]}, {}),
        ({}, {"added_tokens.json": {"<step>": 50257}, "special_tokens_map.json": {"pad_token": "[PAD]"}}),
    ],
)
def test_tokens_that_only_the_side_files_list_are_added(tmp_path, config, files):
    hub.load_tokenizer(MODEL).save(str(tmp_path / "tokenizer.json"))
    for name, content in (files | {"tokenizer_config.json": config | {"tokenizer_class": "GPT2Tokenizer"}}).items():
        (tmp_path / name).write_text(json.dumps(content))
    ids = hub.load_tokenizer(str(tmp_path)).encode(TEXT).ids
    assert ids == AutoTokenizer.from_pretrained(tmp_path).encode(TEXT)
    assert max(ids) > 50256


@pytest.mark.parametrize("described", [True, False])
def test_a_sentencepiece_model_is_enough(tmp_path, described):
    sentencepiece.SentencePieceTrainer.train(
        input=__file__,
        model_prefix=tmp_path / "tokenizer",
        vocab_size=500,
        model_type="bpe",
        byte_fallback=True,
        minloglevel=2,
    )
    if described:
        (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "LlamaTokenizer"}')
    theirs = sentencepiece.SentencePieceProcessor(str(tmp_path / "tokenizer.model")).encode("Then mix the flour")
    assert hub.load_tokenizer(str(tmp_path)).encode("Then mix the flour", add_special_tokens=False).ids == theirs


def test_a_callers_tokenizer_is_neither_trusted_nor_changed():
    theirs = AutoTokenizer.from_pretrained(MODEL, pad_token="<|endoftext|>")
    expected = theirs.encode(TEXT)
    theirs("a prompt", truncation=True, max_length=5)
    ours = hub.own_tokenizer(theirs)
    assert theirs.backend_tokenizer.truncation["max_length"] == 5
    theirs("a prompt", padding="max_length", max_length=99)
    assert ours.encode(TEXT).ids == expected


@pytest.mark.parametrize(("file", "cause"), [("tokenizer.json", "cannot read"), ("notes.txt", "no tokenizer")])
def test_a_broken_tokenizer_is_named(tmp_path, file, cause):
    (tmp_path / file).write_text("{")
    with pytest.raises(InputError, match=cause):
        hub.load_tokenizer(str(tmp_path))


def test_a_nested_config_takes_the_defaults_of_its_class(tmp_path):
    text = {"model_type": "gemma3_text", "hidden_size": 2560, "num_hidden_layers": 34, "sliding_window": 1024}
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "gemma3", "text_config": text}))
    facts = hub.describe(str(tmp_path))
    assert (facts.vocabulary, facts.context) == (262_208, 131_072)


def test_a_gated_models_error_says_how_to_log_in(tmp_path):
    class Gate(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(401)
            self.send_header("X-Error-Code", "GatedRepo")
            self.end_headers()

        do_GET = do_HEAD

    with HTTPServer(("127.0.0.1", 0), Gate) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        env = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        env |= {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path),
            "HF_HUB_OFFLINE": "0",
        }
        code = "from wmprop import hub; hub.load_tokenizer('some/model')"
        errors = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True).stderr
        server.shutdown()
    assert "is a gated model: accept its terms on its hub page, then log in with `hf auth login`" in errors
