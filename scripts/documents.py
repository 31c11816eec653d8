"""Measures the figures of docs/documents.md, docs/engines.md and docs/input.md.

usage: python scripts/documents.py DATA [engines] [arrivals] [human] [essay] [memory] [memory_keyings]
"""

import json
import resource
import subprocess
import sys
import tempfile
import textwrap
import time
import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import wmprop
from wmprop import Watermark, hub
from wmprop.documents.files import read_texts

GPT2 = "openai-community/gpt2"
COMMAND = [str(Path(sys.executable).with_name("wmprop")), "estimate"]


def wrapped(text: str, prefix: str = "") -> str:
    return "\r\n".join(prefix + part for line in text.split("\n") for part in textwrap.wrap(line, 72) or [""])


def curly(text: str) -> str:
    return text.replace(' "', " \u201c").replace('"', "\u201d").replace("'", "\u2019")


ARRIVALS: dict[str, Callable[[str], str]] = {
    "as written": str,
    "CRLF and decomposed letters": lambda text: unicodedata.normalize("NFD", text).replace("\n", "\r\n"),
    "curly quotes": curly,
    "wrapped at 72": wrapped,
    "curly, wrapped and quoted in mail": lambda text: wrapped(curly(text), "> "),
}


def json_lines(path: Path) -> list[Any]:
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def qwen(data: Path) -> tuple[Watermark, list[str]]:
    """A SynthID JSON, and answers of Qwen2.5-7B that are wholly watermarked with it."""
    answers = [record["text"] for record in json_lines(data / "chat/answers.jsonl") if record["set"] == "qwen7b"]
    return Watermark.from_engine(json.loads((data / "chat/qwen.json").read_bytes())), answers


def engines(data: Path) -> None:
    sets: list[Any] = json.loads((data / "sglang.json").read_bytes())
    sets.insert(0, {"config": {"key": 42}, "documents": json_lines(data / "vllm_hybrid.jsonl")})
    for known in sets:
        estimator, errors, overlaps = wmprop.TextEstimator(GPT2, Watermark.from_engine(known["config"])), [], []
        for record in known["documents"]:
            result = estimator.estimate(record["text"])
            found = {index for span in result.spans for index in range(*span)}
            truth = set(range(*np.ravel(record["watermarked_chars"]).tolist() or [0]))
            errors.append(abs(result.passage_share - len(truth) / len(record["text"])))
            overlaps += [len(found & truth) / len(found | truth)] if found | truth else []
        name = f"{result.keying or 'vLLM'} {estimator.watermark.method} with {', '.join(known['config'])}"
        print(f"{name}: {len(errors)} texts, error {np.mean(errors):.3f}, IoU {np.mean(overlaps):.2f}")


def arrivals(data: Path) -> None:
    watermark, answers = qwen(data)
    estimator = wmprop.TextEstimator(data / "chat/qwen-tokenizer", watermark)
    for name, arrive in ARRIVALS.items():
        texts = [arrive(text) for text in answers]
        results = [estimator.estimate(text) for text in texts]
        as_is = [watermark.keyings[0].score(estimator.tokenizer.encode(text).ids) for text in texts]
        for way, found in (("with readings", results), ("as it is", [wmprop.estimate(one) for one in as_is])):
            share, p_value = np.mean([one.proportion for one in found]), np.median([one.p_value for one in found])
            print(f"{name}, {way}: proportion {share:.2f}, median p {p_value:.0e}")


def human(data: Path) -> None:
    tokenizer, rng = hub.load_tokenizer(GPT2), np.random.default_rng(0)
    texts, results, totals = list(read_texts(data / "c4_sample.jsonl")), [], []
    for arrive in [*ARRIVALS.values()] * 4:
        config = {"ngram_len": 5, "keys": rng.choice(10**6, 30, replace=False).tolist()}
        estimator = wmprop.TextEstimator(tokenizer, Watermark.from_engine(config))
        results += [estimator.estimate(arrive(text)) for text in texts]
        totals.append(estimator.whole().p_value)
    low, spans = np.mean([one.p_value <= 0.01 for one in results]), np.mean([bool(one.spans) for one in results])
    print(
        f"{len(results):,} texts: p <= 0.01 in {low:.2%}, a span in {spans:.2%}; least p of a total {min(totals):.2g}"
    )


def essay(data: Path) -> None:
    text, seconds = "\n\n".join(qwen(data)[1][:2]).encode(), []
    options = ["--config", data / "chat/qwen.json", "--tokenizer", data / "chat/qwen-tokenizer"]
    for _ in range(6):
        start = time.perf_counter()
        subprocess.run([*COMMAND, *map(str, options)], input=text, stdout=subprocess.DEVNULL, check=True)
        seconds.append(time.perf_counter() - start)
    print(f"a SynthID essay of {len(text.split())} words, from the shell: {np.median(seconds[1:]):.2f} s")


def memory(data: Path, config: Any = None) -> None:
    """Sentences of the commoner Chinese characters by Zipf's law, around a watermarked passage."""
    rng = np.random.default_rng(0)
    first_level = b"".join(bytes([row, cell]) for row in range(176, 215) for cell in range(161, 255))
    characters = rng.permutation(list(first_level.decode("gb2312")))
    alphabet = np.array([*"\uff0c\u3002", *characters[:50], *"\u201c\u201d\n", *characters[50:]])
    chances = 1 / np.arange(5, len(alphabet) + 5)
    text = "".join(rng.choice(alphabet, 9_990_000, p=chances / chances.sum()))
    passage = json_lines(data / "vllm_hybrid.jsonl")[1]["text"]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "a.txt").write_text(text[:5_000_000] + passage + text[5_000_000:], "utf-8")
        Path(folder, "config.json").write_text(json.dumps(config or {"key": 42}))
        start = time.perf_counter()
        options = ["--tokenizer", GPT2, "--config", "config.json", "--html", "a.html"]
        subprocess.run([*COMMAND, "a.txt", *options], cwd=folder, check=True)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9
    print(f"ten million Chinese characters: {peak:.2f} GB, {time.perf_counter() - start:.0f} s")


def memory_keyings(data: Path) -> None:
    """Under four keyings of which none matches, so that each is taken through the whole text."""
    memory(data, json.loads((data / "chat/qwen.json").read_bytes()))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (engines, arrivals, human, essay, memory, memory_keyings)}
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(parts):
        sys.exit(__doc__)
    for name in sys.argv[2:] or parts:
        print(f"\n{name}")
        parts[name](Path(sys.argv[1]))
