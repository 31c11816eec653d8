"""`wmprop estimate`, `calibrate` and `generate`, from the command line to the output."""

import hashlib
import json
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from essays import GPT2, KEY, PLAIN, answer, covered, essay, marked, tokenizer, written
from transformers import AutoModelForCausalLM, SynthIDTextWatermarkingConfig

import wmprop

WATERMARK = ("--tokenizer", GPT2, "--key-file", "key.txt")
COMMAND = [Path(sys.executable).with_name("wmprop"), "estimate"]


def test_the_result_comes_first_in_plain_words(run, estimate):
    Path("a.txt").write_text(essay(), "utf-8")
    Path("b.txt").write_text(PLAIN, "utf-8")
    (result,), lines = estimate("a.txt"), run("estimate", "a.txt", "b.txt", *WATERMARK).splitlines()
    share, (low, high) = result["passage_share"], result["passage_interval"]
    assert lines[0] == f"a.txt: {share:.0%} of this text lies in watermarked passages ({low:.0%} to {high:.0%})"
    assert lines[1].startswith(f"  {result['proportion']:.0%} of the {result['scored_tokens']} scored tokens carry")
    assert share == pytest.approx(len(answer()) / len(essay()), abs=0.1)
    assert lines[-1] == "  a watermark was found in 1 of 2 documents"


def test_the_json_names_the_input_the_tokenizer_and_the_version(estimate):
    Path("a.txt").write_bytes(b"\xef\xbb\xbf" + essay().encode())
    Path("b.jsonl").write_text(json.dumps({"text": PLAIN}))
    for name, result in zip(("a.txt", "b.jsonl"), estimate("a.txt", "b.jsonl"), strict=True):
        assert result["sha256"] == hashlib.sha256(Path(name).read_bytes()).hexdigest()
        assert (result["tokenizer"], result["version"]) == (GPT2, wmprop.__version__)
        assert "text" not in result
    assert result["text_sha256"] == hashlib.sha256(PLAIN.encode()).hexdigest()


def test_a_wrong_key_tokenizer_or_too_little_text_gives_no_number(run):
    Path("essay.txt").write_text(essay(), "utf-8")
    Path("short.txt").write_text(essay()[-40:], "utf-8")
    Path("other.txt").write_text("5")
    for path, name, key_file in (
        ("essay.txt", GPT2, "other.txt"),
        ("essay.txt", "HuggingFaceTB/SmolLM2-135M", "key.txt"),
        ("short.txt", GPT2, "key.txt"),
    ):
        output = run("estimate", path, "--tokenizer", name, "--key-file", key_file)
        assert "no watermark found under these settings" in output
        assert "%" not in output


def test_one_bad_record_does_not_lose_the_rest(estimate):
    lines = ['{"text": ', '{"id": NaN, "body": "x"}', json.dumps({"id": [1e999], "text": essay()})]
    Path("a.jsonl").write_text("\n".join(lines))
    results = estimate("a.jsonl", "missing.txt", code=1)
    assert [result["status"] for result in results] == ["error", "error", "ok", "error"]


def test_a_chat_log_gives_its_text_with_the_offsets(estimate):
    turns = [("user", PLAIN), ("assistant", written()), ("user", "Go on"), ("assistant", marked())]
    Path("a.jsonl").write_text(json.dumps({"messages": [{"role": role, "content": text} for role, text in turns]}))
    (result,) = estimate("a.jsonl")
    assert result["text"] == f"{written()}\n\n{marked()}"
    assert covered(result["spans"], len(written()), len(result["text"])) > 0.9


def test_a_folder_scan_says_what_it_skipped(run, estimate):
    Path("in/.git").mkdir(parents=True)
    for name in ("a.txt", "b.odt", "data.json", ".git/c.txt"):
        Path("in", name).write_text(PLAIN, "utf-8")
    assert [result["source"] for result in estimate("in")] == ["in/a.txt"]
    assert "Skipped (hidden): in/.git" in run.errors
    assert "in/b.odt, in/data.json" in run.errors
    Path("in/a.txt").unlink()
    assert "in/b.odt" in run("estimate", "in", *WATERMARK, code=1)


def test_a_scan_reads_none_of_its_own_output(run, estimate):
    Path("a.jsonl").write_text((json.dumps({"text": PLAIN}) + "\n") * 60)
    for name in ("results.jsonl", "again.jsonl"):
        with Path(name).open("w") as output:
            command = [*COMMAND, ".", *WATERMARK, "--json", "--html", "page.html"]
            errors = subprocess.run(command, stdout=output, stderr=subprocess.PIPE, timeout=100, check=True).stderr
        assert len(Path(name).read_text().splitlines()) == 60
    assert b"Skipped (wmprop's own output): again.jsonl, page.html, results.jsonl" in errors
    piped = f"{shlex.join(map(str, command))} | tee teed.jsonl"
    assert len(subprocess.check_output(piped, shell=True, timeout=100).splitlines()) == 60


