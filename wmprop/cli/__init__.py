"""The `wmprop` command."""

import os
import sys
from importlib import import_module
from typing import NoReturn

from wmprop.checks import InputError
from wmprop.cli.arguments import build_parser


def main() -> NoReturn:
    options, unknown = build_parser().parse_known_args()
    try:
        if unknown:  # values are left out: one of them may be a key
            names = " ".join(word.split("=")[0] for word in unknown if word.startswith("-")) or "arguments"
            raise InputError(f"unknown {names}; see wmprop {options.command} --help")
        sys.exit(import_module(f"wmprop.cli.{options.command}").run(options))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # the reader, such as `head`, has had enough
        sys.exit(141)
    except (InputError, OSError) as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
