"""Turns Ctrl-C and SIGTERM into one KeyboardInterrupt that cannot get lost."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

NUMBERS = (signal.SIGINT, signal.SIGTERM)
_received = _deferring = False


def _interrupt(*_: Any) -> None:
    global _received
    _received = True
    for number in NUMBERS:
        signal.signal(number, signal.SIG_IGN)  # a second Ctrl-C must not cut the clean-up short
    if not _deferring:
        raise KeyboardInterrupt


def catch() -> None:
    check()
    for number in NUMBERS:
        signal.signal(number, _interrupt)


def check() -> None:
    """An exception that lands in a finaliser, or in a library's catch-all, is dropped; this raises it again."""
    if _received:
        raise KeyboardInterrupt


def received() -> bool:
    return _received


@contextmanager
def deferred() -> Iterator[None]:
    """Let the block finish first; the next `check` raises."""
    global _deferring
    _deferring = True
    try:
        yield
    finally:
        _deferring = False