def test_a_run_that_reads_nothing_keeps_the_page(run):
    Path("page.html").write_text("a good page")
    Path("empty.txt").touch()
    assert "was not written" in run("estimate", "missing.txt", "empty.txt", *WATERMARK, "--html", "page.html", code=1)
    assert "one of the inputs" in run("estimate", ".", *WATERMARK, "--html", "page.html", code=1)
    assert Path("page.html").read_text() == "a good page"


def test_standard_input_replay_and_a_proxy_through_the_installed_command():
    command = ["env", f"WMPROP_KEY={KEY}", *COMMAND, "--model", GPT2, "--proxy", "distilbert/distilgpt2", "--json"]
    result = json.loads(subprocess.check_output(command, input=answer().encode()))
    assert (result["message"], result["sha256"]) == ("", hashlib.sha256(answer().encode()).hexdigest())
    assert result["proportion"] > 0.9


@pytest.mark.parametrize(
    "config",
    [
        {"algorithm": "dual_key_gumbel", "key": KEY, "deduplicate_contexts": "all"},
        {"key": f"{KEY:x}", "key_b": "0xbeef", "context_window": 3, "default_enabled": True},
        {"keys": list(range(12)), "num_candidates": 200},
    ],
)
def test_the_round_trip_with_an_engines_json_and_a_reference(run, estimate, config):
    Path("config.json").write_text(json.dumps(config))
    Path("prompts.txt").write_text("The council met on\nIn 1969,\nHer first novel\nPrices rose\nThe two teams")
    writing = ("--model", GPT2, "--config", "config.json", "--length", 80)
    Path("texts.jsonl").write_text(run("generate", *writing, "--count", 5), "utf-8")
    run("calibrate", *writing, "--prompts", "prompts.txt", "-o", "reference.npz")
    watermark = ("--config", "config.json", "--tokenizer", GPT2)
    results = estimate("texts.jsonl", "--reference", "reference.npz", watermark=watermark)
    assert np.median([result["passage_share"] for result in results]) > 0.8
    assert "the reference has" in run("estimate", "texts.jsonl", *WATERMARK, "--reference", "reference.npz", code=1)


def test_synthid_text_that_transformers_wrote_is_found_from_the_json_alone(run, estimate):
    config = SynthIDTextWatermarkingConfig(ngram_len=5, keys=[KEY + 7 * layer**2 for layer in range(20)])
    Path("synthid.json").write_text(json.dumps({"ngram_len": 5, "keys": config.keys}))
    torch.manual_seed(1)
    prompt = torch.tensor([tokenizer().encode("The city council voted on Monday to").ids])
    tokens = AutoModelForCausalLM.from_pretrained(GPT2).generate(
        prompt, do_sample=True, top_k=40, min_new_tokens=90, max_new_tokens=90, watermarking_config=config
    )
    text = tokenizer().decode(tokens[0, prompt.shape[1] :].tolist())
    Path("a.txt").write_text(PLAIN + text, "utf-8")
    Path("known.txt").write_text(text, "utf-8")
    watermark = ("--config", "synthid.json", "--tokenizer", GPT2)
    assert "keying of transformers on a CPU" in run("estimate", "a.txt", *watermark)
    assert estimate("a.txt", "--engine", "sglang", watermark=watermark)[0]["status"] == "not_found"
    run("calibrate", "known.txt", *watermark, "-o", "reference.npz")
    (result,) = estimate("a.txt", "--reference", "reference.npz", watermark=watermark)
    assert result["passage_share"] == pytest.approx(len(text) / len(PLAIN + text), abs=0.1)


def test_scores_need_neither_key_nor_tokenizer(run, estimate):
    encoding = tokenizer().encode(essay())
    pivots = wmprop.score(encoding.ids, key=KEY)
    scores = [value if scored else None for value, scored in zip(pivots.flat.tolist(), pivots.flat_scored, strict=True)]
    records = [{"text": essay(), "u": scores, "offsets": encoding.offsets}, {"u": scores}, {"text": "no scores"}]
    Path("a.jsonl").write_text("\n".join(map(json.dumps, records)))
    placed, bare, missing = estimate("a.jsonl", "--scores", "u", "--html", "page.html", watermark=(), code=1)
    assert covered(placed["spans"], len(PLAIN), len(essay())) > 0.85
    assert (bare["unit"], bare["spans"][-1][1]) == ("tokens", len(scores))
    assert "no scores under 'u'" in missing["error"]
    assert Path("page.html").read_text("utf-8").count("<mark id") == len(placed["spans"])
    assert "leave out --key-file" in run("estimate", "a.jsonl", "--scores", "u", "--key-file", "key.txt", code=1)
