"""The command line of `python sweep.py` and `wmprop-sweep`."""

import atexit
import gc
import sys
from typing import NoReturn

from sweeps import signals
from sweeps.config.composer import read_command_line
from sweeps.execution import cache_command
from sweeps.record import export_command, plot_command
from wmprop.checks import InputError
from wmprop.cli import exit_unread

COMMANDS = {"cache": cache_command.main, "plot": plot_command.main, "export": export_command.main}


def _run(program: str, arguments: list[str]) -> int:
    if arguments and arguments[0] in COMMANDS:
        return COMMANDS[arguments[0]](arguments[1:])
    if (command := read_command_line(program, arguments)) is None:
        return 0
    from sweeps.config.grid import expand  # these are kept out of --help, for speed
    from sweeps.sweep import run_sweep

    return int(run_sweep(expand(command)).unfinished > 0)


def main() -> NoReturn:
    # Imports and the plan make millions of objects that last. Searching them for garbage takes a third of a short run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    try:
        with signals.caught():
            sys.exit(_run(sys.argv[0], sys.argv[1:]))
    except BrokenPipeError:
        exit_unread()
    except (InputError, OSError) as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        print("\nStopped. Finished work is kept: the same command continues it.", file=sys.stderr)
        sys.exit(130)
