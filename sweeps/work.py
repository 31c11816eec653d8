"""What each kind of stage computes. Workers run these functions, which know nothing of Ray."""

import time
import traceback
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sweeps import evaluation
from sweeps.stages import Failure, Job, Result, token_arrays
from wmprop import plugins, ragged, seeds
from wmprop.checks import InputError
from wmprop.edits.base import intact
from wmprop.generation.loop import decode
from wmprop.generation.prompts import sample_prompts
from wmprop.generation.requests import Request, Sampling
from wmprop.generation.source import Source
from wmprop.watermark.pivots import Pivots
from wmprop.watermark.schemes.base import spread
from wmprop.watermark.scoring import Watermark

Parents = dict[str, Result]


def run(jobs: Sequence[Job], parents: Parents, node: str, source: Source | None = None) -> list[Result | Failure]:
    """Generation jobs fill one batch together. A job that fails takes no other with it."""
    if len(jobs) > 1 and jobs[0].kind != "generate":
        return [outcome for job in jobs for outcome in run([job], parents, node, source)]
    start = time.perf_counter()
    try:
        if jobs[0].kind == "generate":
            assert source is not None
            results = _generate(jobs, parents, source)
        else:
            results = [KINDS[jobs[0].kind](jobs[0], parents, source)]
    except Exception as error:
        if len(jobs) > 1:
            return [outcome for job in jobs for outcome in run([job], parents, node, source)]
        message = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        return [Failure(message, traceback.format_exc())]
    seconds = (time.perf_counter() - start) / len(jobs)
    for job, result in zip(jobs, results, strict=True):
        result.notes["ran"] = _history(job, parents) | {job.kind: {"nodes": [node], "seconds": seconds}}
    return list(results)


def _history(job: Job, parents: Parents) -> dict[str, Any]:
    """Where and for how long the stages behind a cell's own text ran."""
    merged: dict[str, Any] = {}
    for role in ("text", "corpus", "replays"):
        for parent in _of(job, parents, role):
            for kind, ran in parent.notes.get("ran", {}).items():
                if role != "replays" or kind == "replay":
                    before = merged.get(kind, {"nodes": [], "seconds": 0.0})
                    merged[kind] = {
                        "nodes": sorted({*before["nodes"], *ran["nodes"]}),
                        "seconds": before["seconds"] + ran["seconds"],
                    }
    return merged


def _of(job: Job, parents: Parents, role: str) -> list[Result]:
    return [parents[key] for key in job.parents.get(role, [])]


def _documents(results: list[Result], name: str = "tokens") -> list[np.ndarray]:
    return [document for result in results for document in ragged.split(result.arrays[name], result.arrays["offsets"])]


def _watermark(job: Job) -> Watermark:
    return Watermark.create(**job.settings["watermark"], key=job.watermark_key)


def _with_truth(pivots: Pivots, extra: dict[str, np.ndarray]) -> Result:
    arrays, notes = pivots.to_arrays()
    return Result(arrays | extra, notes)


def _prompts(job: Job, parents: Parents, source: Any) -> Result:
    return Result(
        token_arrays(
            sample_prompts(
                source,
                **{name: job.settings[name] for name in ("count", "length", "seed", "role")},
                avoid=_documents(_of(job, parents, "avoid")),
            )
        )
    )


def _generate(jobs: Sequence[Job], parents: Parents, source: Source) -> list[Result]:
    requests = []
    for job in jobs:
        settings, (prompts,) = job.settings, _of(job, parents, "prompts")
        watermark, sampling = settings["watermark"] and _watermark(job), Sampling(**settings["sampling"])
        for index in range(settings["first"], settings["first"] + settings["count"]):
            prompt = prompts.arrays["tokens"][slice(*prompts.arrays["offsets"][index : index + 2])]
            seed = seeds.derive(settings["seed"], settings["role"], index)
            requests.append(Request(prompt, seed, sampling, watermark, settings["epsilon"]))
    corpus = decode(source, requests, jobs[0].settings["length"])
    ends = np.cumsum([job.settings["count"] for job in jobs])[:-1]
    return [
        Result(token_arrays(list(tokens)) | {"watermarked": watermarked.ravel()})
        for tokens, watermarked in zip(np.split(corpus.tokens, ends), np.split(corpus.watermarked, ends), strict=True)
    ]


