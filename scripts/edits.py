"""The figures of docs/edits.md: `python scripts/edits.py alignment`, or the names of edits of text.

WMPROP_TEST_DATA must name the folder of outside data.
"""

import json
import os
import sys
import time
from itertools import product
from pathlib import Path

import numpy as np

import wmprop
from wmprop import hub, plugins
from wmprop.edits.alignment import align, in_passage, intact
from wmprop.edits.text.api import rewrite_all
from wmprop.edits.text.by_model import ModelEdit

DATA = Path(os.environ["WMPROP_TEST_DATA"])
WIDTH, DOCUMENTS, LENGTH = 4, 24, 160


def measure_alignment() -> None:
    rng = np.random.default_rng(1)
    real = list(np.load(DATA / "opt1p3b_gumbel.npz")["raw_tokens"][200:].astype(int))
    corpora = {
        "OPT-1.3B": real,
        "looping": [np.append(one[:60], np.resize(one[60 : 61 + rng.integers(40)], 440)) for one in real],
        "30 tokens": list(rng.integers(30, size=(len(real), 500))),
    }
    print("text, edit, rate, wrong tokens, error of the passage share, ms")
    for (text, documents), name, rate in product(
        corpora.items(), ("substitute", "insert", "delete"), (0.05, 0.25, 0.5)
    ):
        rows = np.array([_compare(original, name, rate, rng) for original in documents])
        print(text, name, rate, *(f"{mean:.4f}" for mean in rows[:, :2].mean(0)), f"{np.median(rows[:, 2]):.2f}")


def _compare(original: np.ndarray, name: str, rate: float, rng: np.random.Generator) -> tuple[float, float, float]:
    """With the pivots that really survive, and with the origins that the edit knows."""
    edited, origins = plugins.build("edit", name, {}).apply(original, rate, rng, original.max() + 1)
    before, after = (wmprop.score(tokens, key=1, context_width=WIDTH) for tokens in (original, edited))
    passage = np.arange(len(original)) >= 50
    watermarked, start = before.flat_scored & passage, time.process_time()
    marks, inside = intact(original, watermarked, edited, WIDTH), in_passage(passage, align(original, edited))
    milliseconds = 1000 * (time.process_time() - start)
    wrong = (marks != np.isin(after.flat, before.flat[watermarked]))[after.flat_scored]
    return wrong.mean(), inside.mean() - in_passage(passage, origins).mean(), milliseconds


def measure_edit(name: str) -> None:
    tokenizer = hub.load_tokenizer("HuggingFaceTB/SmolLM2-135M-Instruct")
    answers = map(json.loads, (DATA / "chat" / "answers.jsonl").read_text("utf-8").splitlines())
    encoded = [tokenizer.encode(one["text"]).ids for one in answers if one["set"] == "smol360m"]
    originals = [np.array(tokens[:LENGTH]) for tokens in encoded if len(tokens) >= LENGTH][-DOCUMENTS:]
    texts, edit, proposals = [tokenizer.decode(one) for one in originals], plugins.build("edit", name, {}), []
    if isinstance(edit, ModelEdit):
        loaded = edit.loaded()
        start = time.process_time()
        proposals = edit.propose(loaded, texts)
        print(f"{name}: {time.process_time() - start:.0f} CPU seconds")
    whole = np.ones(LENGTH, bool)
    for rate in (0.1, 0.25, 0.5, 1):
        edited = [np.array(tokenizer.encode(text).ids) for text in rewrite_all(edit, texts, rate, 0, proposals)]
        pairs = list(zip(originals, edited, strict=True))
        marks = np.concatenate([intact(old, whole, new, WIDTH)[WIDTH:] for old, new in pairs])
        inside = np.concatenate([in_passage(whole, align(old, new)) for old, new in pairs])
        print(f"{name} {rate}: truth {marks.mean():.2f}, passage truth {inside.mean():.2f}")


if __name__ == "__main__":
    for wanted in sys.argv[1:]:
        measure_alignment() if wanted == "alignment" else measure_edit(wanted)
