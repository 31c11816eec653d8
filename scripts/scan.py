"""Estimates every text of a Parquet corpus on Ray Data, and writes a Parquet file of results, with their total."""

import sys
from argparse import ArgumentParser, Namespace
from contextlib import closing

from wmprop.cli import execute
from wmprop.cli.arguments import Parser, add_watermark


def build_parser() -> ArgumentParser:
    parser = add_watermark(Parser(prog="scripts/scan.py", description=__doc__, allow_abbrev=False))
    parser.add_argument("paths", nargs="+", metavar="PATH", help="files, folders or URIs that every node can read")
    parser.add_argument("-o", "--out", "--output", required=True, metavar="FILE", help="on this machine")
    parser.add_argument("--tokenizer", required=True, metavar="NAME", help="the generating model's hub name or folder")
    parser.add_argument("--column", default="text", help="the column that holds the text (default: text)")
    parser.add_argument("--reference", action="append", metavar="FILE", help="from `wmprop calibrate`")
    parser.add_argument("--address", help="of a Ray cluster (default: $RAY_ADDRESS, or else a private Ray)")
    parser.add_argument("--cpus", type=int, metavar="N", help="of a private Ray (default: all)")
    return parser


def run(options: Namespace) -> int:
    from tqdm import tqdm

    import wmprop
    from sweeps import signals
    from sweeps.config.options import ClusterOptions
    from sweeps.execution.cluster.scan import scan
    from wmprop.checks import integer
    from wmprop.cli import settings
    from wmprop.cli.estimate import summary
    from wmprop.cli.paths import check_writable
    from wmprop.documents.parquet import ParquetFiles, ResultFile
    from wmprop.documents.records import Columns

    (watermark, secrets), columns = settings.watermark_from(options), Columns(options.column)
    cluster = ClusterOptions(
        address=options.address, cpus=None if options.cpus is None else integer("--cpus", options.cpus, 1)
    )
    files = ParquetFiles.find(options.paths, columns)
    out = check_writable(options.out, [*files.paths, *(options.reference or [])], secrets)
    estimator = wmprop.TextEstimator(options.tokenizer, watermark, reference=options.reference)
    with (
        signals.caught(),
        closing(ResultFile(out, files)) as results,
        closing(scan(files, columns, estimator, cluster)) as parts,
        tqdm(total=files.rows, unit=" documents", delay=2, mininterval=0.2 if sys.stderr.isatty() else 10) as bar,
    ):
        for table, subtotal in parts:
            results.add(table)
            estimator.merge(subtotal)
            bar.update(len(table))
        total = estimator.whole()
        counts = {"documents": estimator.documents, "documents_found": total.documents_found}
        results.finish(total.to_json() | counts | {"tokenizer": options.tokenizer, "version": wmprop.__version__})
    if estimator.documents:
        print(summary(total))
    if failed := files.rows - estimator.documents:
        print(
            f"Error: {failed:,} of {files.rows:,} documents could not be read; see the column `error`", file=sys.stderr
        )
    return int(failed > 0)


if __name__ == "__main__":
    execute(build_parser(), run)
