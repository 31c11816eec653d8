"""What figures hold, and `plot`."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import artifacts, client
from made_results import cell
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgb
from planning import SYNTHETIC
from recording import record

from sweeps.record import figures, plot_command, stored
from sweeps.record.destination import Destination
from sweeps.record.figures.points import arrange
from sweeps.record.figures.style import STYLES
from sweeps.record.results import Results
from wmprop import InputError

SPREAD = np.array([-0.02, 0, 0.02])


def grid(statuses=None, **axes):
    """Cells of the product of these axes, in which OPT and INI agree."""
    cells = [{"epsilon": "0.5"}]
    for axis, values in axes.items():
        cells = [own | {axis: value} for own in cells for value in values.split(",")]
    cells = {
        str(own): own for own in (own | {"edit_rate": "0.0"} if own.get("edit") == "none" else own for own in cells)
    }
    truths = [float(own["epsilon"]) * (1 - float(own.get("edit_rate", 0))) for own in cells.values()]
    made = [
        cell(own, truth, statuses, opt=truth + 0.05 + SPREAD, ini=truth + 0.05 + SPREAD)
        for own, truth in zip(cells.values(), truths, strict=True)
    ]
    return Results.of(made, list(axes))


def drawn(results, name, x=None):
    (figure,) = figures.pages(results, name, arrange(results, x, []))
    return figure


@pytest.mark.parametrize(
    ("axes", "x", "points"),
    [
        ({"length": "50,100,200", "seed": "0,1,2,3"}, "length", [3]),
        ({"length": "50,100,200", "epsilon": "0.2,0.8"}, "truth", [2, 2, 2]),
        ({"length": "50,100,200", "epsilon": "0.0,1.0"}, "length", [3, 3]),
        ({"temperature": "0.7,1.0", "length": "50,100,200"}, "length", [3, 3]),
        ({"edit": "none,insert,delete", "edit_rate": "0.1,0.2"}, "edit_rate", [3, 3]),
        ({"edit": "none,insert", "edit_rate": "0.1", "epsilon": "0.0,1.0"}, "truth", [2, 2]),
        ({"edit_rate": "0.1,0.2", "epsilon": "0.2,0.5,0.8"}, "truth", [3, 3]),
        ({"method": "gumbel,inverse", "seed": "0,1"}, None, [1, 1]),
        ({"epsilon": ",".join(str(n / 59) for n in range(60))}, "truth", [21]),  # 0 is pooled with no other
    ],
)
def test_the_default_x_axis_and_its_curves(axes, x, points):
    arrangement = arrange(grid(**axes), None, [])
    assert (arrangement.x, [len(curve.points) for curve in arrangement.curves]) == (x, points)


def test_a_figure_explains_its_bars_and_marks_its_target_and_lower_bounds():
    figure = drawn(grid({"ini": "lower_bound: why"}, length="50,100,200"), "documents")
    error, _, coverage, _ = figure.axes
    assert any("Bars: 95% intervals over the documents" in text.get_text() for text in figure.texts)
    assert [text.get_text() for text in figure.legends[0].texts] == [
        "INI",
        "OPT",
        "hollow: a lower bound",
        "target: 95%",
    ]
    assert (error.get_xscale(), list(error.get_xticks())) == ("log", [50, 100, 200])
    assert 0.05 < error.get_ylim()[1] < 0.2
    assert [0.95, 0.95] in [list(line.get_ydata()) for line in coverage.lines]
    assert [line.get_markerfacecolor() for line in error.lines if line.get_linestyle() == "None"] == [
        "white",
        STYLES["opt"][0],
    ]


def test_lines_that_coincide_both_show_between_their_markers():
    figure = drawn(grid(length="50,200"), "estimate")
    (canvas := FigureCanvasAgg(figure)).draw()
    left, right = (int(figure.axes[0].transData.transform((x, 0))[0]) for x in (80, 170))
    box, pixels = figure.axes[0].bbox, np.asarray(canvas.buffer_rgba())[::-1, left:right, :3] / 255
    for name in ("opt", "ini"):
        is_its = np.abs(pixels[int(box.y0) : int(box.y1)] - to_rgb(STYLES[name][0])).max(axis=2) < 0.12
        assert is_its.any(axis=0).mean() > 0.3, name


def test_without_a_numeric_axis_each_setting_is_a_row():
    (axes,) = drawn(grid(method="gumbel,$x$"), "error").axes
    assert [label.get_text() for label in axes.get_yticklabels()] == ["gumbel", "$x$"]


def test_plot_redraws_and_overlays_records_without_a_cache(capsys, ready_store):
    common = [*SYNTHETIC, "negatives=4", "estimator=opt"]
    short, _ = record(*common, "length=40,80", "seed=0,1")
    long, _ = record(*common, "length=160", "seed=0,1")
    other, _ = record(*common, "length=40,80", "method=inverse", "top_k=9")
    shutil.rmtree("wmprop-cache")

    def overlaid(*runs):
        results, between = stored.overlay([stored.read(Destination(), run) for run in runs])
        return between, [len(curve.points) for curve in arrange(results, None, between).curves]

    assert overlaid(short, long) == ([], [3])
    assert overlaid(short, other) == (["method", "top_k"], [2, 2])
    assert overlaid(short, short) == ([], [2])
    plot_command.main([short, other, "--x", "length", "--figures", "error,passages", "--only", "length=40,80.0"])
    assert {path.name for path in Path("wmprop-plots").glob("*.png")} == {"error.png"}
    assert "no numbers for: passages" in capsys.readouterr().out
    for more, message in [
        (["--x", "method"], "here it can be length, seed, truth"),
        (["--only", "length=7"], "no length=7, only 40, 80"),
        (["--only", "lenght=7"], "no setting 'lenght'"),
        (["--lines", "method"], "length"),
    ]:
        with pytest.raises(InputError, match=message):
            plot_command.main([short, *more])

    # A record of format 1 has results.csv alone.
    client(Path.cwd()).set_tag(other, "wmprop.format", "1")
    for path in artifacts(Path.cwd()).glob("*.parquet"):
        path.unlink()
    plot_command.main([other, short, "--figures", "detection", "-o", "old"])
    assert Path("old/detection.pdf").exists()
