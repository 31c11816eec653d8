"""What a sweep found, in brief: for the terminal, the parent run's description and the summary page."""

from dataclasses import dataclass
from typing import Self

from sweeps.execution.plan import listed
from sweeps.record import tables, wording
from sweeps.record.comparison import verdicts
from sweeps.record.markup import Table, markdown_text
from sweeps.record.results import Results

MOST_ROWS = 24
MOST_NOTE = 4800  # MLflow takes 5,000 characters


@dataclass(frozen=True)
class Summary:
    size: str
    axes: dict[str, str]
    """Each with its values."""
    verdicts: list[str]
    table: Table
    overall: Table
    doubts: list[str]

    @classmethod
    def of(cls, results: Results) -> Self:
        cells, failed = len(results.frame), len(results.frame) - len(results.finished)
        doubts = [
            f"{wording.display_name(column.split('/')[0])}: {status.replace('_', ' ')} in {count:,} of {cells:,} cells"
            for column in results.frame
            if column.endswith("/status")
            for status, count in results.frame[column].value_counts().items()
        ]
        return cls(
            f"{cells:,} cell{'s' * (cells != 1)}" + f", of which {failed:,} failed" * bool(failed),
            {axis: listed(list(results.frame[axis].dropna().unique())) for axis in results.axes},
            verdicts(results),
            tables.summary(results),
            tables.overall(results),
            doubts,
        )

    def for_terminal(self) -> str:
        if not self.table.rows:
            return "No cell finished."
        left = len(self.table.rows) - MOST_ROWS
        more = [f"... and {left:,} more rows in tables/summary.md"] * (left > 0)
        table = "\n".join([self.table.caption, self.table.text(MOST_ROWS), *more, *self.doubts])
        overall = f"{self.overall.caption}\n{self.overall.text()}" if self.overall.rows else ""
        return "\n\n".join(filter(None, [table, overall, "\n".join(self.verdicts)]))

    def note(self) -> str:
        axes = " × ".join(f"**{markdown_text(axis)}** ({markdown_text(values)})" for axis, values in self.axes.items())
        paragraphs = [
            f"{self.size}{': ' * bool(axes)}{axes}.",
            *map(markdown_text, self.verdicts),
            "summary.html, with all tables and figures, is under **Artifacts**.",
            *(f"{table.caption}\n\n{table.markdown(MOST_ROWS)}" for table in (self.overall, self.table) if table.rows),
        ]
        text = "\n\n".join(paragraphs)
        return text if len(text) <= MOST_NOTE else text[:MOST_NOTE].rpartition("\n")[0]
