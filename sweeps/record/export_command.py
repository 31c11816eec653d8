"""`wmprop-sweep export`: a finished sweep's texts, truth and references, from its record and its cache."""

import argparse
from pathlib import Path

from wmprop.checks import InputError


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="wmprop-sweep export",
        description="Writes a sweep's texts, truth and references, so that corpus=file gives the same numbers. "
        "Run it in the folder where the sweep ran.",
    )
    parser.add_argument("run", metavar="RUN", help="the id of the sweep's parent run")
    parser.add_argument("-o", "--output", metavar="FOLDER", required=True, help="a new or empty folder")
    parser.add_argument("--tracking-uri", metavar="URI", help="the sweep's tracking.uri")
    parser.add_argument("--cache-dir", metavar="FOLDER", help="default: the sweep's cache_dir")
    parser.add_argument("--key-file", metavar="FILE", help="default: the sweep's key_file, or WMPROP_KEY")
    options = parser.parse_args(arguments)
    folder = Path(options.output).expanduser()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not an empty folder; export overwrites nothing, so name another")
    from sweeps.record.destination import Destination  # these are kept out of --help, for speed
    from sweeps.record.export import COMMANDS, export

    count = export(Destination(options.tracking_uri), options.run, folder, options.cache_dir, options.key_file)
    print(f"Wrote {count:,} cell{'s' * (count != 1)} to {folder}. {folder / COMMANDS} has the command for each.")
    return 0
