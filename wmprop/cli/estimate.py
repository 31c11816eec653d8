"""`wmprop estimate`."""

import json
import sys
from argparse import Namespace
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

import wmprop
from wmprop.checks import InputError
from wmprop.cli import settings
from wmprop.cli.paths import Inputs, check_writable, printable
from wmprop.documents.files import JSON_LINES, RECORD_FILES, format_of, is_gzipped
from wmprop.documents.records import Columns, Record
from wmprop.documents.report import wording
from wmprop.documents.results import TextEstimate
from wmprop.documents.scores import ScoreEstimator
from wmprop.documents.texts import TextEstimator
from wmprop.watermark.scoring import Watermark
from wmprop.watermark.secrets import Guard

SHOWN_SPANS = 10
NOT_WITH_SCORES = ("key_file", "config", "engine", "device", "context_width", "tokenizer", "model", "proxy")


def run(options: Namespace) -> int:
    _check_scores(options)
    watermark, secrets = (None, settings.without_watermark()) if options.scores else settings.watermark_from(options)
    inputs = Inputs(options.paths, secrets)
    html = options.html and check_writable(options.html, [*inputs.files, *(options.reference or [])], secrets)
    estimator = _estimator(options, watermark)
    for line in inputs.skipped_lines():
        print(line, file=sys.stderr)
    failed, columns = 0, Columns(options.column, options.scores, options.offsets)
    with ExitStack() as stack:
        page = None
        if html:
            from wmprop.documents.report.page import Page  # Jinja takes a while to load

            page = stack.enter_context(Page(html))
        interval = 0.2 if sys.stderr.isatty() else 10
        bar = stack.enter_context(tqdm(total=_expected(inputs.files), unit=" documents", delay=2, mininterval=interval))
        for record, result in _results(estimator, inputs.records(columns, options.stdin_format), options.workers):
            shows_text = bool(page or (record.extracted if options.json else result and result.spans))
            shown = _masked(record, secrets.guard, shows_text)
            if sys.stdout.isatty() or result is None:
                bar.clear()
            _print(shown, result, options, several_keyings=bool(watermark and watermark.others))
            failed += result is None
            if page:
                page.add(shown, result)
            bar.update()
        total = estimator.whole()
        if page and estimator.documents:
            page.write(total, _facts(options, estimator), inputs.skipped)
    if estimator.documents > 1:
        print(summary(total), file=sys.stderr if options.json else sys.stdout)
    if failed and estimator.documents:
        print(f"Error: {failed:,} of {failed + estimator.documents:,} documents could not be read", file=sys.stderr)
    if html and not estimator.documents:
        print(f"Error: no document could be read, so {html} was not written", file=sys.stderr)
    return int(failed > 0)


def _check_scores(options: Namespace) -> None:
    if options.scores and (given := [name for name in NOT_WITH_SCORES if getattr(options, name) is not None]):
        raise InputError(f"--scores needs no key, tokenizer or model; leave out --{given[0].replace('_', '-')}")
    if options.score_type and not options.scores:
        raise InputError("--score-type describes the field that --scores names")


def _estimator(options: Namespace, watermark: Watermark | None) -> TextEstimator | ScoreEstimator:
    if watermark is None:
        extra = settings.method_options(options)
        return ScoreEstimator(options.score_type or "uniform", options.method, reference=options.reference, **extra)
    tokenizer = settings.tokenizer_name(options)
    return TextEstimator(tokenizer, watermark, reference=options.reference, model=options.model, proxy=options.proxy)


def _results(
    estimator: TextEstimator | ScoreEstimator, records: Iterator[Record], workers: int | None
) -> Iterator[tuple[Record, TextEstimate | None]]:
    """Without a result, the record says why."""
    waiting: deque[Record] = deque()

    def read() -> Iterator[Record]:
        for record in records:
            waiting.append(record)
            yield record

    if isinstance(estimator, TextEstimator):
        results = estimator.stream((record.text for record in read()), workers)
    else:
        results = (_from_scores(estimator, record) for record in read())
    for result in results:
        record = waiting.popleft()
        if isinstance(result, InputError):
            yield replace(record, error=record.error or str(result)), None
        else:
            yield record, result


