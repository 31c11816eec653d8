"""Accuracy on base models' published pivots."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from tabulate import tabulate

import wmprop
from wmprop import Pivots
from wmprop.estimation.references import Reference

PAPER_KEY = 15485863
# The estimators were developed on the OPT-1.3B documents before this one.
FIRST_UNSEEN = 150
SPLITS, SEED = 24, 2027
# The IoU in scripts/experiments.ipynb of subroy13/WISER.
WISER_PUBLISHED = {"mistral7b": 0.880, "llama3_8b": 0.928, "gemma3_270m": 0.903}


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
                        so_far[0].extend(replace(result, probabilities=None, in_passage=None) for result in results)
                        so_far[1].extend(truths)
    for (group, level, label), pair in found.items():
        error, coverage, width = summarise(*pair)
        rows.append([level, group, label, error, error / summarise(*found[group, level, "opt"])[0], coverage, width])
    headers = ["of a", "case", "estimator", "error", "÷ OPT's", "coverage", "width ÷ needed"]
    print(tabulate(sorted(rows, key=lambda row: row[0]), headers, "github", floatfmt=".3f"))


def iou(chances: Any, truth: np.ndarray) -> float:
    """The mean over the documents, of the tokens whose chance is above a half."""
    flags = np.array(chances) > 0.5
    return float(np.mean((flags & truth).sum(axis=1) / (flags | truth).sum(axis=1)))


def wiser(data: Path) -> None:
    arrays, rows = np.load(data / "wiser_gumbel.npz"), []
    for model, published in WISER_PUBLISHED.items():
        pivots, truth = arrays[model], arrays["watermarked"]
        found = {"adaptive": np.zeros(pivots.shape)}
        for flags, values in zip(found["adaptive"], pivots, strict=True):
            for start, end in wmprop.ScoreEstimator().estimate(values.tolist()).spans:
                flags[start:end] = 1
        for label, name, options in (
            ("adaptive's marked tokens", "adaptive", {}),
            ("winmax", "winmax", {}),
            ("wiser, block_size=null", "wiser", {"block_size": None}),
            ("wiser", "wiser", {}),
        ):
            found[label] = np.array(wmprop.estimate(pivots, None, name, **options).probabilities)
        rows.append(
            {"model": model} | {name: iou(one, truth) for name, one in found.items()} | {"published": published}
        )
    print(tabulate(rows, "keys", "github", floatfmt=".3f"))
