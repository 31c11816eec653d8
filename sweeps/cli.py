"""The command line of `python sweep.py` and `wmprop-sweep`."""

import argparse
import sys
from typing import NoReturn

from sweeps import cache_command, grid, signals
from wmprop.checks import InputError


def _run(arguments: list[str]) -> int:
    if arguments[:1] == ["cache"]:
        return cache_command.main(arguments[1:])
    if any(argument.split("=")[0] in grid.HYDRA_FLAGS for argument in arguments):
        return grid.let_hydra_answer()
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("-m", "--multirun", action="store_true")
    parser.add_argument("-cd", "--config-dir")
    options = parser.parse_intermixed_args(arguments)
    expanded = grid.expand(options.overrides, options.multirun, options.config_dir)
    from sweeps.sweep import run  # kept out of --help, for speed

    return run(expanded)


def main() -> NoReturn:
    signals.catch()
    try:
        sys.exit(_run(sys.argv[1:]))
    except (InputError, OSError) as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        print("\nStopped. Finished work is kept: the same command continues it.", file=sys.stderr)
        sys.exit(130)
