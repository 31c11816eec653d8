"""The read stage: the pivots of a text's strings, as `wmprop estimate` tokenizes and scores them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sweeps.config.cell import Cell
from sweeps.stages.base import Given, Result, Stage, Text
from sweeps.stages.planner import Planner
from sweeps.stages.score import Score
from sweeps.stages.tokenizer import load_tokenizer
from wmprop import ragged
from wmprop.documents.assessment import Assessor
from wmprop.documents.candidates import Search
from wmprop.documents.scored import ScoredText, sizes_of
from wmprop.watermark.scoring import Watermark


@dataclass(frozen=True, eq=False, kw_only=True)
class Read(Score):
    """Gives the strings too, and beside each pivot its `tokens` and `bounds`: its start and end, in characters."""

    kind = "read"
    continues = ("text",)

    tokenizer: Stage

    def run(self, given: Given) -> Result:
        tokenizer, strings = load_tokenizer(given, self.tokenizer), given.strings(self.text)
        watermarks = self.keyed.enough_for(self.least_documents, len(strings))
        read = [one for watermark in watermarks for one in _readings(strings, tokenizer, watermark)]
        result = self._stored([one.pivots for one in read])
        result.arrays.update(
            Result.of_strings(strings).arrays,
            tokens=np.concatenate([np.asarray(one.ids) for one in read]),
            bounds=np.concatenate([one.offsets for one in read]),
        )
        return result


def _readings(strings: list[str], tokenizer: Any, watermark: Watermark) -> list[ScoredText]:
    """The best of several tries is biased, so it is taken only where it shows a watermark."""
    assessor, chosen = Assessor(), []
    for string in strings:
        candidates = list(Search(string, tokenizer, watermark.keyings).candidates())
        result, best = assessor.assess(candidates) if len(candidates) > 1 else (None, candidates[0][0])
        chosen.append(best if result and result.found else candidates[0][0])
    return chosen


def characters(read: Result) -> np.ndarray:
    """For how many each token stands."""
    return np.concatenate([sizes_of(one) for one in ragged.split(read.arrays["bounds"], read.arrays["offsets"])])


def plan_read(planner: Planner, cell: Cell, text: Text, least_documents: int = 0) -> Read:
    assert text.tokenizer is not None
    stage = Read(
        code=planner.code(Read, cell.keyed.watermark.scheme),
        text=text.written,
        tokenizer=text.tokenizer,
        keyed=cell.keyed,
        repeats=cell.protocol.scores_repeats,
        least_documents=least_documents,
    )
    return planner.add(stage)
