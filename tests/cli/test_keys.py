"""The key is never shown, read as a document, overwritten or replaced by another. `run` checks all output for it."""

import json
import os
from pathlib import Path

import pytest
from essays import GPT2, KEY, PLAIN, marked


@pytest.fixture(params=["option", "config", "variable"])
def given(request, run, monkeypatch):
    """Each way to give the key that key.txt holds."""
    Path("a.txt").write_text(PLAIN, "utf-8")
    Path("config.json").write_text('{"key_file": "key.txt"}')
    if request.param == "variable":
        monkeypatch.setenv("WMPROP_KEY", hex(KEY))
    options = {"option": ["--key-file", "key.txt"], "config": ["--config", "config.json"], "variable": []}
    return ["--tokenizer", GPT2, *options[request.param]]


def test_a_file_that_holds_the_key_is_no_document(run, estimate, given):
    Path("copy.md").write_text(f"{KEY:#x}\n")
    os.link("key.txt", "link.txt")
    assert [result["source"] for result in estimate(".", "key.txt", watermark=given)] == ["a.txt"]
    assert "Skipped (holds the key)" in run.errors


def test_a_key_inside_a_document_is_blacked_out(run, given):
    notes = f"export WMPROP_KEY={KEY} {marked()} It is {KEY:X} in hexadecimal."
    Path("b.jsonl").write_text(json.dumps({"id": KEY, "messages": [{"role": "assistant", "content": notes}]}))
    output = run("estimate", "b.jsonl", *given, "--html", "page.html") + run("estimate", "b.jsonl", *given, "--json")
    for shown in (output, Path("page.html").read_text("utf-8")):
        assert "in hexadecimal" in shown
        assert not any(form in shown for form in (str(KEY), f"{KEY:X}"))


@pytest.mark.parametrize("command", [("estimate", "--html"), ("calibrate", "-o")])
def test_a_file_that_holds_the_key_is_not_overwritten(run, given, command):
    Path(".env").write_text(f"WMPROP_KEY={KEY}\n")
    for name in ("key.txt", ".env"):
        assert "holds the key" in run(command[0], "a.txt", *given, command[1], name, code=1)
        assert str(KEY) in Path(name).read_text("utf-8")


@pytest.mark.parametrize(
    ("mistake", "refusal", "code"),
    [
        (["--key", KEY], "no option takes the key itself", 1),
        ([f"--key={KEY}"], "no option takes the key itself", 1),
        ([f"--key{KEY}"], "no option takes the key itself", 1),
        ([f"-k{KEY}"], "no option takes the key itself", 1),
        ([f"-{KEY}"], "unknown arguments", 1),
        ([KEY], "unknown arguments", 1),
        (["--key-file", KEY], "cannot read the key file", 1),
        (["--option", f"key={KEY}"], "a key goes in --key-file", 1),
        (["--config", json.dumps({"key": KEY})], "--config must name a JSON file", 1),
        (["--context-width", KEY], "context_width must be", 1),
        (["--device", KEY], "invalid choice", 2),
        ([f"--json={KEY}"], "ignored explicit argument", 2),
    ],
)
def test_a_key_in_the_wrong_place_is_refused_and_not_shown(run, mistake, refusal, code):
    Path("a.txt").write_text(PLAIN, "utf-8")
    command = ["estimate", "a.txt", "--tokenizer", GPT2, "--key-file", "key.txt"]
    assert "no watermark found" in run(*command)
    assert refusal in run(*command, *mistake, code=code)


def test_a_key_is_not_shown_as_a_command_a_path_or_a_prompt(run):
    Path("a.txt").write_text(PLAIN, "utf-8")
    assert "invalid choice" in run("--key", KEY, "estimate", "a.txt", code=2)
    assert "may be a key" in run("estimate", KEY, "--tokenizer", GPT2, "--key-file", "key.txt", code=1)
    assert "a prompt holds" in run("generate", "--model", GPT2, "--key-file", "key.txt", "--prompts", "key.txt", code=1)
    assert "give the watermark's key" in run("estimate", "a.txt", "--tokenizer", GPT2, code=1)


def test_two_different_keys_are_an_error(run, monkeypatch):
    Path("config.json").write_text('{"key": 5}')
    command = ("estimate", "a.txt", "--tokenizer", GPT2, "--config", "config.json")
    assert "two different keys" in run(*command, "--key-file", "key.txt", code=1)
    monkeypatch.setenv("WMPROP_KEY", str(KEY))
    assert "two different keys" in run(*command, code=1)


def test_transformers_greenred_writes_and_tests_under_the_key_file(run, estimate):
    Path("config.json").write_text('{"greenlist_ratio": 0.25, "bias": 4.0}')
    config = ("--config", "config.json", "--device", "cpu")
    text = run("generate", "--model", GPT2, *config, "--key-file", "key.txt", "--prompt", "We met", "--length", 60)
    Path("a.txt").write_text(text, "utf-8")
    own, public = (
        estimate("a.txt", "--tokenizer", GPT2, watermark=config + key)[0] for key in (("--key-file", "key.txt"), ())
    )
    assert (own["p_value"] < 1e-6, public["status"]) == (True, "not_found")
