"""Spreads a stream of texts over processes, in order and in bounded memory.

Threads would not do: half of the work on a short document holds the interpreter's lock.
"""

import math
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

from wmprop.documents.records import MAX_CHARACTERS

T = TypeVar("T")

# In characters: what is done before any process starts, and a batch, which takes about a tenth of a second.
FIRST, BATCH = 2**16, 2**17
# However short a text is, it takes about as long as so many characters more.
OVERHEAD = 500
# The workers that one process can keep busy with reading and writing, and those that may be asked for.
MOST_FED, MOST_WORKERS = 32, 1024
CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")
# A forked process starts at once, with all that is loaded. Elsewhere forking is not safe, or does not exist.
START_METHOD = "fork" if sys.platform == "linux" else "spawn"

_work: Callable[[list[str]], Any]


def cores() -> int:
    if multiprocessing.current_process().daemon:  # as in a `Pool`, whose workers may start no others
        return 1
    count = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # a container sees all its host's cores, but may have the time of a few
        quota, period = map(int, CPU_QUOTA.read_text().split())
        count = min(count, math.ceil(quota / period))
    return min(count, MOST_FED)


def size_of(text: Any) -> int:
    return OVERHEAD + (len(text) if isinstance(text, str) else 0)


def each(work: Callable[[list[str]], T], texts: Iterable[str], workers: int) -> Iterator[T]:
    """What `work` gives for each batch. All those under way are together no longer than one text may be."""
    batches, ahead = cut(texts), []
    for sized in batches:  # so that no more processes start than have work
        ahead.append(sized)
        if len(ahead) == workers or sum(size for _, size in ahead) > MAX_CHARACTERS:
            break
    else:
        workers = len(ahead)
    if workers <= 1:
        yield from (work(batch) for batch, _ in chain(ahead, batches))
        return
    waiting: deque[tuple[Future[T], int]] = deque()
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context(START_METHOD), _start, (work,))
    try:
        for batch, size in chain(ahead, batches):
            while waiting and (len(waiting) >= 3 * workers or size + sum(held for _, held in waiting) > MAX_CHARACTERS):
                yield waiting.popleft()[0].result()
            waiting.append((pool.submit(_run, batch), size))
        while waiting:
            yield waiting.popleft()[0].result()
    except BrokenExecutor:
        raise OSError("a worker process has died, perhaps for lack of memory; try fewer workers") from None
    finally:
        pool.shutdown(cancel_futures=True)


def cut(texts: Iterable[str]) -> Iterator[tuple[list[Any], int]]:
    """Into batches, with their sizes."""
    batch, size = [], 0
    for text in texts:
        batch.append(text)
        if (size := size + size_of(text)) >= BATCH:
            yield batch, size
            batch, size = [], 0
    if batch:
        yield batch, size


def _start(work: Callable[[list[str]], Any]) -> None:
    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends a worker at once, and silently
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """A pool's workers would wait for ever for a parent that was killed."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run(batch: list[str]) -> Any:
    return _work(batch)
