"""`wmprop estimate`."""

import json
import sys
from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path

from tqdm import tqdm

from wmprop.checks import InputError
from wmprop.cli import common
from wmprop.documents.files import RECORD_FILES, Record
from wmprop.documents.report import Page, headline
from wmprop.documents.results import TextEstimate
from wmprop.documents.texts import TextEstimator

SHOWN_SPANS = 10


def run(options: Namespace) -> int:
    files = common.input_files(options)
    html = options.html and common.check_writable(options.html, files, options)
    estimator = TextEstimator(
        common.tokenizer_name(options), common.watermark_from(options), reference=options.reference, model=options.model
    )
    failed = 0
    with ExitStack() as stack:
        page = stack.enter_context(Page(html, estimator)) if html else None
        bar = stack.enter_context(
            tqdm(total=_expected(files), unit=" documents", delay=2, mininterval=0.2 if sys.stderr.isatty() else 10)
        )
        for record in common.records(files, options):
            result, error = None, record.error
            try:
                result = None if error else estimator.estimate(record.text)
            except InputError as refusal:
                error = str(refusal)
            if sys.stdout.isatty() or error:
                bar.clear()
            _print(record, result, error, options.json)
            failed += result is None
            if page:
                page.add(record, result, error)
            bar.update()
    if estimator.documents > 1:
        print(
            f"All {estimator.documents:,} documents: {headline(estimator.whole())}",
            file=sys.stderr if options.json else sys.stdout,
        )
    if failed and estimator.documents:
        print(f"Error: {failed:,} of {failed + estimator.documents:,} documents could not be read", file=sys.stderr)
    return int(failed > 0 or not estimator.documents)


def _expected(files: list[Path | None]) -> int | None:
    """For the progress bar: the documents' number, where it can be told at a glance."""
    total = 0
    for path in files:
        if path is None or not path.is_file() or path.suffix.lower() in (".csv", ".tsv", ".json"):
            return None
        if path.suffix.lower() not in RECORD_FILES:
            total += 1
            continue
        try:
            with path.open("rb") as file:
                total += sum(chunk.count(b"\n") for chunk in iter(lambda: file.read(2**20), b""))
        except OSError:  # reading it will say why
            return None
    return total


def _print(record: Record, result: TextEstimate | None, error: str | None, as_json: bool) -> None:
    name = common.printable(record.name)
    if result is None:
        print(f"Error: {name}: {error}", file=sys.stderr)
    if as_json:
        identity = {"source": record.source} | ({} if record.id is None else {"id": record.id})
        print(json.dumps(identity | (result.to_json() if result else {"status": "error", "error": error})))
    elif result:
        print(f"{name}: {headline(result)}")
        if result.found and result.message:
            print(f"  note: {result.message}")
        for start, end in result.spans[:SHOWN_SPANS]:
            words = " ".join(record.text[start:end].split())
            excerpt = words if len(words) < 70 else f"{words[:35]} ... {words[-30:]}"
            print(f"  characters {start}-{end}: {common.printable(excerpt)}")
        if len(result.spans) > SHOWN_SPANS:
            print(f"  and {len(result.spans) - SHOWN_SPANS} more spans; --json gives them all")
