"""A table as plain text, Markdown or LaTeX. What users wrote stays text in each."""

import re
from dataclasses import dataclass

from tabulate import tabulate

LATEX = {"≤": r"$\le$", "≥": r"$\ge$", "×": r"$\times$", "†": r"$^\dagger$", "|": r"\textbar{}"}


@dataclass(frozen=True)
class Table:
    name: str
    caption: str
    columns: list[str]
    rows: list[list[str]]

    def text(self, most: int | None = None) -> str:
        return tabulate(self.rows[:most], self.columns, "simple", disable_numparse=True)

    def markdown(self, most: int | None = None) -> str:
        rows = [list(map(markdown_text, row)) for row in self.rows[:most]]
        return tabulate(rows, list(map(markdown_text, self.columns)), "github", disable_numparse=True)

    def latex(self) -> str:
        text = tabulate(self.rows, self.columns, "latex_booktabs", disable_numparse=True)
        # After \\ or a rule, LaTeX would take a bracket or a star for an argument.
        return re.sub(r"(?m)^( *)([\[*])", r"\1{\2}", text).translate(str.maketrans(LATEX))


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_<>\[\]|~&])", r"\\\1", " ".join(text.split()))
