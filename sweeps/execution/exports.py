"""What a sweep made, as files: its references for the library and the `wmprop` command, and each cell's corpus."""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from sweeps.execution.cache import Cache
from sweeps.execution.plan import Plan, PlannedCell
from sweeps.stages import corpus_file
from sweeps.stages.base import Given, Result, Stage, Text
from sweeps.stages.corpus_file import CorpusFile, Documents
from sweeps.stages.generate import Generate
from sweeps.stages.references import Pool
from sweeps.stages.tokenizer import load_tokenizer
from wmprop.checks import InputError
from wmprop.documents.unassessed import runs
from wmprop.estimation.references import save_reference
from wmprop.watermark.pivots import Pivots


def export_references(plan: Plan, cache: Cache, folder: Path, say: Callable[[str], None] = print) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for stage in {stage.key: stage for cell in plan.cells for stage in cell.references}.values():
        if (result := cache.load(stage)) is not None:
            origin, method = _origin(stage), (result.notes["settings"] or {}).get("method", "binary")
            words = [method, Path(origin.get("model", "corpus")).name, origin.get("temperature"), stage.key[:8]]
            path = folder / f"{'-'.join(str(word) for word in words if word is not None)}.npz"
            save_reference(path, Pivots.from_arrays(result.arrays, result.notes), **origin)
            say(f"Wrote {path}")


def _origin(reference: Stage) -> dict[str, Any]:
    text = reference.parents[0] if reference.parents else reference
    return {"model": text.model.name, **text.settings["sampling"]} if isinstance(text, Generate) and text.model else {}


def export_cell(cell: PlannedCell, cache: Cache, stem: Path) -> None:
    """Writes stem.npz for `corpus=file` and, where there is a tokenizer, the texts as stem.jsonl."""
    text, evaluate = cell.corpus, cell.stage
    sources = [stage.parents_by_role.get("text", (stage,)) for stage in cell.references]
    wanted = [evaluate, evaluate.pivots, *evaluate.text, *evaluate.originals, *chain(*sources)]
    wanted += filter(None, [text.tokenizer, evaluate.prompts])
    for one in filter(None, [text, cell.unwatermarked]):
        wanted += [*one.parts, *one.written]
    given = Given({stage.key: _required(cache, stage) for stage in wanted})
    if any("tokens" not in given[stage].arrays for stage in chain(text.parts, *sources)):
        raise InputError("this sweep's corpus or reference is pivots, so it has no text to export")
    tokenizer = load_tokenizer(given, text.tokenizer) if text.tokenizer else None
    references = [_reference(given, stage, parts) for stage, parts in zip(cell.references, sources, strict=True)]
    plain = _documents(given, cell.unwatermarked) if cell.unwatermarked else None
    corpus = _with_truth(given, text, evaluate.originals)
    corpus_file.write(stem.with_suffix(".npz"), CorpusFile(corpus, references, plain, text.vocabulary, tokenizer))
    if tokenizer:
        with stem.with_suffix(".jsonl").open("w", encoding="utf-8", newline="\n") as file:
            file.writelines(
                json.dumps(record, ensure_ascii=False) + "\n" for record in _records(given, cell, tokenizer)
            )


def _required(cache: Cache, stage: Stage) -> Result:
    if (result := cache.load(stage)) is None:
        raise InputError(
            f"the cache in {cache.folder.parent} lacks one of this sweep's {stage.kind} stages. Name its cache with "
            "--cache-dir. If the code has changed, run the sweep again; if the cache was pruned, with a new cache_dir"
        )
    return result


def _documents(given: Given, text: Text) -> Documents:
    return Documents(given.documents(text.parts), strings=given.strings(text.written) or None)


def _reference(given: Given, stage: Stage, parts: tuple[Stage, ...]) -> Documents:
    """A pool counts only its watermarked positions, and any other reference all of them."""
    is_partial = isinstance(stage, Pool) and given.truth(parts) is not None
    return Documents(given.documents(parts), given.documents(parts, "watermarked") if is_partial else None)


def _with_truth(given: Given, text: Text, originals: tuple[Stage, ...]) -> Documents:
    if given.truth(text.parts) is None:
        return _documents(given, text)
    return replace(
        _documents(given, text),
        truth=given.documents(text.parts, "watermarked"),
        passage=None if text.is_passage is None else [own & text.is_passage for own in given.passages(text.parts)],
        positive=[bool(marks.any()) for marks in given.documents(originals, "watermarked")],
    )


def _records(given: Given, cell: PlannedCell, tokenizer: Any) -> Iterator[dict[str, Any]]:
    """A truth that is not known is null."""
    evaluate, evaluated = cell.stage, given[cell.stage].arrays
    documents, written = given.documents(evaluate.text), given.strings(cell.corpus.written)
    bounds = given.documents([evaluate.pivots], "bounds") if written else []
    prompts = _prompts(given, evaluate.prompts, tokenizer)
    passages = given.passages(evaluate.text) if given.truth(evaluate.text) is not None else []
    for index, tokens in enumerate(documents):
        shares = {name: evaluated[name][index] for name in ("truth", "passage_truth")}
        spans = None
        if not np.isnan(shares["passage_truth"]):
            stretches = runs(passages[index] & bool(cell.corpus.is_passage), 1).tolist()
            spans = [
                [int(bounds[index][first, 0]), int(bounds[index][last - 1, 1])]
                if written
                else [len(tokenizer.decode(tokens[:edge].tolist())) for edge in (first, last)]
                for first, last in stretches
            ]
        yield (
            {"document": index, "prompt": prompts[index] if prompts else None}
            | {"text": written[index] if written else tokenizer.decode(tokens.tolist())}
            | {name: None if np.isnan(share) else float(share) for name, share in shares.items()}
            | {"passages": spans}
        )


def _prompts(given: Given, stage: Stage | None, tokenizer: Any) -> list[str]:
    if stage is None:
        return []
    if "text" in given[stage].arrays:
        return given.strings([stage])
    return tokenizer.decode_batch([tokens.tolist() for tokens in given.documents([stage])])
