"""`wmprop-sweep cache`: lists or prunes the cache."""

import argparse
import re
import time
from pathlib import Path

from wmprop.checks import InputError, choice, number

DAY = 86_400
# Only what the cache wrote is ever deleted, whatever else the folder holds.
ENTRY = re.compile(r"[0-9a-f]{32}\.npz|\.[0-9a-f]{32}\.npz\.[0-9a-f]{32}\.partial")


def main(arguments: list[str]) -> int:
    from sweeps.execution.cache import Cache
    from sweeps.execution.cache_listing import Listing

    parser = argparse.ArgumentParser(prog="wmprop-sweep cache", description="Shows the cache's size, or prunes it.")
    parser.add_argument("action", nargs="?", choices=["size", "list", "prune"], default="size")
    parser.add_argument("--dir", default="wmprop-cache", help="the sweep's cache_dir")
    parser.add_argument("--kind", help="only stages of this kind, such as score")
    parser.add_argument("--older-than", type=float, metavar="DAYS", help="only entries unused for so long; 0: all")
    options = parser.parse_args(arguments)
    folder = Cache(options.dir).folder
    if not folder.is_dir():
        raise InputError(f"there is no cache in {options.dir}")
    if options.kind:
        choice("kind", options.kind, sorted(path.name for path in folder.iterdir() if path.name != "locks"))
    if options.action == "prune" and options.older_than is None:
        raise InputError("say what to prune with --older-than DAYS; 0 means everything")
    newest = time.time() - number("--older-than", options.older_than or 0, 0) * DAY
    kinds: dict[str, list[Path]] = {}
    for path in sorted(folder.glob(f"{options.kind or '*'}/*")):
        if ENTRY.fullmatch(path.name) and path.stat().st_mtime <= newest:
            kinds.setdefault(path.parent.name, []).append(path)
    total, listing = 0.0, Listing(folder)
    for kind, paths in kinds.items():
        total += (size := sum(path.stat().st_size for path in paths) / 1e6)
        print(f"{kind:10}{len(paths):8,} entries{size:12,.1f} MB")
        if options.action == "prune":
            for path in paths:
                path.unlink(missing_ok=True)
        elif options.action == "list":
            shared, apart = listing.lines(paths)
            print(f"  all: {shared}\n" * bool(shared), end="")
            for path in sorted(paths, key=apart.__getitem__):
                print(
                    f"  {path.stem[:12]}  used {(time.time() - path.stat().st_mtime) / DAY:.1f} days ago  {apart[path]}"
                )
    print(f"{'Removed' if options.action == 'prune' else 'In all'} {total:,.1f} MB")
    return 0
