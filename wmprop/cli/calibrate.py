"""`wmprop calibrate`."""

import sys
from argparse import Namespace

import numpy as np

from wmprop import hub
from wmprop.checks import InputError
from wmprop.cli import settings
from wmprop.cli.paths import Inputs, check_writable, printable
from wmprop.documents.candidates import Search, strength
from wmprop.documents.records import Columns
from wmprop.estimation.references import save_reference
from wmprop.watermark.scoring import Watermark

MAX_TOKENS = 20_000_000


def run(options: Namespace) -> int:
    if bool(options.paths) == bool(options.model):
        raise InputError("give either watermarked texts with --tokenizer, or --model to generate some")
    watermark, secrets = settings.watermark_from(options)
    inputs = Inputs(options.paths, secrets) if options.paths else None
    out = check_writable(options.out, inputs.files if inputs else [options.prompts], secrets)
    if inputs:
        documents = _read_documents(inputs, options, watermark)
        pivots = max((keying.score(documents) for keying in watermark.keyings), key=strength)
        origin = {"tokenizer": options.tokenizer}
    else:
        from wmprop.cli.generate import write_documents

        pivots = watermark.keyings[0].score(write_documents(options, watermark, secrets).documents)
        origin = {name: getattr(options, name) for name in ("model", "temperature", "top_k", "top_p")}
    save_reference(out, pivots, **origin)
    print(f"Wrote {out}: {pivots.scored_tokens:,} scored tokens from {len(pivots):,} documents")
    return 0


def _read_documents(inputs: Inputs, options: Namespace, watermark: Watermark) -> list[np.ndarray]:
    """The tokens of each, in the reading that shows the watermark best."""
    for line in inputs.skipped_lines():
        print(line, file=sys.stderr)
    tokenizer, documents, total = hub.load_tokenizer(settings.tokenizer_name(options)), [], 0
    for record in inputs.records(Columns(options.column), options.stdin_format):
        if record.error:
            raise InputError(printable(inputs.secrets.guard.masked(f"cannot read {record.name}: {record.error}")))
        documents.append(Search(record.text, tokenizer, watermark.keyings).best().reading.tokenize(tokenizer)[0])
        if (total := total + len(documents[-1])) > MAX_TOKENS:
            raise InputError(f"a reference takes at most {MAX_TOKENS:,} tokens, and a hundredth of that is plenty")
    return documents
