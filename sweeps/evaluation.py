"""Runs a cell's estimators, and only then sets their estimates against the truth."""

import math
import time
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from sweeps.stages import Job, Result
from wmprop import plugins, ragged, seeds
from wmprop.checks import InputError
from wmprop.estimation import api as estimation
from wmprop.estimation.estimators.base import Estimator
from wmprop.estimation.estimators.opt import minimax_deviation
from wmprop.estimation.references import Reference
from wmprop.estimation.results import Estimate
from wmprop.estimation.stats.histograms import histogram
from wmprop.estimation.stats.phrases import duplication
from wmprop.watermark.pivots import Pivots

TUNED = "_tuned_on_truth"
CDF_EDGES = np.linspace(0, 1, 51)
_recent: OrderedDict[str, Any] = OrderedDict()


def _remembered(name: str, make: Callable[[], Any]) -> Any:
    """Neighbouring cells share a reference or a pool, whose summaries a worker then computes once."""
    _recent[name] = _recent.pop(name) if name in _recent else make()
    if len(_recent) > 4:
        _recent.popitem(last=False)
    return _recent[name]


def _load(result: Result) -> Pivots:
    # Copied, because Ray's arrays are read-only views that would pin its object store.
    return Pivots.from_arrays({name: array.copy() for name, array in result.arrays.items()}, result.notes)


def estimate_cell(job: Job, parents: dict[str, Result]) -> Result:
    settings, (corpus_key,), reference_keys = job.settings, job.parents["corpus"], job.parents.get("references")
    truth, reference = parents[corpus_key].arrays.get("truth"), None
    if reference_keys:
        reference = _remembered(
            str(reference_keys), lambda: Reference.of([_load(parents[key]) for key in reference_keys])
        )
    if settings["mixture"]:
        epsilon, seed = settings["mixture"]["epsilon"], settings["mixture"]["seed"]
        pool, null = _remembered(f"{corpus_key} {seed}", lambda: _pools(parents[corpus_key], seed))
        kept = np.random.default_rng(seeds.derive(seed, f"mixture {epsilon}")).random(len(null), np.float32) < epsilon
        pivots = replace(pool, flat=np.where(kept, pool.flat, null), layers=None)
        truth = None if truth is None else truth & kept
    else:
        pivots = _load(parents[corpus_key])
    if not pivots.scored_tokens:
        raise InputError(estimation.NOTHING_SCORED)
    if "replays" in job.parents:
        pivots = replace(
            pivots, replayed=np.concatenate([parents[key].arrays["replayed"] for key in job.parents["replays"]])
        )
    documents = [pivots[index] for index in range(len(pivots))] if settings["per_document"] else []
    judge = _Judge(pivots, truth)
    metrics, statuses, seconds = judge.of_text(), {}, {}
    for name, options in settings["estimators"].items():
        estimator: Estimator = plugins.build("estimator", name, options)
        if estimator.needs_reference and reference is None:
            statuses[name] = "declined: it needs a reference, and this cell has none"
            continue
        whole, start = estimation.run(estimator, pivots, reference), time.perf_counter()
        each = [estimation.run(estimator, document, reference) for document in documents]
        seconds[name] = (time.perf_counter() - start) / max(len(each), 1)
        own = judge.of_corpus(whole) | judge.of_documents(each)
        metrics |= {f"{name}/{metric}": value for metric, value in own.items()}
        if whole.status != "ok":
            statuses[name] = f"{whole.status}: {whole.message}"
        if settings["tune_on_truth"] and truth is not None and (choices := estimator.paper_choices(pivots)):
            tried = [judge.of_corpus(estimation.run(choice, pivots, reference)) for choice in choices]
            best = min(tried, key=lambda found: found.get("abs_error", math.inf))
            metrics |= {
                f"{name}{TUNED}/{metric}": best[metric] for metric in ("estimate", "abs_error") if metric in best
            }
    if settings["mixture"] and reference:
        share, count = settings["mixture"]["epsilon"], pivots.scored_tokens
        # The truth is the share that was drawn, so the variance of that draw comes off the paper's bound.
        variance = minimax_deviation(reference, share, count) ** 2 - share * (1 - share) / count
        metrics["minimax_bound"] = math.sqrt(max(variance, 0) * 2 / math.pi)
    cdf = np.cumsum(histogram(pivots, CDF_EDGES).shares)
    return Result(
        {"cdf": cdf}, {"metrics": metrics, "statuses": statuses, "document_seconds": seconds if documents else {}}
    )


def _pools(corpus: Result, seed: int) -> tuple[Pivots, np.ndarray]:
    pool = _load(corpus)
    rng = np.random.default_rng(seeds.derive(seed, "null pool"))
    null = np.where(np.isnan(pool.flat), np.nan, rng.random(len(pool.flat)))
    return (replace(pool, phrases=None) if duplication(pool) < 1.001 else pool), null


class _Judge:
    """The only holder of the truth."""

    def __init__(self, pivots: Pivots, truth: np.ndarray | None) -> None:
        self.pivots = pivots
        self.marks = None if truth is None else truth & pivots.flat_scored
        self.truth = None if self.marks is None else np.count_nonzero(self.marks) / pivots.scored_tokens
        self.with_context = len(pivots.flat) - np.count_nonzero(np.isnan(pivots.flat))

    def of_text(self) -> dict[str, float]:
        scored = self.pivots.scored_tokens
        sizes = {"scored_tokens": scored, "scored_share": scored / self.with_context}
        return sizes if self.truth is None else {"truth": self.truth, **sizes}

    def of_corpus(self, result: Estimate) -> dict[str, float]:
        if result.status == "declined":
            return {}
        metrics = {"estimate": result.proportion, "p_value": result.p_value, **result.details}
        if result.interval:
            metrics |= {"low": result.interval[0], "high": result.interval[1]}
        if self.truth is not None:
            metrics["abs_error"] = abs(result.proportion - self.truth)
            if result.probabilities is not None and self.marks is not None:
                flagged = (np.concatenate(result.probabilities) > 0.5) & self.pivots.flat_scored
                if union := np.count_nonzero(flagged | self.marks):
                    metrics["iou"] = np.count_nonzero(flagged & self.marks) / union
        return metrics

    def of_documents(self, results: list[Estimate]) -> dict[str, float]:
        answered = [index for index, result in enumerate(results) if result.status != "declined"]
        metrics = {"document_declined": 1 - len(answered) / len(results)} if len(answered) < len(results) else {}
        if not answered:
            return metrics
        metrics["document_detected"] = float(np.mean([results[index].p_value <= 0.01 for index in answered]))
        if self.marks is None:
            return metrics
        marked, scored = (
            ragged.sums(flags, self.pivots.offsets)[answered] for flags in (self.marks, self.pivots.flat_scored)
        )
        truths = marked / scored
        errors = np.array([results[index].proportion for index in answered]) - truths
        # Each document counts by its scored tokens, so that one stuck in a loop, with a handful, cannot dominate.
        weights = scored / scored.sum()
        metrics |= {"document_abs_error": float(weights @ np.abs(errors)), "document_bias": float(weights @ errors)}
        if all(results[index].interval for index in answered):
            low, high = np.array([results[index].interval for index in answered]).T
            needed = 2 * np.quantile(np.abs(errors), 0.95, weights=weights, method="inverted_cdf")
            metrics["document_coverage"] = float(weights @ ((low <= truths) & (truths <= high)))
            metrics |= {"document_width": float(weights @ (high - low)), "document_needed_width": float(needed)}
        return metrics
