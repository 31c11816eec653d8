"""A few documents of a cell as text, with their truth and what was found in them, for the page of samples."""

from typing import Any

import numpy as np

from sweeps.stages.truth import Truth
from wmprop.documents.unassessed import runs
from wmprop.edits.text.decoding import decoded

DOCUMENTS, MOST_TOKENS = 4, 1000


def spelled(tokenizer: Any, tokens: np.ndarray) -> tuple[str, np.ndarray]:
    """The text, and (tokens, 2): where each token starts and ends in it."""
    text, edges = decoded(tokenizer, tokens[:MOST_TOKENS])
    return text, np.column_stack([edges[:-1], edges[1:]])


def sample(
    index: int, prompt: str | None, text: str, bounds: np.ndarray, truth: Truth, found: dict[str, np.ndarray]
) -> dict[str, Any]:
    """`found` holds each estimator's flags for the whole corpus. A long document is cut short."""
    start, shown = truth.pivots.offsets[index], bounds[:MOST_TOKENS]

    def spans(flags: np.ndarray | None) -> list[list[int]] | None:
        if flags is None:
            return None
        stretches = runs(flags[start : start + len(shown)], 1)
        return np.column_stack([shown[stretches[:, 0], 0], shown[stretches[:, 1] - 1, 1]]).tolist()

    return {
        "document": index,
        "prompt": prompt,
        "text": text if len(bounds) <= MOST_TOKENS else text[: shown[-1, 1]],
        "marked": spans(truth.marks) or [],
        "passages": spans(truth.passage),
        "estimates": {name: spans(flags) for name, flags in found.items()},
    }
