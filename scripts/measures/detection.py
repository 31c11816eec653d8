"""False alarms, and the power of the test beside each scheme's standard one."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats
from tabulate import tabulate

import wmprop
from scripts.measures.texts import GPT2, PROXY, SEED, chat_estimator, records
from wmprop import Pivots, TextEstimator
from wmprop.documents.files import read_texts
from wmprop.documents.proxy import Proxy
from wmprop.hub import load_tokenizer

LEVEL = 0.01
METHODS = ("gumbel", "synthid", "greenred", "inverse")


def _false_alarms(name: str, texts: list[str], keys: int, proxy: Proxy | None = None) -> None:
    tokenizer, p_values, spans, totals = load_tokenizer(GPT2), [], [], []
    for key in range(keys):
        estimator = TextEstimator(tokenizer, key=SEED + key, method=METHODS[key % len(METHODS)])
        estimator.tokenizer, estimator.assessor.proxy = tokenizer, proxy  # so that it reads each text once for all keys
        for result in map(estimator.estimate, texts):
            p_values.append(result.p_value)
            spans.append(bool(result.spans))
        totals.append(estimator.whole().p_value)
    print(
        f"{name}: of {len(p_values):,} texts and keys, {np.mean(np.array(p_values) <= LEVEL):.2%} have p <= {LEVEL} "
        f"and {np.mean(spans):.3%} a span; the least p of a key's total is {min(totals):.2g}",
        flush=True,
    )


def _unwatermarked(data: Path) -> list[str]:
    answers = records(data / "chat/answers.jsonl").values()
    return [one["unwatermarked"] for found in answers for one in found if "unwatermarked" in one]


def human(data: Path) -> None:
    texts = list(read_texts(data / "c4_sample.jsonl"))
    looping = [" ".join((text.split()[: 4 + index % 30] * 60)[:240]) for index, text in enumerate(texts)]
    _false_alarms("human news", texts, 40)
    _false_alarms("a phrase of each, repeated", looping, 20)
    _false_alarms("unwatermarked answers", _unwatermarked(data), 80)


def human_proxy(data: Path) -> None:
    proxy = Proxy(PROXY)
    _false_alarms("human news", list(read_texts(data / "c4_sample.jsonl"))[:100], 100, proxy)
    _false_alarms("unwatermarked answers", _unwatermarked(data)[::2], 150, proxy)


def standard_p_values(pivots: Pivots) -> np.ndarray:
    """By the exact count of green tokens or of SynthID's ones, or else by the sum of -log(1 - Y)."""
    documents = [values[scored] for values, scored in zip(pivots.values, pivots.scored, strict=True)]
    sizes = np.array(list(map(len, documents)))
    if pivots.levels is None:
        return stats.gamma.sf([-np.log1p(-values).sum() for values in documents], sizes)
    ones = np.array([(np.searchsorted(pivots.levels, values) - 1).sum() for values in documents])
    trials = len(pivots.levels) - 2
    return stats.binom.sf(ones - 1, sizes * trials, np.diff(pivots.levels) @ np.arange(trials + 1) / trials)


def power(data: Path) -> None:
    rows: list[list[Any]] = []
    for method, epsilon in (
        ("greenred", 0.4),
        ("gumbel", 0.12),
        ("dual_key_gumbel", 0.12),
        ("inverse", 0.2),
        ("synthid", 0.15),
    ):
        tokens = wmprop.generate("synthetic", 2000, method, key=SEED, length=128, epsilon=epsilon, seed=SEED).tokens
        pivots = wmprop.score(tokens, method, key=SEED)
        ours = [result.p_value for result in wmprop.estimate_each(pivots)]
        rows.append([f"synthetic {method}, ε = {epsilon}", ours, standard_p_values(pivots)])
    sets = records(data / "chat/answers.jsonl")
    for name, field, length in (
        ("qwen7b", "text", 50),
        ("qwen7b", "round_trip", None),
        ("qwen7b", "paraphrase", None),
        ("smol360m", "text", 50),
        ("smol135m-cold", "text", None),
    ):
        estimator = chat_estimator(data, name)
        documents = [estimator.tokenizer.encode(one[field]).ids[:length] for one in sets[name]]
        ours = [estimator.estimate(estimator.tokenizer.decode(ids)).p_value for ids in documents]
        label = f"{name}, {f'the first {length} tokens' if length else field}"
        rows.append([label, ours, standard_p_values(estimator.watermark.score(documents))])
    found = [[label, *(np.mean(np.array(p_values) <= LEVEL) for p_values in both)] for label, *both in rows]
    print(tabulate(found, [f"found at p <= {LEVEL}", "adaptive", "standard test"], "github", floatfmt=".3f"))
