"""`wmprop calibrate`."""

from argparse import Namespace

from wmprop import hub
from wmprop.checks import InputError
from wmprop.cli import common
from wmprop.documents.readings import tokenize
from wmprop.estimation.references import save_reference

MAX_TOKENS = 20_000_000


def run(options: Namespace) -> int:
    if bool(options.paths) == bool(options.model):
        raise InputError("give either watermarked texts with --tokenizer, or --model to generate some")
    files = common.input_files(options) if options.paths else []
    out, watermark = common.check_writable(options.out, files, options), common.watermark_from(options)
    if options.model:
        from wmprop.cli.generate import write_documents

        documents: list = write_documents(options, watermark)[2]
        origin = {name: getattr(options, name) for name in ("model", "temperature", "top_k", "top_p")}
    else:
        tokenizer, documents, total = hub.load_tokenizer(common.tokenizer_name(options)), [], 0
        for record in common.records(files, options):
            if record.error:
                raise InputError(f"cannot read {common.printable(record.name)}: {record.error}")
            documents.append(tokenize(tokenizer, record.text)[0])
            if (total := total + len(documents[-1])) > MAX_TOKENS:
                raise InputError(f"a reference takes at most {MAX_TOKENS:,} tokens, and a hundredth of that is plenty")
        origin = {"tokenizer": options.tokenizer}
    pivots = watermark.score(documents)
    save_reference(out, pivots, **origin)
    print(f"Wrote {out}: {pivots.scored_tokens:,} scored tokens from {len(pivots):,} documents")
    return 0
