"""The text that the model of predictability is fitted on: our own generations, with each token's true surprisal."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from transformers import AutoTokenizer

import wmprop
from wmprop.documents.proxy import Proxy
from wmprop.generation.prompts import sample_prompts
from wmprop.generation.requests import Sampling
from wmprop.generation.surprisal import surprisals_of

CHAT_135M, CHAT_360M, CHAT_1700M = (f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M", "1.7B"))
BASE_135M, BASE_360M = "HuggingFaceTB/SmolLM2-135M", "HuggingFaceTB/SmolLM2-360M"
GPT2, DISTILGPT2 = "openai-community/gpt2", "distilbert/distilgpt2"
# One that is close to the writers, and one that is far weaker, as any small proxy is beside a large model.
PROXIES = {"near": CHAT_135M, "far": DISTILGPT2}
DOCUMENTS, LENGTH, SEED = 32, 288, 7001
# A surprisal from here up means that rounding put the token outside the top-p that it was drawn from.
IMPOSSIBLE = 25
TASKS = {
    "prose": (
        "Write a long essay on {}.",
        "Write a magazine article of 400 words about {}.",
        "Explain {} to a beginner, in detail.",
        "Write a short story of 400 words that involves {}.",
        "List ten things that people should know about {}, with a few sentences on each.",
        "Write a long letter to a friend about {}.",
        "Give the case for and against spending public money on {}.",
        "Write a step-by-step guide that has to do with {}.",
    ),
    "code": (
        "Write a Python class that keeps records about {}. Say first what it does, and explain it afterwards.",
        "Design a SQL table for {}, show three queries, and discuss them.",
        "Describe a small web page about {}, and then give its HTML.",
        "Pose a problem in arithmetic about {}, and solve it step by step.",
        "Introduce {} in one paragraph, and then give a Markdown table of eight rows about it.",
    ),
    "programs": (
        "Write a Python function that sorts a list of records about {} by date.",
        "Write a Java class for {}, with a constructor and two methods.",
        "Write a shell script that counts how often {} is mentioned in a folder of files.",
        "Write a JavaScript function that checks a form about {}, and say how to use it.",
        "Write a C program that reads numbers about {} and prints their mean.",
        "Give an example of a JSON file about {}, and Python code that loads it.",
    ),
}
TOPICS = (
    "beekeeping, night trains, tidal power, public libraries, chess openings, sourdough bread, river floods, "
    "the printing press, volcanoes, amateur choirs, bicycle repair, vaccination, lighthouses, compound interest, "
    "migrating birds, street markets, map making, recycling glass, the Roman roads, learning the violin, "
    "weather forecasts, community gardens, deep-sea cables, museum guides, mountain rescue, tea, bridges, "
    "the first aid kit, radio plays, desert farming"
)


@dataclass(frozen=True)
class Source:
    """One kind of text, which gives one candidate."""

    model: str
    temperature: float = 1.0
    top_k: int = 0
    top_p: float = 1.0
    prior: float = 1.0
    """Relative to the others. The largest chat model's text counts for more, and the extremes for less."""
    like_large: bool = False
    """Whether it is about as predictable as a large base model's, sampled plainly."""
    tasks: str = "prose"
    dominance: float | None = None
    """Of the paper's simulated text. It has no certain tokens, and stands for any that is wilder than our models'."""

    @property
    def name(self) -> str:
        extras = [] if self.tasks == "prose" else [self.tasks]
        settings = [self.dominance] if self.dominance else [self.temperature, self.top_k, self.top_p]
        return "-".join(map(str, [Path(self.model).name, *settings, *extras]))


SOURCES = (
    Source(CHAT_360M, 0.2, top_p=0.9),
    Source(CHAT_360M, 0.45),
    Source(CHAT_360M, 0.7, top_p=0.9),
    Source(CHAT_360M, 0.7),
    Source(CHAT_360M, top_p=0.8),
    Source(CHAT_360M, top_k=40),
    Source(CHAT_135M, 0.3, top_p=0.9),
    Source(CHAT_135M, 0.6, top_p=0.95),
    Source(CHAT_135M, 0.85, 40),
    Source(CHAT_135M, like_large=True),
    Source(BASE_135M, 0.7),
    Source(BASE_135M, top_p=0.9),
    Source(BASE_135M, like_large=True),
    Source(GPT2, 0.7),
    Source(GPT2, 0.85, like_large=True),
    Source(GPT2, top_p=0.9),
    Source(GPT2, top_k=50),
    Source(GPT2, like_large=True),
    Source(GPT2, 1.15, prior=0.5),
    Source(DISTILGPT2, 0.7),
    Source(DISTILGPT2),
    Source(CHAT_1700M, top_k=40, prior=2),
    Source(CHAT_1700M, 0.7, top_p=0.9, prior=2),
    Source(CHAT_135M, 0.1, prior=0.5),
    Source(CHAT_360M, 0.8, top_p=0.95, tasks="code"),
    Source(BASE_360M, like_large=True),
    Source("synthetic", prior=0.25, dominance=0.05),
    Source("synthetic", prior=0.15, dominance=0.35),
    Source("synthetic", prior=0.15, dominance=0.6),
    Source("synthetic", prior=0.15, dominance=0.9),
    Source(CHAT_135M, tasks="programs"),
    Source(CHAT_360M, 0.7, tasks="programs"),
)


