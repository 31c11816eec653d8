"""The `wmprop` command."""

import gc
import os
import re
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import NoReturn

from wmprop.checks import InputError
from wmprop.cli.arguments import build_parser


def main() -> NoReturn:
    execute(build_parser(), lambda options: _load(options).run(options))


def execute(parser: ArgumentParser, run: Callable[[Namespace], int]) -> NoReturn:
    """Exits with what `run` returns, or with a message that shows no key."""
    options, unknown = parser.parse_known_args()
    try:
        if unknown:
            command = f"{parser.prog} {getattr(options, 'command', '')}".strip()
            raise InputError(f"unknown {_option_names(unknown)}; see {command} --help")
        sys.exit(run(options))
    except BrokenPipeError:
        exit_unread()
    except (InputError, OSError) as error:
        from wmprop.cli.settings import without_keys

        sys.exit(f"Error: {without_keys(str(error), options)}")
    except KeyboardInterrupt:
        sys.exit(130)


def exit_unread() -> NoReturn:
    """Silently: the output's reader, such as `head`, has had enough."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(141)


def _load(options: Namespace) -> ModuleType:
    """The command's module. Two savings take a third off a short run, in a process of its own that loads no model."""
    name = f"wmprop.cli.{options.command}"
    if "numpy" in sys.modules or options.model or getattr(options, "proxy", None):
        return import_module(name)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # all matrices are tiny, and more threads only spin
    # Imports make many objects and no garbage, so searching them, now and at exit, is wasted.
    gc.disable()
    try:
        return import_module(name)
    finally:
        gc.freeze()
        gc.set_threshold(10_000)  # or each document's offsets, a tuple for every token, set off a search
        gc.enable()


def _option_names(words: list[str]) -> str:
    """Without their values, one of which may be a key, even if it is joined to the name."""
    names = [match[0] for word in words if (match := re.match(r"--key|--[a-z-]+(?==|$)|-[a-z]", word))]
    advice = " (no option takes the key itself: use --key-file or WMPROP_KEY)" * bool({"--key", "-k"} & set(names))
    return (" ".join(names) or "arguments") + advice
