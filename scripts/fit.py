"""Fits all that `adaptive` takes from data, and writes wmprop/estimation/fitted.npz.

Usage: python scripts/fit.py FOLDER. The text is generated first, in about half an hour, and kept in FOLDER.
"""

import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import optimize

import wmprop
from scripts.fitting.texts import IMPOSSIBLE, PROXIES, SEED, Source, Written, load
from wmprop import hub, ragged
from wmprop.estimation import hints
from wmprop.estimation.constants import FITTED, GRADES, STRAY, SURPRISALS
from wmprop.estimation.likelihoods import grades_of
from wmprop.estimation.predictability import Predictability
from wmprop.estimation.tournament import Tournament

ROUNDS, WEAK_BELOW = 200, 0.6
# Of one more candidate, for a large base model: several small ones together, which evens out each one's quirks.
TOGETHER_PRIOR = 8


def scored_grades(documents: Sequence[Written]) -> tuple[np.ndarray, np.ndarray]:
    """Each token's grade, and whether it counts: it must be scored, and its surprisal known."""
    surprisals = np.concatenate([document.surprisals for document in documents])
    scored = wmprop.score([document.tokens for document in documents], key=0).flat_scored
    return grades_of(surprisals, np.random.default_rng(0)), scored & (surprisals < IMPOSSIBLE)


def fit_candidate(documents: Sequence[Written]) -> Predictability:
    grades, counted = scored_grades(documents)
    overall = np.bincount(grades[counted], minlength=GRADES) + np.exp(-SURPRISALS)
    # The regimes start as set phrases, and as long stretches that are very, fairly and not predictable.
    start = overall * np.exp(-np.outer([0.7, 0.35, 0.05, -0.1], np.arange(GRADES)))
    start /= start.sum(axis=1, keepdims=True)
    shares, ends = np.array([0.15, 0.05, 0.4, 0.4]), np.array([0.5, 0.02, 0.02, 0.02])
    ratios = np.where(counted[:, None], np.eye(GRADES)[grades], 1)
    offsets = ragged.offsets_of([document.tokens for document in documents])
    return Predictability(start[None], shares[None], ends[None], np.ones(1)).refitted(ratios, offsets, ROUNDS)


def fit_rivals(documents: Sequence[Written]) -> np.ndarray:
    """By maximum likelihood, given each token's true grade."""
    grades, counted = scored_grades(documents)
    layers = wmprop.score([document.tokens for document in documents], "synthid", key=SEED).layers
    assert layers is not None

    def loss(logs: np.ndarray) -> float:
        ratios = Tournament(30, rivals=np.exp(logs)).ratios(layers[counted])
        return -float(np.log(np.take_along_axis(ratios, grades[counted, None], 1) + STRAY).mean(dtype=float))

    return np.exp(optimize.minimize(loss, [-1, -1], method="Powell", tol=1e-3).x)


def count_kinds(source: Source, documents: Sequence[Written], proxy: str | None) -> np.ndarray:
    """(bins of the proxy, kinds of spelling, GRADES)."""
    spellings = hints.Spellings(hub.load_tokenizer(source.model))
    found = [
        hints.Hints.of(*spellings.shapes(one.tokens), one.tokens, one.proxies[proxy] if proxy else None)
        for one in documents
    ]
    shape = (hints.PROXY_BINS if proxy else 1, hints.SHAPES * hints.FAMILIARITIES, GRADES)
    grades, counted = scored_grades(documents)
    cells = np.concatenate([one.kinds for one in found]) * GRADES + grades
    return np.bincount(cells[counted], minlength=math.prod(shape)).reshape(shape)


def fit_hints(seen: np.ndarray, candidates: Predictability) -> tuple[np.ndarray, np.ndarray]:
    """From each source's `count_kinds`: the tilts, (kinds, GRADES), and how common each kind is.

    Iterative scaling fits one factor for the proxy, one for the spelling, and one that keeps each source's strength.
    """
    sources, bins, spelled, _ = seen.shape
    factors = [np.ones((*shape, GRADES)) for shape in ((sources, 1, 1), (1, bins, 1), (1, 1, spelled))]
    for step in range(ROUNDS):
        tilted = candidates.grades[:, :, None, None] * (factors[0] * factors[1] * factors[2])[:, None]
        chances = np.einsum("sr,srbkg->sbkg", candidates.shares, tilted / tilted.sum(axis=-1, keepdims=True))
        factor, others = factors[step % 3], tuple({0, 1, 2} - {step % 3})
        expected = (chances * seen.sum(axis=-1, keepdims=True)).sum(axis=others, keepdims=True)
        # Pseudo-counts hold a factor that the text says little about near 1.
        factor *= (seen.sum(axis=others, keepdims=True) + 1) / (expected + factor)
    return (factors[1] * factors[2]).reshape(-1, GRADES), seen.sum(axis=(0, 3)).ravel() / seen.sum()


def main(folder: Path) -> None:
    texts = load(folder)
    candidates = {source: fit_candidate(documents) for source, documents in texts.items()}
    together = fit_candidate([one for source, own in texts.items() if source.like_large for one in own])
    joined = Predictability.join([*candidates.values(), together], [*(one.prior for one in texts), TOGETHER_PRIOR])
    # Wilder text shows its watermark under any likelihood, and would outvote the text that needs the best one.
    written = [one for source, own in texts.items() for one in own if candidates[source].evidence[0] < WEAK_BELOW]
    arrays: dict[str, Any] = vars(joined) | {"rivals": fit_rivals(written)}
    for table, proxies in (("text", [None]), ("proxy", list(PROXIES))):
        sources = [
            source for source, own in texts.items() if (own[0].proxies if table == "proxy" else not source.dominance)
        ]
        own = Predictability.join([candidates[source] for source in sources], [1.0] * len(sources))
        counts = (np.array([count_kinds(source, texts[source], proxy) for source in sources]) for proxy in proxies)
        tilts, commonness = zip(*(fit_hints(seen, own) for seen in counts), strict=True)
        arrays |= {f"{table}_tilts": np.float32(tilts), f"{table}_kinds": np.float32(commonness)}
    np.savez_compressed(FITTED, **arrays)
    print("rivals", arrays["rivals"])
    for source, evidence in zip(texts, joined.evidence, strict=False):
        print(f"{source.name:45} mean of 1 - p: {evidence:.2f}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