@dataclass(frozen=True)
class Written:
    tokens: np.ndarray
    surprisals: np.ndarray
    proxies: dict[str, np.ndarray]
    """The surprisals of each of `PROXIES`, which did not see the prompt. Of chat models' text only."""


def load(folder: Path) -> dict[Source, list[Written]]:
    """What the folder lacks is written first."""
    folder.mkdir(parents=True, exist_ok=True)
    documents = {}
    for seed, source in enumerate(SOURCES, SEED):
        if source.dominance:
            documents[source] = list(_simulate(source.dominance, seed))
            continue
        if not (path := folder / f"{source.name}.json").exists():
            print(f"Writing {source.name}", flush=True)
            path.write_text(json.dumps(list(_write(source, seed))), "utf-8")
        documents[source] = [_from_row(row) for row in json.loads(path.read_bytes())]
    return documents


def _from_row(row: dict[str, Any]) -> Written:
    proxies = {kind: np.array(row[kind]) for kind in PROXIES if kind in row}
    return Written(np.array(row["tokens"]), np.array(row["surprisals"]), proxies)


def _simulate(dominance: float, seed: int) -> Iterator[Written]:
    rng, model = np.random.default_rng(seed), wmprop.load_model("synthetic", dominance=dominance)
    for seeds in rng.integers(2**62, size=(DOCUMENTS, LENGTH)):
        logits = model.start([np.zeros(1, int)] * LENGTH, seeds, 1).logits()
        tokens = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
        yield Written(tokens, -logits[range(LENGTH), tokens], {})


@cache
def _model(name: str) -> Any:
    return wmprop.load_model(name)


def _chat_prompts(source: Source, seed: int) -> list[np.ndarray]:
    tokenizer, pairs = (
        AutoTokenizer.from_pretrained(source.model),
        list(product(TASKS[source.tasks], TOPICS.split(", "))),
    )
    chosen = (pairs[index] for index in np.random.default_rng(seed).permutation(len(pairs))[:DOCUMENTS])
    chats = ([{"role": "user", "content": task.format(topic)}] for task, topic in chosen)
    return [np.array(tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]) for chat in chats]


def _write(source: Source, seed: int) -> Iterator[dict[str, Any]]:
    model, is_chat = _model(source.model), source.model.endswith("Instruct")
    sampling = Sampling(source.temperature, source.top_k, source.top_p)
    prompts = _chat_prompts(source, seed) if is_chat else sample_prompts(model, DOCUMENTS, 24, seed, "fitting")
    corpus = wmprop.generate(model, prompts, "synthid", key=SEED, length=LENGTH, seed=seed, **vars(sampling))
    for prompt, drawn in zip(prompts, corpus.tokens, strict=True):
        found = surprisals_of(model, [drawn], [prompt], sampling)[0]
        # The end token is never drawn. Where a chat model all but insisted on it, the token that was looks impossible.
        ended = np.flatnonzero(is_chat & (found > (IMPOSSIBLE if sampling == Sampling() else 9)))
        tokens = drawn[: min(ended, default=LENGTH)].tolist()
        # A text is kept for as long as it tokenizes back to what was drawn.
        again = model.tokenizer.encode(model.tokenizer.decode(tokens), add_special_tokens=False).ids
        tokens = tokens[: next((at for at, (a, b) in enumerate(zip(again, tokens, strict=False)) if a != b), None)]
        if len(tokens) >= 64:
            proxies = {
                kind: Proxy(_model(name)).surprisals(model.tokenizer, np.array(tokens)).tolist()
                for kind, name in PROXIES.items()
                if is_chat
            }
            row = {"tokens": tokens, "surprisals": found[: len(tokens)].clip(0, IMPOSSIBLE).tolist()}
            yield {"text": model.tokenizer.decode(tokens)} | row | proxies
