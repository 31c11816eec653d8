"""Measures the figures of docs/estimators.md and docs/documents.md that need outside data.

Usage: python scripts/accuracy.py DATA_FOLDER [opt] [human] [vllm] [synthid]
"""

import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from tabulate import tabulate

import wmprop
from wmprop import Pivots
from wmprop.documents.files import read_texts
from wmprop.documents.readings import tokenize
from wmprop.estimation.references import Reference
from wmprop.generation.requests import Sampling
from wmprop.hub import load_tokenizer

GPT2, PAPER_KEY = "openai-community/gpt2", 15485863
# The estimators were developed on the OPT-1.3B documents before this one.
FIRST_UNSEEN = 150
SPLITS, SEED = 24, 2027


def pick(pivots: Pivots, documents: np.ndarray) -> Pivots:
    return Pivots.join([pivots[int(index)] for index in documents])


def summarise(results: list[wmprop.Estimate], truths: list[float]) -> tuple[float, float, float]:
    """Mean error, coverage, and mean width over the width that would hold 95% of the errors."""
    errors = np.abs(np.array([result.proportion for result in results]) - truths)
    low, high = np.array([result.interval for result in results]).T
    needed = 2 * np.quantile(errors, 0.95)
    return (
        errors.mean(),
        np.mean((low <= truths) & (truths <= high)),
        (high - low).mean() / needed if needed else np.nan,
    )


def opt(data: Path) -> None:
    arrays, rng = np.load(data / "opt1p3b_gumbel.npz"), np.random.default_rng(SEED)

    def scored(name: str) -> Pivots:
        return wmprop.score(arrays[f"{name}_tokens"][FIRST_UNSEEN:], key=PAPER_KEY, keying="paper")

    pure = scored("raw")
    edited = {
        name: scored(name)
        for name in (f"{edit}{count}" for edit in ("substitute", "insert", "delete") for count in (15, 55, 95))
    }

    def draw(case: Any, documents: np.ndarray) -> tuple[Pivots, np.ndarray]:
        if case in ("substitute", "insert", "delete"):
            name = f"{case}{rng.choice([15, 55, 95])}"
            return pick(edited[name], documents), arrays[f"{name}_intact"][FIRST_UNSEEN:][documents]
        pivots, shape = pick(pure, documents), (len(documents), 500)
        if case == "spans":
            marks = (np.cumsum(rng.random(shape) < 1 / 100, axis=1) + rng.integers(2, size=(shape[0], 1))) % 2 == 1
        else:
            marks = rng.random(shape) < case
        return replace(pivots, flat=np.where(marks.ravel(), pivots.flat, rng.random(marks.size))), marks

    rows, shares = [], (0, 0.1, 0.3, 0.5, 0.7, 0.9, 1)
    found: dict[tuple[Any, str, str], tuple[list, list]] = {}
    for case in ("spans", *shares, "substitute", "insert", "delete"):
        for _ in range(SPLITS):
            documents, held_out = np.split(rng.permutation(len(pure)), 2)
            (pivots, marks), reference = draw(case, documents), Reference.of(pick(pure, held_out))
            each = [mark[flags].mean() for mark, flags in zip(marks, pivots.scored, strict=True)]
            whole = marks.ravel()[pivots.flat_scored].mean()
            for label, name, given in (
                ("opt", "opt", reference),
                ("adaptive", "adaptive", reference),
                ("no reference", "adaptive", None),
            ):
                answers = {
                    "document": (wmprop.estimate_each(pivots, given, name), each),
                    "corpus": ([wmprop.estimate(pivots, given, name)], [whole]),
                }
                for level, (results, truths) in answers.items():
                    for group in [case, "all ε"] if case in shares else [case]:
                        so_far = found.setdefault((group, level, label), ([], []))
                        so_far[0].extend(replace(result, probabilities=None) for result in results)
                        so_far[1].extend(truths)
    for (group, level, label), pair in found.items():
        error, coverage, width = summarise(*pair)
        rows.append([level, group, label, error, error / summarise(*found[group, level, "opt"])[0], coverage, width])
    headers = ["of a", "case", "estimator", "error", "÷ OPT's", "coverage", "width ÷ needed"]
    print(tabulate(sorted(rows, key=lambda row: row[0]), headers, "github", floatfmt=".3f"))


def human(data: Path) -> None:
    tokenizer = load_tokenizer(GPT2)
    texts = [tokenizer.encode(text).ids for text in read_texts(data / "c4_sample.jsonl")]
    for name, documents in (
        ("human", texts),
        ("repetitive", [(tokens[: 5 + index % 40] * 60)[:300] for index, tokens in enumerate(texts)]),
    ):
        scorings = (wmprop.score(documents, key=SEED + key) for key in range(20))
        p_values = np.array([result.p_value for pivots in scorings for result in wmprop.estimate_each(pivots)])
        print(f"{name} text: p <= 0.01 in {np.mean(p_values <= 0.01):.2%} of {len(p_values):,} documents and keys")


def judge_texts(estimator: wmprop.TextEstimator, texts: list[tuple[str, int, int]]) -> None:
    errors, overlaps, false_spans = [], [], 0
    for text, start, end in texts:
        result, (ids, offsets) = estimator.estimate(text), tokenize(estimator.tokenizer, text)
        inside = (offsets[:, 0] >= start) & (offsets[:, 0] < end)
        errors.append(abs(result.proportion - inside[estimator.watermark.score(ids).scored[0]].mean()))
        found, truth = {index for span in result.spans for index in range(*span)}, set(range(start, end))
        overlaps += [len(found & truth) / len(found | truth)] if truth else []
        false_spans += 0 if truth else len(result.spans)
    print(f"{len(texts)} texts: error {np.mean(errors):.3f}, IoU {np.mean(overlaps):.3f}, {false_spans} false spans")


def vllm(data: Path) -> None:
    records = map(json.loads, (data / "vllm_hybrid.jsonl").read_text("utf-8").splitlines())
    texts: list[Any] = [
        (record["text"], *(np.ravel(record["watermarked_chars"]).tolist() or (0, 0))) for record in records
    ]
    judge_texts(wmprop.TextEstimator(GPT2, key=42), texts)


def synthid(data: Path) -> None:
    rng, tokenizer = np.random.default_rng(SEED), load_tokenizer(GPT2)
    watermark = wmprop.Watermark.from_engine(
        {"ngram_len": 5, "keys": rng.integers(1000, size=30).tolist()}, device="cpu"
    )
    humans = [tokenizer.encode(text).ids for text in read_texts(data / "c4_sample.jsonl")]
    humans = [tokens for tokens in humans if len(tokens) >= 200][:48]
    scorer: Any = watermark.scheme
    written = scorer.write(
        GPT2, watermark.key, 4, [np.array(tokens[:40]) for tokens in humans], 160, Sampling(1.0, 50), SEED
    )
    texts = []
    for own, tokens in zip(written[24:], humans[24:], strict=True):
        before, span, after = map(tokenizer.decode, (tokens[:40], own[: rng.integers(60, 160)].tolist(), tokens[40:]))
        texts.append((before + span + after, len(before), len(before + span)))
    judge_texts(wmprop.TextEstimator(tokenizer, watermark, reference=watermark.score(written[:24])), texts)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (opt, human, vllm, synthid)}
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(parts):
        sys.exit(__doc__)
    for name in sys.argv[2:] or parts:
        print(f"\n{name}")
        parts[name](Path(sys.argv[1]))
