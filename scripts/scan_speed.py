"""Times `wmprop estimate` on a corpus against its tokenizer alone, and measures its memory.

usage: python scripts/scan_speed.py DATA [CASE...] [--documents N]
"""

import argparse
import json
import re
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil

from scripts.measures.texts import GPT2, records
from wmprop import hub

COMMAND = [str(Path(sys.executable).with_name("wmprop")), "estimate", "--json"]
TOKENS, ONE_IN, BATCH = 500, 20, 1000


class Case(NamedTuple):
    tokenizer: str
    config: dict[str, Any]
    options: list[str]
    passages: list[str]
    """Wholly watermarked."""


def cases(data: Path) -> dict[str, Case]:
    hybrids = [one for one in records(data / "vllm_hybrid.jsonl")[""] if one["watermarked_chars"]]
    spans = [one["text"][slice(*np.ravel(one["watermarked_chars"]))] for one in hybrids]
    answers = [one["text"] for one in records(data / "chat/answers.jsonl")["qwen7b"]]
    qwen = str(data.resolve() / "chat/qwen-tokenizer"), json.loads((data / "chat/qwen.json").read_bytes())
    return {
        "gumbel": Case(GPT2, {"key": 42}, ["--engine", "vllm"], spans),
        "synthid": Case(*qwen, ["--engine", "transformers", "--device", "cpu"], answers),
        "synthid_four_keyings": Case(*qwen, [], answers),
    }


def corpus(data: Path, case: Case, count: int) -> list[str]:
    """Sentences of human news in a new order. One document in ONE_IN has a watermarked passage in its middle."""
    tokenizer, rng = hub.load_tokenizer(case.tokenizer), np.random.default_rng(0)
    news = [one["text"] for one in records(data / "c4_sample.jsonl")[""]]
    sentences = [sentence for text in news for sentence in re.findall(r"(?s).+?[.!?]\s+", text)]
    passages = [tokenizer.decode(tokenizer.encode(text).ids[: TOKENS // 2]) + " " for text in case.passages]
    sizes = {piece: len(tokenizer.encode(piece.rstrip(" "))) for piece in (*sentences, *passages)}
    texts = []
    for index in range(count):
        pieces = [sentences[one] for one in rng.integers(len(sentences), size=TOKENS // 5)]
        if index % ONE_IN == 0:
            pieces.insert(4, passages[index // ONE_IN % len(passages)])
        ends = np.cumsum([sizes[piece] for piece in pieces])
        texts.append("".join(pieces[: np.abs(ends - TOKENS).argmin() + 1]))
    return texts


def tokenizing(case: Case, texts: list[str]) -> tuple[int, float]:
    """The tokens, and the seconds that `encode_batch` takes for them on all cores."""
    tokenizer = hub.load_tokenizer(case.tokenizer)
    start = time.perf_counter()
    batches = (tokenizer.encode_batch(texts[first : first + BATCH]) for first in range(0, len(texts), BATCH))
    return sum(len(encoding) for batch in batches for encoding in batch), time.perf_counter() - start


def scanning(case: Case, texts: list[str]) -> tuple[float, int, int]:
    """The command's seconds, the most bytes that its processes held together, and the documents with a span."""
    with tempfile.TemporaryDirectory() as folder, Path(folder, "results").open("w+") as results:
        Path(folder, "texts.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
        Path(folder, "config.json").write_text(json.dumps(case.config))
        words = [*COMMAND, "texts.jsonl", "--tokenizer", case.tokenizer, "--config", "config.json", *case.options]
        start, peak = time.perf_counter(), 0
        process = psutil.Popen(words, cwd=folder, stdout=results)
        while process.poll() is None:
            with suppress(psutil.TimeoutExpired, psutil.NoSuchProcess):
                peak = max(peak, sum(one.memory_info().rss for one in (process, *process.children())))
                process.wait(0.2)
        seconds = time.perf_counter() - start
        results.seek(0)
        found = [bool(json.loads(line)["spans"]) for line in results]
    assert len(found) == len(texts), "the command failed"
    return seconds, peak, sum(found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("cases", nargs="*", help="gumbel, synthid or synthid_four_keyings (default: all)")
    parser.add_argument("--documents", type=int, default=8000)
    options = parser.parse_args()
    known = cases(options.data)
    for name in options.cases or known:
        texts = corpus(options.data, known[name], options.documents)
        scanning(known[name], texts[:2])  # Numba compiles only once
        before, (seconds, peak, found) = tokenizing(known[name], texts), scanning(known[name], texts)
        tokens, alone = min(before, tokenizing(known[name], texts))
        print(
            f"{name}: {tokens:,} tokens in {seconds:.1f} s, {tokens / seconds:,.0f} a second, {alone / seconds:.2f} of "
            f"encode_batch's {tokens / alone:,.0f}; {peak / 1e9:.2f} GB; spans in {found:,} of {len(texts):,} documents"
        )


if __name__ == "__main__":
    main()
