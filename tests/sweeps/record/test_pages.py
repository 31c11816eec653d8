"""The summary, the page of samples and results.csv, of results that are made by hand."""

from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from made_results import cell

from sweeps.record import comparison, pages, parquet, tables, wording
from sweeps.record.figures import write_figures
from sweeps.record.results import Results
from sweeps.record.summary import Summary

HOSTILE = '<script>alert("x")</script> {{ 7 * 7 }} &amp;'


class Page(HTMLParser):
    def __init__(self, name):
        super().__init__()
        self.tags, self.text, self.spans, self._span = set(), "", [], None
        self.feed(Path(name).read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self._span = dict(attributes)["class"] if tag == "span" else None

    def handle_data(self, data):
        self.text += data
        self.spans += [(self._span, data)] if self._span else []
        self._span = None


def test_samples_show_the_truth_beside_what_was_found_and_text_stays_text():
    results = Results.of([cell({"note": HOSTILE}, 0.5, opt=[0.25, 0.5], wpl=[np.nan, 0.5])], ["note"])
    spans = {"marked": [[4, 9]], "passages": [[0, 9]], "estimates": {"opt": [[7, 13]]}}
    pages.write_samples(
        Path(),
        "name",
        results,
        {0: [{"document": 0, "prompt": HOSTILE, "text": f"東京\n\nab cd efg{HOSTILE}"} | spans]},
    )
    page = Page(pages.SAMPLES)
    assert page.spans[3:] == [("passage", "東京\n\n"), ("passage marked", "ab cd"), ("found", "cd efg")]
    assert ("script" in page.tags, page.text.count(HOSTILE)) == (False, 3)
    assert all(words in page.text for words in ("0.25 (0.15 to 0.35)", "declined"))


def test_the_summary_names_the_axes_and_the_best_estimator_and_results_lead_with_them():
    cells = [cell({"fixed": "1", "note": note}, 0.5, opt=[0.4, 0.41], mine=[0.5, 0.51]) for note in ("a", HOSTILE)]
    results = Results.of([*cells, ({"fixed": "1", "note": "b"}, "no luck")], ["note"])
    summary = Summary.of(results)
    pages.write_summary(Path(), "name", HOSTILE, summary, tables.all_tables(results), [])
    page = Page(pages.SUMMARY)
    assert "script" not in page.tags
    assert f"notea, {HOSTILE}, b" in page.text
    assert "<script>" not in summary.note()
    for text in (page.text, summary.note()):
        assert all(words in text for words in ("3 cells, of which 1 failed", "the best estimator is mine"))
    results.write(Path(), lambda row: cells[row][1])
    assert list(pd.read_csv("results.csv"))[:4] == ["note", "truth", "opt/estimate", "mine/estimate"]
    assert list(pd.read_parquet("documents.parquet"))[:4] == ["note", "cell", "document", "estimator"]


@pytest.mark.parametrize(
    ("cells", "drawn"),
    [
        ([({"length": "9"}, "no luck")], []),
        ([cell({"length": length}, np.nan, opt=[0.4]) for length in ("9", "90")], ["cdf"]),
        ([cell({"length": "9"}, 0.5, opt=[0.5])], ["error"]),
    ],
)
def test_a_report_of_failures_or_no_truth_or_one_document(cells, drawn):
    results = Results.of(cells, ["length"])
    results.write(Path(), lambda row: cells[row][1])
    assert [path.stem for path in write_figures(results, ["error", "roc"], Path("figures"))] == drawn
    assert bool(tables.all_tables(results)) == bool(drawn) == ("No cell" not in Summary.of(results).for_terminal())
    assert bool(comparison.overall(results)) == (drawn == ["error"])


def test_too_many_documents_to_hold_are_still_written(monkeypatch):
    monkeypatch.setattr(parquet, "MOST_ROWS_HELD", 5)
    monkeypatch.setattr(parquet, "ROWS_AT_A_TIME", 3)
    cells = [cell({"seed": seed}, 0.5, opt=[0.4, 0.41], mine=[0.5, 0.51]) for seed in "012"]
    (results := Results.of(cells, ["seed"])).write(Path(), lambda row: cells[row][1])
    assert (len(results.documents), pd.read_parquet("documents.parquet").seed.tolist()) == (
        0,
        [0] * 4 + [1] * 4 + [2] * 4,
    )
    assert comparison.verdicts(results)[0].endswith("is mine: a mean error of 0.005 against 0.095 for OPT, on 3 cells.")


def test_run_names_are_short():
    labels = {"method": "gumbel", "epsilon": "0.00601507537688", "edit": "none", "edit_rate": "0.0", "seed": "1"}
    assert wording.run_name(7, labels) == "#7 gumbel ε=0.006015 unedited s1"
