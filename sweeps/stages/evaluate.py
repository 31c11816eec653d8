"""The evaluate stage, the last of a cell: its estimates against the truth."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from sweeps.stages import quality, samples
from sweeps.stages.answers import ANSWER, NUMBERS
from sweeps.stages.base import Given, Result, Stage
from sweeps.stages.mixing import Mixture
from sweeps.stages.read import characters
from sweeps.stages.tokenizer import load_tokenizer
from sweeps.stages.truth import Metrics, Truth
from wmprop.estimation.stats.histograms import histogram

TUNED = "_tuned_on_truth"
CDF_EDGES = np.linspace(0, 1, 51)
JUDGED = (*NUMBERS, "passage_iou", "true_positive")


@dataclass(frozen=True, eq=False, kw_only=True)
class Evaluate(Stage):
    """Gives `metrics`, `statuses`, `document_seconds` and `samples`; the pivots' `cdf` and each `roc/<estimator>`; and
    of each document `tokens`, `truth`, `passage_truth`, `extent`, `repetition`, `perplexity`, `answers/<estimator>`.
    """

    kind = "evaluate"
    continues = ("text", "pivots", "estimates", "judged")

    text: tuple[Stage, ...]
    originals: tuple[Stage, ...]
    """That text before any edit."""
    is_passage: bool | None
    pivots: Stage
    estimates: tuple[Stage, ...]
    names: tuple[str, ...]
    """Of those estimates, as the user calls their estimators."""
    negatives: tuple[Stage, ...]
    """The estimates of a matching unwatermarked corpus."""
    negative_names: tuple[str, ...]
    judged: tuple[Stage, ...]
    measures: tuple[Stage, ...]
    """Stages whose notes hold further `metrics`."""
    mixture: Mixture | None
    per_document: bool
    tokenizer: Stage | None
    prompts: Stage | None

    def run(self, given: Given) -> Result:
        truth = self._truth(given)
        metrics, statuses, seconds, found = truth.of_text(), {}, {}, {}
        arrays = {"cdf": np.cumsum(histogram(truth.pivots, CDF_EDGES).shares), "tokens": truth.scored}
        arrays |= {"truth": truth.shares, "passage_truth": truth.passage_shares, "extent": truth.lengths}
        if self.per_document and "tokens" in given[self.text[0]].arrays:
            arrays["repetition"], metrics["repetition"] = quality.repetition(given.documents(self.text))
        if self.judged:
            arrays["perplexity"], metrics["perplexity"] = quality.perplexity([given[part] for part in self.judged])
        negatives = dict(zip(self.negative_names, self.negatives, strict=True))
        for name, stage in zip(self.names, self.estimates, strict=True):
            result = given[stage]
            metrics |= _named(name, truth.of_corpus(result))
            metrics |= _named(name + TUNED, truth.of_best(result.arrays["choices"]))
            if result.notes["status"] != "ok":
                statuses[name] = f"{result.notes['status']}: {result.notes['message']}"
            if len(result.arrays["documents"]):
                plain = given[negatives[name]].arrays["documents"] if name in negatives else np.empty(0, ANSWER)
                own_metrics, own_arrays = _of_documents(truth, result, plain)
                metrics |= _named(name, own_metrics)
                arrays |= {f"{kind}/{name}": array for kind, array in own_arrays.items()}
                seconds[name] = result.notes["seconds"]
            if "passages" in result.arrays:
                found[name] = result.arrays["passages"]
        for measure in self.measures:
            metrics |= given[measure].notes["metrics"]
        notes = {"metrics": {name: float(value) for name, value in metrics.items()}, "statuses": statuses}
        return Result(arrays, notes | {"document_seconds": seconds, "samples": self._samples(given, truth, found)})

    def _truth(self, given: Given) -> Truth:
        pivots, marks, passage, positive = given.pivots(self.pivots), given.truth(self.text), None, None
        if self.mixture:
            pivots, kept = self.mixture.draw(given, self.pivots)
            marks = None if marks is None else marks & kept
        if marks is not None and self.per_document:
            positive = np.array([one.any() for one in given.documents(self.originals, "watermarked")])
            positive &= not self.mixture or self.mixture.epsilon > 0
        if marks is not None and self.is_passage is not None and not self.mixture:
            passage = np.concatenate(given.passages(self.text)) & self.is_passage
        scored = given[self.pivots]
        sizes = characters(scored) if "bounds" in scored.arrays else np.ones(len(pivots.flat), np.int8)
        return Truth(pivots, marks, passage, sizes, positive)

    def _samples(self, given: Given, truth: Truth, found: dict[str, np.ndarray]) -> list[dict[str, Any]]:
        if self.tokenizer is None:
            return []
        tokenizer, chosen = load_tokenizer(given, self.tokenizer), range(min(samples.DOCUMENTS, len(truth.pivots)))
        if "bounds" in given[self.pivots].arrays:
            texts = list(zip(given.strings([self.pivots]), given.documents([self.pivots], "bounds"), strict=True))
        else:
            texts = [samples.spelled(tokenizer, tokens) for tokens in given.documents(self.text)[: len(chosen)]]
        prompts: list[Any] = [None] * len(chosen)
        if self.prompts and "text" in given[self.prompts].arrays:
            prompts = given.strings([self.prompts])
        elif self.prompts:
            prompts = [tokenizer.decode(one.tolist()) for one in given.documents([self.prompts])[: len(chosen)]]
        return [samples.sample(index, prompts[index], *texts[index], truth, found) for index in chosen]


def _of_documents(truth: Truth, result: Result, negatives: np.ndarray) -> tuple[Metrics, dict[str, np.ndarray]]:
    answers, overlaps = result.arrays["documents"], truth.overlaps(result)
    metrics, curve, hits = truth.of_detection(answers, negatives)
    judged = np.empty(len(answers), [(name, float) for name in JUDGED])
    judged[list(NUMBERS)], judged["passage_iou"], judged["true_positive"] = answers, overlaps, hits
    metrics = truth.of_documents(answers) | truth.of_passages(answers, overlaps) | metrics
    return metrics, {"answers": judged} | ({} if curve is None else {"roc": curve})


def _named(estimator: str, metrics: Metrics) -> Metrics:
    """An estimator names its own details, and MLflow refuses most punctuation."""
    return {f"{estimator}/" + re.sub(r"[^\w-]", "_", name): value for name, value in metrics.items()}
