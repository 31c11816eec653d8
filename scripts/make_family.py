"""Measures the built-in family that `adaptive` uses without a reference. It takes five minutes on two cores."""

import json
from itertools import product

import wmprop
from wmprop.generation.api import sample_prompts
from wmprop.inference.family import BUILT_IN, EDGES
from wmprop.inference.histograms import histogram

MODELS = ["distilbert/distilgpt2", "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M", "HuggingFaceTB/SmolLM2-135M-Instruct"]
METHODS = ["gumbel", "inverse", "dual_key_gumbel"]
TEMPERATURE_AND_TOP_P = [(0.6, 0.9), (0.7, 1.0), (0.85, 1.0), (1.0, 0.9), (1.0, 1.0)]
DOCUMENTS, LENGTH, SEED = 16, 256, 7001
LEAST_SCORED = 64


def main() -> None:
    counts: dict[str, list[list[list[int]]]] = {method: [] for method in METHODS}
    for name in MODELS:
        model = wmprop.load_model(name)
        for index, (method, (temperature, top_p)) in enumerate(product(METHODS, TEMPERATURE_AND_TOP_P)):
            seed = SEED + index
            prompts = sample_prompts(model, DOCUMENTS, 24, seed, "family")
            corpus = wmprop.generate(model, prompts, method, key=seed, length=LENGTH, temperature=temperature, top_p=top_p, seed=seed)
            documents = histogram(wmprop.score(corpus.tokens, method, key=seed), EDGES).block_counts
            counts[method].append(documents[documents.sum(axis=1) >= LEAST_SCORED].astype(int).tolist())
            print(name, method, temperature, top_p, flush=True)
    BUILT_IN.write_text(json.dumps({"edges": EDGES.tolist(), "counts": counts}, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
