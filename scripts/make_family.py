"""Measures the built-in family that `adaptive` uses without a reference. It takes six minutes on two cores."""

from itertools import product
from typing import Any

import numpy as np

import wmprop
from wmprop.estimation.stats.family import BUILT_IN, EDGES, Family
from wmprop.generation.prompts import sample_prompts
from wmprop.generation.source import Source

MODELS = [
    "distilbert/distilgpt2",
    "openai-community/gpt2",
    "HuggingFaceTB/SmolLM2-135M",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
]
METHODS = ["gumbel", "inverse", "dual_key_gumbel"]
TEMPERATURE_AND_TOP_P = [(0.6, 0.9), (0.7, 1.0), (0.85, 1.0), (1.0, 0.9), (1.0, 1.0)]
DOCUMENTS, LENGTH, SEED = 16, 256, 7001


def measure(model: Source, method: str, temperature: float, top_p: float, seed: int) -> wmprop.Pivots:
    prompts = sample_prompts(model, DOCUMENTS, 24, seed, "family")
    corpus = wmprop.generate(
        model, prompts, method, key=seed, length=LENGTH, temperature=temperature, top_p=top_p, seed=seed
    )
    return wmprop.score(corpus.tokens, method, key=seed)


def main() -> None:
    references: dict[str, list[wmprop.Pivots]] = {method: [] for method in METHODS}
    for name in MODELS:
        model = wmprop.load_model(name)
        for index, (method, sampling) in enumerate(product(METHODS, TEMPERATURE_AND_TOP_P)):
            references[method].append(measure(model, method, *sampling, SEED + index))
            print(name, method, *sampling, flush=True)
    tables: dict[str, Any] = {"edges": EDGES}
    for method in METHODS:
        family = Family.learn(references[method], None)
        tables[method] = np.column_stack([family.block, family.reference, family.segments]).astype(np.uint8)
    np.savez_compressed(BUILT_IN, **tables)


if __name__ == "__main__":
    main()
