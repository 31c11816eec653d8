"""The `wmprop` command, on documents as people save them."""

import csv
import io
import json
import subprocess
import sys
import unicodedata
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoModelForCausalLM, SynthIDTextWatermarkingConfig

import wmprop
from wmprop import cli
from wmprop.documents import files
from wmprop.documents.readings import tokenize

MODEL = "openai-community/gpt2"  # distilgpt2 too often writes nothing but line breaks
KEY = 918273645546
PLAIN = (
    "Our kitchen faces north, so the herbs on the sill never did well.\nLast spring we moved them to a shelf by the "
    "back door, where they get three hours of sun; the basil has doubled, the thyme is holding on, and the mint, as "
    "mint does, is trying to take over.\n\nNext year we may try tomatoes, if the café next door lends us its pots.\n"
)


@pytest.fixture(scope="module")
def essay(model):
    corpus = wmprop.generate(
        wmprop.load_model(MODEL, dtype="float32"), ["The city council voted on Monday to"], key=KEY, length=120
    )
    return PLAIN + model.tokenizer.decode(corpus.tokens[0].tolist())


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("key.txt").write_text(f"\ufeff{KEY}\r\n", "utf-8")

    def run(*arguments, code=0):
        monkeypatch.setattr(sys, "argv", ["wmprop", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        out, err = capsys.readouterr()
        assert (1 if isinstance(stop.value.code, str) else stop.value.code) == code, (stop.value.code, err)
        assert str(KEY) not in f"{out}{err}{stop.value.code}"
        return out if code == 0 else f"{out}{err}{stop.value.code}"

    return run


def estimate(run, *arguments, watermark=("--key-file", "key.txt"), code=0):
    output = run("estimate", *arguments, "--tokenizer", MODEL, *watermark, "--json", code=code)
    return [json.loads(line) for line in output.splitlines() if line.startswith("{")]


def test_vllm_hybrids_from_the_text_alone(data, model):
    estimator, errors, overlaps = wmprop.TextEstimator("openai-community/gpt2", key=42), [], []
    for line in (data / "vllm_hybrid.jsonl").read_text("utf-8").splitlines():
        record = json.loads(line)
        result, (ids, offsets) = estimator.estimate(record["text"]), tokenize(model.tokenizer, record["text"])
        start, end = np.ravel(record["watermarked_chars"]) if record["watermarked_chars"] else (0, 0)
        inside = (offsets[:, 0] >= start) & (offsets[:, 0] < end)
        errors.append(abs(result.proportion - inside[wmprop.score(ids, key=42).scored[0]].mean()))
        found, truth = {index for span in result.spans for index in range(*span)}, set(range(start, end))
        assert truth or not found
        overlaps += [len(found & truth) / len(found | truth)] if truth else []
    print(f"mean error {np.mean(errors):.4f}, mean IoU {np.mean(overlaps):.4f}")
    assert np.mean(errors) <= 0.03
    assert np.mean(overlaps) >= 0.85


def test_a_bom_and_crlf_change_neither_the_estimate_nor_what_the_spans_hold(run, essay):
    forms = {"clean.txt": essay, "windows.MD": "\ufeff" + essay.replace("\n", "\r\n")}
    for name, text in forms.items():
        Path(name).write_bytes(text.encode())
    clean, windows = estimate(run, *forms)
    ((start, end),), ((other_start, other_end),) = clean["spans"], windows["spans"]
    assert clean["proportion"] == windows["proportion"] > 0.4
    assert abs(start - len(PLAIN)) < 60
    assert forms["windows.MD"][other_start:other_end].replace("\r\n", "\n") == essay[start:end]


def saved(text):
    return unicodedata.normalize("NFD", text).replace(" ", "\xa0").replace("\n", "  \r\n")


@given(st.lists(st.sampled_from(["a", " word", "\n", "é", "日本", "🙂", "."]), max_size=12), st.booleans())
def test_token_offsets_point_into_the_text_as_given(model, pieces, bom):
    clean = "".join(pieces)
    given = "\ufeff\r\n" * bom + saved(clean) + " \n\n"
    (ids, offsets), (clean_ids, clean_offsets) = tokenize(model.tokenizer, given), tokenize(model.tokenizer, clean)
    assert ids == clean_ids
    assert [given[start:end] for start, end in offsets] == [saved(clean[start:end]) for start, end in clean_offsets]


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_tables_and_json_give_the_same_as_plain_files(run, essay, separator):
    table = io.StringIO()
    csv.writer(table, delimiter=separator).writerows(
        [["Essays 2026"], [], ["ID", " Text"], ["7", essay], ["", ""], ["8", PLAIN]]
    )
    Path("in").mkdir()
    Path("in/a.csv").write_bytes(table.getvalue().encode("utf-8-sig"))
    Path("in/b.jsonl").write_bytes(f"\r\n{json.dumps({'TEXT': essay})}\r\n\r\n".encode("utf-8-sig"))
    Path("in/c.txt").write_text(essay, "utf-8")
    first, human, second, third = estimate(run, "in")
    assert first["spans"] == second["spans"] == third["spans"] != []
    assert (first["id"], human["status"], human["spans"]) == ("7", "not_found", [])


def test_one_bad_record_does_not_lose_the_rest(run, essay, monkeypatch):
    monkeypatch.setattr(files, "MAX_CHARACTERS", 5000)
    Path("a.jsonl").write_bytes(b'{"text": \n{"body": "x"}\n{"text": "\xff"}\n' + json.dumps({"text": essay}).encode())
    contents = {
        "empty.txt": b" \n",
        "binary.txt": b"PK\0\1",
        "utf16.txt": essay.encode("utf-16"),
        "long.txt": b"a " * 3000,
        "b.csv": b"text\none, two\n",
    }
    for name, content in contents.items():
        Path(name).write_bytes(content)
    results = estimate(run, "a.jsonl", *contents, "missing.txt", code=1)
    causes = ["JSON", "no text under", "UTF-8", "", "empty", "binary", "UTF-8", "limit", "more fields", "No such file"]
    assert all(cause in result.get("error", "") for cause, result in zip(causes, results, strict=True))
    assert results[3]["proportion"] > 0.4


def test_a_wrong_key_tokenizer_or_too_little_text_gives_no_number(run, essay):
    Path("essay.txt").write_text(essay, "utf-8")
    Path("short.txt").write_text(essay[-40:], "utf-8")
    Path("other.txt").write_text("5")
    for arguments in (
        ("essay.txt", MODEL, "other.txt"),
        ("essay.txt", "HuggingFaceTB/SmolLM2-135M", "key.txt"),
        ("short.txt", MODEL, "key.txt"),
    ):
        output = run("estimate", arguments[0], "--tokenizer", arguments[1], "--key-file", arguments[2])
        assert "no watermark found under these settings" in output
        assert "%" not in output


def test_users_text_stays_text_in_the_page(run, essay):
    Path("a.jsonl").write_text(json.dumps({"id": "<img src=x>", "text": f"<script>alert(1)</script>{essay}</div><b>"}))
    run("estimate", ".", "--tokenizer", MODEL, "--key-file", "key.txt", "--html", "page.html")
    page = Path("page.html").read_text("utf-8")
    assert not any(raw in page for raw in ("<script", "<img", "</div><b>", str(KEY)))
    assert all(shown in page for shown in ("&lt;script&gt;", "not proof of a human author", '<span class="s0">'))
    assert "one of the inputs" in run(
        "estimate", "a.jsonl", "--tokenizer", MODEL, "--key-file", "key.txt", "--html", "a.jsonl", code=1
    )


def test_the_whole_is_the_weighted_share_and_counts_a_copy_once(essay):
    estimator = wmprop.TextEstimator(MODEL, key=KEY)
    results = [estimator.estimate(text) for text in (essay, essay[len(PLAIN) :])]
    whole = estimator.whole()
    marked = sum(result.proportion * result.scored_tokens for result in results)
    assert whole.proportion == pytest.approx(marked / whole.scored_tokens)
    for _ in range(20):
        estimator.estimate(essay)
    assert estimator.whole().p_value >= whole.p_value


def test_the_round_trip_with_a_vllm_config_and_a_reference(run):
    Path("vllm.json").write_text(
        json.dumps({"algorithm": "dual_key_gumbel", "key": KEY, "deduplicate_contexts": "all"})
    )
    config = ("--config", "vllm.json")
    Path("texts.jsonl").write_text(run("generate", "--model", MODEL, *config, "--count", 3, "--length", 80), "utf-8")
    run("calibrate", "--model", MODEL, *config, "--count", 8, "--length", 80, "--seed", 1, "-o", "reference.npz")
    assert (
        np.median(
            [
                result["proportion"]
                for result in estimate(run, "texts.jsonl", "--reference", "reference.npz", watermark=config)
            ]
        )
        > 0.8
    )
    assert "method=dual_key_gumbel" in run(
        "estimate", "texts.jsonl", "--tokenizer", MODEL, "--key-file", "key.txt", "--reference", "reference.npz", code=1
    )


def test_standard_input_and_replay_through_the_installed_command(essay):
    command = [Path(sys.executable).with_name("wmprop"), "estimate", "--model", MODEL, "--json"]
    output = subprocess.check_output(["env", f"WMPROP_KEY={KEY}", *command], input=essay[len(PLAIN) :].encode())
    assert json.loads(output)["proportion"] > 0.9


def test_synthid_text_from_transformers(run, model):
    config = SynthIDTextWatermarkingConfig(ngram_len=5, keys=[KEY + layer for layer in range(9)])
    Path("synthid.json").write_text(json.dumps(config.to_dict()))
    watermark = ("--config", "synthid.json", "--device", "cpu")
    run("calibrate", "--model", MODEL, *watermark, "--count", 6, "--length", 70, "-o", "reference.npz")
    torch.manual_seed(1)
    prompt = torch.tensor([model.encode("The city council voted on Monday to")])
    written = AutoModelForCausalLM.from_pretrained(MODEL).generate(
        prompt, do_sample=True, top_k=0, min_new_tokens=90, max_new_tokens=90, watermarking_config=config
    )
    Path("a.txt").write_text(PLAIN + model.tokenizer.decode(written[0, prompt.shape[1] :].tolist()), "utf-8")
    (result,) = estimate(run, "a.txt", "--reference", "reference.npz", watermark=watermark)
    assert result["proportion"] == pytest.approx(86 / result["scored_tokens"], abs=0.1)


@pytest.mark.parametrize("options", [("--key", KEY), ("--key-file", KEY), ("--config", json.dumps({"key": KEY})), ()])
def test_a_key_in_the_wrong_place_is_refused_and_not_shown(run, options):
    assert "Error" in run("estimate", "a.txt", "--tokenizer", MODEL, *options, code=1)
