"""The `wmprop` command."""

import gc
import os
import re
import sys
from importlib import import_module
from types import ModuleType
from typing import NoReturn

from wmprop.checks import InputError
from wmprop.cli.arguments import build_parser


def main() -> NoReturn:
    options, unknown = build_parser().parse_known_args()
    try:
        if unknown:
            raise InputError(f"unknown {_option_names(unknown)}; see wmprop {options.command} --help")
        if not (options.model or getattr(options, "proxy", None)):
            # Without a model all matrices are tiny, and BLAS's threads only spin.
            os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        sys.exit(_load(options.command).run(options))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # the reader, such as `head`, has had enough
        sys.exit(141)
    except (InputError, OSError) as error:
        from wmprop.cli.settings import without_keys

        sys.exit(f"Error: {without_keys(str(error), options)}")
    except KeyboardInterrupt:
        sys.exit(130)


def _load(command: str) -> ModuleType:
    """Imports make many objects and no garbage. Searching them, now and at exit, would take a fifth of a short run."""
    gc.disable()
    try:
        return import_module(f"wmprop.cli.{command}")
    finally:
        gc.freeze()
        gc.enable()


def _option_names(words: list[str]) -> str:
    """Without their values, one of which may be a key, even if it is joined to the name."""
    names = [match[0] for word in words if (match := re.match(r"--key|--[a-z-]+(?==|$)|-[a-z]", word))]
    advice = " (no option takes the key itself: use --key-file or WMPROP_KEY)" * bool({"--key", "-k"} & set(names))
    return (" ".join(names) or "arguments") + advice
