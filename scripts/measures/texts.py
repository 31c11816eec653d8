"""Accuracy from the text alone, by the code that `wmprop estimate` runs."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from tabulate import tabulate

import wmprop
from wmprop import TextEstimator, Watermark
from wmprop.documents.readings import tokenize

GPT2, PROXY, SEED = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct", 2027
Hybrid = tuple[str, list[list[int]]]


def records(path: Path) -> dict[str, list[dict[str, Any]]]:
    """By set, which is "" where a record names none."""
    sets = defaultdict(list)
    for record in map(json.loads, path.read_text("utf-8").splitlines()):
        sets[record.get("set", "")].append(record)
    return sets


def chat_estimator(data: Path, name: str, **options: Any) -> TextEstimator:
    family = "qwen" if name.startswith("qwen") else "smol"
    config = json.loads((data / "chat" / f"{family}.json").read_bytes())
    if family == "qwen":
        return TextEstimator(data / "chat/qwen-tokenizer", Watermark.from_engine(config, device="cpu"), **options)
    return TextEstimator(PROXY, Watermark.from_engine(config), **options)


def _marked_tokens(estimator: TextEstimator, text: str, inside: np.ndarray) -> tuple[int, int]:
    """The scored tokens that lie in a passage with all their context, and all the scored ones."""
    ids, offsets = tokenize(estimator.tokenizer, text)
    pivots = estimator.watermark.score(ids)
    window = np.ones(pivots.context_width + 1)
    intact = np.convolve(inside[offsets[:, 1] - 1], window)[: len(ids)] == len(window)
    return int(intact[pivots.flat_scored].sum()), pivots.scored_tokens


def _shown(share: float, interval: tuple[float, float], truth: float) -> str:
    return f"{share:.3f} ({interval[0]:.3f} to {interval[1]:.3f}); truth {truth:.3f}"


def judge(estimator: TextEstimator, hybrids: list[Hybrid]) -> dict[str, Any]:
    figures, counts = defaultdict(list), np.zeros(4)
    for text, passages in hybrids:
        result, (inside, found) = estimator.estimate(text), np.zeros((2, len(text)), bool)
        for flags, spans in ((inside, passages), (found, result.spans)):
            for start, end in spans:
                flags[start:end] = True
        marked, scored = _marked_tokens(estimator, text, inside)
        counts += inside.sum(), len(text), marked, scored
        figures["error"].append(abs(result.passage_share - inside.mean()))
        figures["IoU"] += [(inside & found).sum() / (inside | found).sum()] if inside.any() else []
        figures["coverage"].append(result.passage_interval[0] <= inside.mean() <= result.passage_interval[1])
        figures["width"] += [np.ptp(result.passage_interval)] if result.found else []
        figures["found"] += [result.found] if inside.any() else []
        figures["false spans"] += [] if inside.any() else [len(result.spans)]
        figures["too predictable"].append(result.status == "too_predictable")
        figures["proportion: error"].append(abs(result.proportion - marked / scored))
        figures["its coverage"].append(result.interval[0] <= marked / scored <= result.interval[1])
    total = estimator.whole()
    return {name: np.mean(values) if values else None for name, values in figures.items()} | {
        "total of passages": _shown(total.passage_share, total.passage_interval, counts[0] / counts[1]),
        "total proportion": _shown(total.proportion, total.interval, counts[2] / counts[3]),
    }


def show(rows: dict[str, dict[str, Any]]) -> None:
    print(tabulate([{"set": name} | row for name, row in rows.items()], "keys", "github", floatfmt=".3f"))


def _hybrids(found: list[dict[str, Any]]) -> list[Hybrid]:
    return [(one["text"], np.reshape(one["watermarked_chars"] or [], (-1, 2)).astype(int).tolist()) for one in found]


def chat(data: Path, proxy: Any = None) -> None:
    """In the edited set, the truth of the proportion takes no account of the edits."""
    sets = records(data / "chat/hybrids.jsonl")
    show({name: judge(chat_estimator(data, name, proxy=proxy), _hybrids(found)) for name, found in sets.items()})


def chat_proxy(data: Path) -> None:
    chat(data, wmprop.load_model(PROXY))


def answers(data: Path) -> None:
    """Wholly watermarked ones, also with a reference from another model."""
    sets = records(data / "chat/answers.jsonl")
    whole = {name: [(one["text"], [[0, len(one["text"])]]) for one in found] for name, found in sets.items()}
    rows = {name: judge(chat_estimator(data, name), texts) for name, texts in whole.items()}
    plain = chat_estimator(data, "qwen")
    reference = plain.watermark.score([tokenize(plain.tokenizer, text)[0] for text, _ in whole["qwen1.5b"]])
    rows["qwen7b, reference from qwen1.5b"] = judge(chat_estimator(data, "qwen", reference=reference), whole["qwen7b"])
    proxied = chat_estimator(data, "qwen", proxy=PROXY)
    show(rows | {"qwen7b-code, with the proxy": judge(proxied, whole["qwen7b-code"])})
