"""Each experiment at a small size, and the accuracy that sweeps report."""

from pathlib import Path

import numpy as np
import pytest
from planning import compute, grid, metrics, plan
from tiny_models import tiny

from sweeps.config.composer import CONF
from sweeps.record import figures, results, tables
from wmprop import plugins

SIMULATED = "model=synthetic prompts=sampled documents=8 length=200"
ANSWERS = "documents=3 length=64 temperature=1 negatives=6"
SMOKE = {
    "none": SIMULATED,
    "quickstart": f"{SIMULATED} seed=0 epsilon=0.1,1",
    "paper_simulation": "documents=10 model.dominance=0.2 epsilon=0.1,0.9",
    "paper_binary": "length=3000 corpus.gamma=0.3 epsilon=0.2,0.8",
    "paper_mixture": f"{SIMULATED} epsilon=0.2,1 temperature=1",
    "paper_edits": f"{SIMULATED} method=gumbel edit_rate=0.03",
    "beyond_paper": "model.name=tiny documents=6 length=120 prompts.length=8 edit_rate=0.1 public_key=1",
    "chat": f"{ANSWERS} method=gumbel prompts.task=essay",
    "attacks": f"{ANSWERS} case=words edit=none,typo edit_rate=0.05 judge=distilgpt2",
}


@pytest.mark.parametrize("name", [path.stem for path in (CONF / "experiment").iterdir()])
def test_every_experiment_finds_the_truth_and_draws_its_report(name, monkeypatch):
    monkeypatch.setitem(figures.SETTINGS, "pdf.fonttype", 3)  # embedding a font takes longer than drawing
    tiny("gpt2").save_pretrained("tiny")
    overrides = [f"experiment={name}", *SMOKE[name].split()]
    planned, outcomes = compute(*overrides)
    outcomes = [outcomes[cell.stage.key] for cell in planned.cells]
    rows = [cell.params | outcome.notes["metrics"] for cell, outcome in zip(planned.cells, outcomes, strict=True)]
    for row in rows:
        if (
            name == "paper_binary"
        ):  # without a reference, only a bound is known: the share times (mu - gamma) / (1 - gamma)
            assert row["adaptive/estimate"] == pytest.approx(row["truth"] * 0.6 / 0.7, abs=0.04)
        elif name in ("chat", "attacks"):  # so few tokens allow no sharp estimate
            assert row["adaptive/low"] <= row["truth"] <= row["adaptive/high"] and row["adaptive/auc"] > 0.8
        else:
            assert row["adaptive/estimate"] == pytest.approx(row["truth"], abs=0.08), row
    table = results.Results.of(zip((cell.params for cell in planned.cells), outcomes, strict=True), planned.axes)
    wanted = grid(*overrides).options.figures
    figures.write_figures(table, wanted, Path("figures"))
    tables.write_tables(tables.all_tables(table), Path("tables"))
    # Passages have no truth in a mixture of tokens.
    expected = set(wanted) - ({"passages"} if name == "none" else set())
    assert {path.stem.split("-")[0] for path in Path("figures").glob("*.pdf")} == expected
    tuned = name in ("paper_mixture", "paper_edits", "beyond_paper")
    assert ("tuned on truth" in Path("tables/summary.tex").read_text("utf-8")) == tuned


def test_a_lower_bound_holds_where_the_marks_are_stronger_than_any_model_has_them():
    (cell,) = metrics("experiment=paper_binary", "length=10000", "corpus.gamma=0.1", "epsilon=0.45")
    assert cell["adaptive/estimate"] == pytest.approx(cell["truth"] * 0.8 / 0.9, abs=0.02)


def test_attacks_has_every_edit():
    assert {cell.params["edit"] for cell in plan("experiment=attacks").cells} == set(plugins.names("edit"))


@pytest.mark.parametrize("method", ["gumbel", "inverse", "greenred"])
def test_intervals_cover_the_truth_and_are_not_needlessly_wide(method):
    axes = [f"method={method}", "epsilon=0.2,0.5,0.8", "seed=range(8)", "estimator=[opt,adaptive]"]
    cells = metrics(
        "experiment=none", "model=synthetic", "model.vocabulary=200", "documents=12", "length=200", "negatives=0", *axes
    )
    for name in ("opt", "adaptive"):
        coverage, width, needed = (
            np.mean([cell[f"{name}/document_{metric}"] for cell in cells])
            for metric in ("coverage", "width", "needed_width")
        )
        assert coverage >= 0.91  # of 288 documents, 95% intervals cover fewer with a chance of about 1 in 400
        assert width < 2 * needed
        assert (
            sum(cell[f"{name}/low"] <= cell["truth"] <= cell[f"{name}/high"] for cell in cells) >= 19
        )  # of 24: 1 in 1,000
