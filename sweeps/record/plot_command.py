"""`wmprop-sweep plot`: draws finished sweeps again from their records, alone or together."""

import argparse
from pathlib import Path
from typing import get_args

from sweeps.config.figures import DEFAULT_FIGURES, FigureName, check_x_axis
from wmprop.checks import InputError, choice


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="wmprop-sweep plot", description="Draws the figures and tables of finished sweeps. It computes no cell."
    )
    add = parser.add_argument
    add("runs", nargs="+", metavar="RUN", help="the id of a sweep's parent run; several are overlaid")
    add("--x", metavar="AXIS", help="any numeric axis, or truth")
    add(
        "--lines",
        metavar="AXIS,...",
        type=_names,
        help="axes whose values share a panel; by default, what differs between the runs",
    )
    add(
        "--only",
        metavar="AXIS=VALUE,...",
        action="append",
        default=[],
        help="such as method=gumbel or estimator=opt,adaptive; may be repeated",
    )
    add(
        "--figures",
        metavar="NAME,...",
        type=_names,
        default=DEFAULT_FIGURES,
        help=f"of {', '.join(get_args(FigureName))}",
    )
    add("-o", "--output", metavar="FOLDER", default="wmprop-plots", help="default: %(default)s")
    add("--tracking-uri", metavar="URI", help="the sweeps' tracking.uri")
    return parser


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.strip("[]").split(",") if name.strip()]


def main(arguments: list[str]) -> int:
    options = _parser().parse_intermixed_args(arguments)
    for name in options.figures:
        choice("figure", name, get_args(FigureName))
    if bad := [line for line in options.only if not _names(line.partition("=")[2])]:
        raise InputError(f"--only takes AXIS=VALUE, not {bad[0]!r}")
    from sweeps.record import stored, tables  # these are kept out of --help, for speed
    from sweeps.record.destination import Destination
    from sweeps.record.figures import write_figures

    destination, folder = Destination(options.tracking_uri), Path(options.output).expanduser()
    results, between = stored.overlay([stored.read(destination, run) for run in dict.fromkeys(options.runs)])
    results = stored.select(results, {line.partition("=")[0]: _names(line.partition("=")[2]) for line in options.only})
    check_x_axis(options.x, (row.dropna().to_dict() for _, row in results.frame[results.params].iterrows()))
    for axis in options.lines or []:
        choice("axis for --lines", axis, results.axes)
    written = write_figures(
        results, options.figures, folder, options.x, between if options.lines is None else options.lines
    )
    tables.write_tables(tables.all_tables(results), folder / "tables")
    print("\n".join(f"Wrote {path}" for path in [*written, folder / "tables"]))
    if empty := [name for name in options.figures if folder / f"{name}.png" not in written]:
        print(f"The record has no numbers for: {', '.join(empty)}")
    return 0
