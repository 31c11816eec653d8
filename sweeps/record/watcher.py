"""A process that ends a sweep's runs in MLflow if the driver dies without doing so.

Ray ends a driver on the spot, with no exception, when its raylet dies in the midst of a transfer. So does `kill -9`.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

LAST_WORDS = (
    "\nError: the sweep was ended from outside: it was killed or its own Ray has died, perhaps for lack of memory. "
    "Finished work is kept: the same command continues it."
)


@contextmanager
def watched(uri: str, parent: str, lock: str) -> Iterator[None]:
    """`lock` is the file that a running sweep holds."""
    from wmprop.watermark import secrets

    with subprocess.Popen(
        [sys.executable, "-m", __name__],
        cwd=Path(__file__).resolve().parents[2],
        env={name: value for name, value in os.environ.items() if name != secrets.VARIABLE},
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        bufsize=0,
        start_new_session=True,  # out of reach of signals to the driver's group
    ) as process:
        assert process.stdin
        try:
            # Not as arguments, which other users can see: the uri may hold a password.
            process.stdin.write(json.dumps([uri, parent, lock]).encode() + b"\n")
            yield
        finally:
            process.kill()


def _watch() -> None:
    uri, parent, lock = json.loads(sys.stdin.readline())
    sys.stdin.read()  # until the driver's end of the pipe closes
    with suppress(OSError):  # its terminal may have gone too
        print(LAST_WORDS, file=sys.stderr, flush=True)

    from filelock import FileLock, Timeout

    from sweeps.record.destination import Destination
    from sweeps.record.tracking import end_orphaned

    # If the lock is taken, the sweep has been resumed meanwhile.
    if Path(lock).parent.exists():
        with suppress(Timeout), FileLock(lock, blocking=False):
            end_orphaned(Destination(uri), parent)


if __name__ == "__main__":
    _watch()