def _from_scores(estimator: ScoreEstimator, record: Record) -> TextEstimate | InputError:
    try:
        return (
            InputError(record.error) if record.error else estimator.estimate(record.scores, record.offsets, record.text)
        )
    except InputError as refusal:
        return refusal


def _masked(record: Record, guard: Guard, shows_text: bool) -> Record:
    """A document may quote the key: a copy of the config, say, or notes on setting it up."""
    return replace(
        record,
        source=guard.masked(record.source),
        text=guard.masked(record.text) if shows_text else record.text,
        id=guard.masked(str(record.id)) if guard.finds(str(record.id)) else record.id,
        error=record.error and guard.masked(record.error),
    )


def _facts(options: Namespace, estimator: TextEstimator | ScoreEstimator) -> dict[str, str]:
    if isinstance(estimator, ScoreEstimator):
        facts = {"Scores": f"{estimator.score_type}, from the field {options.scores}"}
    else:
        first, *others = estimator.watermark.keyings
        shared = [item for item in first.settings.items() if all(item in other.settings.items() for other in others)]
        facts = {
            "Tokenizer": settings.tokenizer_name(options),
            "Watermark": ", ".join(f"{name} {value}" for name, value in shared),
            "Keyings tried": "; ".join(keying.keying_name for keying in (first, *others)) if others else "",
        }
    facts |= {"Reference": ", ".join(options.reference or []), "Replayed model": options.model, "Proxy": options.proxy}
    return {name: value for name, value in facts.items() if value} | {"Program": f"wmprop {wmprop.__version__}"}


def _expected(files: list[Path | None]) -> int | None:
    """For the progress bar: the documents' number, where it can be told at a glance."""
    total = 0
    for path in files:
        if path is None or not path.is_file():
            return None
        if format_of(path) not in RECORD_FILES:
            total += 1
        elif format_of(path) not in JSON_LINES or is_gzipped(path):
            return None
        else:
            try:
                with path.open("rb") as file:
                    total += sum(chunk.count(b"\n") for chunk in iter(lambda: file.read(2**20), b""))
            except OSError:  # reading it will say why
                return None
    return total


def _print(record: Record, result: TextEstimate | None, options: Namespace, *, several_keyings: bool) -> None:
    if result is None:
        print(printable(f"Error: {record.name}: {record.error}"), file=sys.stderr)
    if options.json:
        print(json.dumps(_as_json(record, result, None if options.scores else settings.tokenizer_name(options))))
    elif result:
        lines = [f"{record.name}: {wording.headline(result)}", *_support(result)]
        if result.found and (result.reading or several_keyings):
            lines.append(f"found with the keying of {result.keying}, in the text {wording.reading(result)}")
        for start, end in result.spans[:SHOWN_SPANS]:
            words = f": {wording.excerpt(record.text, start, end)}" * bool(record.text and result.unit == "characters")
            lines.append(f"{result.unit} {start}-{end}{words}")
        if len(result.spans) > SHOWN_SPANS:
            lines.append(f"and {len(result.spans) - SHOWN_SPANS} more passages; --json gives them all")
        print("\n  ".join(map(printable, lines)))


def summary(total: TextEstimate) -> str:
    lines = [f"All {total.documents:,} documents: {wording.headline(total)}", *_support(total)]
    return "\n  ".join([*lines, wording.found_in(total)])


def _support(result: TextEstimate) -> list[str]:
    return [wording.evidence(result), *[f"note: {result.message}"] * bool(result.found and result.message)]


def _as_json(record: Record, result: TextEstimate | None, tokenizer: str | None) -> dict[str, Any]:
    fields = {"source": record.source} | ({} if record.id is None else {"id": record.id})
    fields |= result.to_json() if result else {"status": "error", "error": record.error}
    origin = {"sha256": record.sha256, "text_sha256": record.text_sha256}
    origin |= {"tokenizer": tokenizer, "version": wmprop.__version__}
    return fields | origin | ({"text": record.text} if record.extracted else {})