def _score(job: Job, parents: Parents, _: Any) -> Result:
    text, watermark = _of(job, parents, "text"), _watermark(job)
    given, everything = text[0].arrays, text[0].notes.get("all_watermarked")
    if "flat" in given:
        pivots = Pivots.from_arrays(given, {"settings": watermark.settings, "levels": watermark.scheme.levels})
        truth = given["flat_scored"] if everything else given.get("watermarked")
        return _with_truth(pivots, {} if truth is None else {"truth": truth})
    originals = _documents(text)
    marks = _documents(text, "watermarked") if "watermarked" in given else None
    edited, origins = _edit(job, parents, originals) if job.settings["edit"] else (originals, None)
    pivots = watermark.score(edited)
    if everything:
        marks = (watermark.score(originals) if origins else pivots).scored
    extra = {"tokens": np.concatenate(edited).astype(np.int32)}
    if marks and origins:
        documents = zip(originals, marks, edited, origins, strict=True)
        marks = [intact(*document, watermark.context_width) for document in documents]
    if marks:
        extra["truth"] = np.concatenate(marks)
    if job.settings["score_repeats"]:
        pivots = replace(pivots, flat_scored=~np.isnan(pivots.flat))
    return _with_truth(pivots, extra)


def _edit(job: Job, parents: Parents, originals: list[np.ndarray]) -> tuple[list[np.ndarray], list[np.ndarray]]:
    settings = job.settings["edit"]
    edit = plugins.build("edit", settings["name"], settings["options"])
    fillers = _documents(_of(job, parents, "filler"))
    stream, starts = np.concatenate(fillers or [np.empty(0)]), ragged.offsets_of(fillers)
    edited, origins = [], []
    for index, tokens in enumerate(originals):
        rng, filler = np.random.default_rng(seeds.derive(settings["seed"], "edit", index)), None
        if fillers:
            start = starts[(seeds.derive(settings["seed"], "filler") + index) % len(fillers)]
            filler = stream[(start + np.arange(len(tokens))) % len(stream)]
        new_tokens, new_origins = edit.apply(tokens, settings["rate"], rng, settings["vocabulary"], filler)
        edited.append(new_tokens)
        origins.append(new_origins)
    return edited, origins


def _binary(job: Job, *_: Any) -> Result:
    settings = job.settings
    rng = np.random.default_rng(seeds.derive(settings["seed"], settings["role"]))
    shape, levels = (settings["documents"], settings["length"]), (0.0, 1 - settings["gamma"], 1.0)
    values = spread((rng.random(shape) < settings["mu"]).astype(int), np.array(levels), rng.random(shape))
    return _with_truth(replace(Pivots.of(values), levels=levels), {"truth": np.ones(values.size, bool)})


def _pool(job: Job, parents: Parents, _: Any) -> Result:
    """A reference from the positions that are known to be watermarked."""
    parts = []
    for corpus in _of(job, parents, "corpora"):
        pivots = Pivots.from_arrays(corpus.arrays, corpus.notes)
        parts.append(replace(pivots, flat_scored=pivots.flat_scored & corpus.arrays.get("truth", True)))
    return _with_truth(Pivots.join(parts), {})


def _replay(job: Job, parents: Parents, source: Any) -> Result:
    from wmprop.generation.replaying import replay_documents

    first, count = job.settings["first"], job.settings["count"]
    documents = _documents(_of(job, parents, "corpus"))[first : first + count]
    return Result({"replayed": replay_documents(source, _watermark(job), documents)})


KINDS: dict[str, Callable[[Job, Parents, Any], Result]] = {
    "prompts": _prompts,
    "score": _score,
    "binary": _binary,
    "pool": _pool,
    "replay": _replay,
    "estimate": lambda job, parents, _: evaluation.estimate_cell(job, parents),
}
