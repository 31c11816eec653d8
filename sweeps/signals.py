"""Turns Ctrl-C and SIGTERM into one KeyboardInterrupt that cannot get lost."""

import signal
import threading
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


def _ours() -> tuple[signal.Signals, ...]:
    """Only the main thread can set handlers."""
    return NUMBERS if threading.current_thread() is threading.main_thread() else ()


@contextmanager
def caught() -> Iterator[None]:
    """Afterwards the handlers are as they were, as a notebook needs."""
    global _received
    handlers = {number: signal.getsignal(number) for number in _ours()}
    try:
        catch_again()
        yield
    except Exception:
        check()  # a library may have turned the interrupt into an error of its own
        raise
    finally:
        _received = False
        for number, handler in handlers.items():
            signal.signal(number, handler)


def catch_again() -> None:
    check()
    for number in _ours():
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
    before, _deferring = _deferring, True
    try:
        yield
    finally:
        _deferring = before
