"""What tables pool and compare, on results that are made by hand."""

import math
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from made_results import cell, entries

from sweeps.record import comparison, measures, tables
from sweeps.record.averages import average
from sweeps.record.markup import Table
from sweeps.record.results import Results


def test_text_without_a_watermark_or_a_truth_is_pooled_with_no_other():
    results = Results.of(
        [
            cell({"epsilon": "0.0"}, 0.0, opt=[0.001]),
            cell({"epsilon": "0.5"}, 0.5, opt=[0.52]),
            cell({"epsilon": "1.0"}, 1.0, opt=[0.96]),
            cell({"epsilon": "0.7"}, np.nan, opt=[0.3]),
        ],
        ["epsilon"],
    )
    assert tables.summary(results).rows == [["unwatermarked", "1.0"], ["watermarked", "30.0 (14.1)"], ["no truth", ""]]
    assert comparison.overall(results) == pytest.approx(
        {"opt/mean_abs_error": 0.03, "opt/mean_abs_error_unwatermarked": 0.001}
    )
    assert [verdict.split(",")[0] for verdict in comparison.verdicts(results)] == [
        "For the share of tokens of unwatermarked text",
        "For the share of tokens of watermarked text",
    ]


def test_lower_bounds_and_protocols_stay_apart():
    """The other estimators are divided too, or they would be compared with it on other documents."""
    cells = [
        cell({"seed": "0", "protocol": "held_out"}, 0.5, adaptive=[0.51], wpl=[0.52]),
        cell({"seed": "1", "protocol": "held_out"}, 0.5, {"adaptive": "lower_bound: why"}, adaptive=[0.3], wpl=[0.6]),
        cell({"seed": "0", "protocol": "paper"}, 0.5, adaptive=[0.6], wpl=[0.8]),
    ]
    results = Results.of(cells, ["protocol", "seed"])
    assert tables.summary(results).rows == [
        ["held_out", "", "20.0", "10.0"],
        ["held_out", "adaptive", "100.0", "200.0†"],
        ["paper", "", "300.0", "100.0"],
    ]
    assert "only a lower bound under protocol=held_out, the best estimator is WPL" in comparison.verdicts(results)[1]
    assert comparison.overall(results) == pytest.approx(
        {
            "adaptive/mean_abs_error": 0.01,
            "adaptive/mean_abs_error_with_bounds": 0.2,
            "adaptive/mean_abs_error_paper": 0.1,
            "wpl/mean_abs_error": 0.02,
            "wpl/mean_abs_error_with_bounds": 0.1,
            "wpl/mean_abs_error_paper": 0.3,
        }
    )


def test_declining_the_hard_documents_gains_nothing():
    results = Results.of([cell({}, 0.5, adaptive=[0.51, 0.51, 0.51, 0.9], wpl=[0.53, 0.52, 0.53, np.nan])], [])
    found = {table.name: entries(table) for table in tables.all_tables(results)}
    assert [(row["estimator"], row["documents"], row["doc. error"]) for row in found["details"]] == [
        ("WPL", "3", "0.0267"),
        ("adaptive", "3", "0.0100"),
    ]
    (pair,) = found["paired"]
    assert (pair["A"], pair["documents"], pair["A - B"], pair["better"]) == ("WPL", "3", "+0.0167", "adaptive")
    assert (
        "the best estimator is adaptive: a mean error of 0.010 against 0.027 for WPL" in comparison.verdicts(results)[0]
    )


def test_estimators_in_cells_of_their_own_are_still_paired():
    cells = [cell({"estimator": "opt"}, 0.5, opt=[0.6, 0.7]), cell({"estimator": "mine"}, 0.5, mine=[0.5, 0.6])]
    assert [row["documents"] for row in entries(tables.paired(Results.of(cells, ["estimator"])))] == ["2"]


def test_intervals_hold_although_documents_recur_in_cells():
    """Each of 400 settings has the same 20 documents in 4 cells. Taken as 80, they would cover about 70%."""
    rng, cells = np.random.default_rng(0), []
    for setting in range(400):
        estimates = 0.5 + rng.normal(0, 0.1, 20) + rng.normal(0, 0.01, (4, 20))
        cells += [
            cell({"setting": str(setting), "epsilon": f"0.{n + 1}"}, 0.5, opt=own) for n, own in enumerate(estimates)
        ]
    results = Results.of(cells, ["setting", "epsilon"])
    deviation = np.hypot(0.1, 0.01)
    for measure, truth in [
        (measures.DOCUMENT_BIAS, 0),
        (measures.DOCUMENT_ERROR, deviation * np.sqrt(2 / np.pi)),
        (measures.DOCUMENT_COVERAGE, math.erf(0.1 / deviation / np.sqrt(2))),
    ]:
        found = average(results, measure, results.groups(["epsilon"]).of_cells)
        assert 0.92 <= ((found.low <= truth) & (truth <= found.high)).mean() <= 0.98, measure.title


AWKWARD = Table("own", "A † caption", ["a_b", "p ≤ 1"], [["[0.7, 1.0]", "1†"], ["*x", "<b>|&"], ["[x]", "100%"]])


def test_names_stay_text_in_markdown_and_latex():
    assert r"\<b\>\|\&" in AWKWARD.markdown()
    assert [line.split()[0] for line in AWKWARD.latex().splitlines()[4:7]] == ["{[}0.7,", "{*}x", "{[}x]"]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles():
    tables.write_tables([AWKWARD], Path("."))
    Path("paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{own}\end{document}"
    )
    subprocess.run(["pdflatex", "-halt-on-error", "-interaction=batchmode", "paper"], check=True, capture_output=True)
    assert Path("paper.pdf").exists()
