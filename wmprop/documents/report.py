"""Estimates of documents in words, and as one self-contained HTML page."""

import shutil
import tempfile
from html import escape
from pathlib import Path
from typing import Any

import numpy as np

from wmprop.documents.files import Record
from wmprop.documents.results import TextEstimate
from wmprop.documents.texts import TextEstimator

SHADES = 5
HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Watermarked share</title>
<style>
body { max-width: 46rem; margin: 2rem auto; padding: 0 1rem; font: 16px/1.55 system-ui, sans-serif; color: #1c1c1c; }
h2 { font-size: 1.1rem; margin: 2.5rem 0 0; overflow-wrap: anywhere; }
.result { font-size: 1.15rem; font-weight: 600; margin: .3rem 0; }
.text { white-space: pre-wrap; overflow-wrap: anywhere; font-family: Georgia, serif;
  border-top: 1px solid #ccc; padding-top: .8rem; }
aside { background: #f3f3f3; padding: .1rem 1rem; border-radius: .4rem; font-size: .92rem; }
.s1 { background: #fff3df; } .s2 { background: #ffe4b8; } .s3 { background: #ffd391; }
.s4 { background: #ffc26b; } .s5 { background: #ffae42; }
</style>
<h1>Watermarked share</h1>
"""
MEANING = """<aside>
<p><b>What this means.</b> The share is the part of the scored tokens that carry this one watermark. Repeated phrases
are not scored, and the words just after an edit lose the watermark. The p-value is the chance of evidence this strong
in text that has no such watermark.</p>
<p><b>What it does not.</b> No watermark found is not proof of a human author: the text may come from a model with
another watermark or none, it may have been reworded, or the key or tokenizer may be wrong. A watermark does not say who
used the model, or whether they were allowed to. The edges of shaded passages are uncertain.</p>
<p>Probability that a token is watermarked: 0% <span class="s1"> 20% </span><span class="s2"> 40% </span><span
class="s3"> 60% </span><span class="s4"> 80% </span><span class="s5"> 100% </span></p>
</aside>
"""


def headline(result: TextEstimate) -> str:
    p_value = "p < 1e-100" if result.p_value < 1e-100 else f"p = {result.p_value:.2g}"
    evidence = f"{p_value}, {result.scored_tokens:,} scored tokens"
    if not result.found:
        return f"{result.message} ({evidence})"
    share = f"{'at least ' * (result.status == 'lower_bound')}{result.proportion:.1%}"
    return f"{share} watermarked (95% interval {result.interval[0]:.1%} to {result.interval[1]:.1%}, {evidence})"


def shaded(text: str, result: TextEstimate) -> str:
    if result.probabilities is None:
        return escape(text)
    shades = (result.probabilities * SHADES).round().astype(int)
    changes = np.flatnonzero(np.diff(shades, prepend=-1))
    cuts = [0, *result.token_starts[changes[1:]], len(text)]
    pieces = zip(shades[changes], cuts, cuts[1:], strict=False)
    return "".join(f'<span class="s{shade}">{escape(text[start:end])}</span>' for shade, start, end in pieces)


class Page:
    """Documents wait in a temporary file, because the total that heads the page is known only at the end."""

    def __init__(self, path: Path, estimator: TextEstimator) -> None:
        self.path, self.estimator = path, estimator

    def __enter__(self) -> "Page":
        self.body = tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace", newline="", dir=self.path.parent)
        return self

    def add(self, record: Record, result: TextEstimate | None, error: str | None) -> None:
        self.body.write(f"<h2>{escape(record.name)}</h2>\n")
        self.body.write(f'<p class="result">{escape(headline(result) if result else f"Not read: {error}")}</p>\n')
        if result:
            self.body.write(f"<p>Note: {escape(result.message)}.</p>\n" if result.found and result.message else "")
            self.body.write(f'<div class="text" dir="auto">{shaded(record.text, result)}</div>\n')

    def __exit__(self, failure: Any, *_: Any) -> None:
        with self.body:
            if failure is None:
                settings = ", ".join(f"{name} {value}" for name, value in self.estimator.watermark.settings.items())
                with self.path.open("w", encoding="utf-8", newline="") as page:
                    page.write(HEAD)
                    if (count := self.estimator.documents) > 1:
                        whole = escape(headline(self.estimator.whole()))
                        page.write(f'<p class="result">All {count:,} documents: {whole}</p>\n')
                    page.write(f"<p>Settings: {escape(settings)}.</p>\n{MEANING}")
                    self.body.seek(0)
                    shutil.copyfileobj(self.body, page)
