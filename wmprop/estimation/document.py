"""One document under `adaptive`: whether it shows a watermark, where, and how much."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from wmprop.estimation import constants
from wmprop.estimation.blocks import Block
from wmprop.estimation.estimators.ini import Ini
from wmprop.estimation.hints import Hints
from wmprop.estimation.model import Model
from wmprop.estimation.passages import PassageSums
from wmprop.estimation.posteriors import Posterior
from wmprop.estimation.references import Reference
from wmprop.estimation.repetition import Repetition
from wmprop.estimation.results import Estimate
from wmprop.estimation.stats.detection import Tally, either
from wmprop.estimation.totals import Significance, Total, judged
from wmprop.watermark.pivots import Pivots

CLOSER_LOOK = math.log(constants.CLOSER_LOOK_BELOW)


@dataclass(frozen=True, eq=False)
class Findings:
    total: Total
    """Of this document alone."""
    marked: np.ndarray
    in_passage: np.ndarray
    """With `marked`: the probability for each token."""
    posterior: Posterior | None
    """Where the document is one block, and got a closer look."""

    def estimate(self) -> Estimate:
        """Without its p-value."""
        total, posterior = self.total, self.posterior
        if posterior is None:
            return total.estimate()
        scored = total.counts.sum()
        proportion, interval = posterior.summary(posterior.amounts.marked / scored, scored)
        share, (low, high) = posterior.summary(
            posterior.amounts.size / total.size, len(self.marked), constants.PASSAGE_TAIL, constants.PASSAGE_CAUTION
        )
        high = min(high + total.unjudged / total.size, 1.0)
        result = Estimate(proportion, interval, passage_share=share, passage_interval=(low, high))
        if (reference := total.model.reference) is None:
            return result
        likelihood = total.model.likelihood
        chance_of_match = posterior.weights @ total.model.of_reference
        return judged(result, reference.histograms(likelihood).fit_p_value(total.histogram), chance_of_match)


@dataclass(frozen=True, eq=False)
class Document:
    pivots: Pivots
    reference: Reference | None = None
    hints_for: Callable[[slice], Hints] | None = None
    """Of some of its tokens."""
    sizes: np.ndarray | None = None
    """Each token's characters. Without them, each counts as one."""
    independent: np.ndarray | None = None
    """The positions whose pivots are independent, if not all scored ones are."""

    @cached_property
    def _repetition(self) -> Repetition:
        return Repetition.find(self.pivots)

    @cached_property
    def _sizes(self) -> tuple[np.ndarray, float]:
        sizes = np.ones(len(self.pivots.flat), np.float32) if self.sizes is None else self.sizes
        return self._repetition.move_to_origins(sizes)

    def _block(self, start: int, end: int) -> Block:
        first, last = max(start - constants.MARGIN, 0), min(end + constants.MARGIN, len(self.pivots.flat))
        pivots = self.pivots if last - first == len(self.pivots.flat) else self.pivots.cut(np.array([first, last]))
        hints = self.hints_for(slice(first, last)) if self.hints_for else Hints.none(last - first)
        return Block(Model.of(pivots, self.reference, hints), pivots, hints, slice(start - first, end - first))

    @cached_property
    def _first_block(self) -> Block:
        return self._block(*self.pivots.blocks[:2].tolist())

    def blocks(self) -> Iterator[tuple[slice, Block]]:
        """Only the first is kept, so that memory does not grow with a block's arrays."""
        for start, end in pairwise(self.pivots.blocks.tolist()):
            yield slice(start, end), self._block(start, end) if start else self._first_block

    @property
    def model(self) -> Model:
        return self._first_block.model

    def tally(self, counted: np.ndarray) -> Tally:
        """Of the positions that `counted` marks, whose pivots must be independent."""
        tally = Tally()
        for window, block in self.blocks():
            tally.add(block.tally(counted[window]))
        return tally

    @cached_property
    def significance(self) -> Significance:
        significance, counted = Significance(), self._counted
        for window, block in self.blocks():
            significance.add(block.tally(counted[window]), block.log_evidence)
        return significance

    @property
    def _counted(self) -> np.ndarray:
        return self.pivots.flat_scored if self.independent is None else self.independent

    @cached_property
    def log_p_value(self) -> float:
        return self.significance.log_p_value()

    @property
    def is_one_block(self) -> bool:
        return len(self.pivots.blocks) == 2

    @cached_property
    def findings(self) -> Findings:
        """A block gets a closer look if it shows a watermark, or if a reference lets it say how much it does not."""
        total, single, posterior = Total(self.model), self.is_one_block, None
        (sizes, total.unjudged), examined = self._sizes, []
        total.size = float(sizes.sum(dtype=float)) + total.unjudged
        marked, in_passage = np.zeros((2, len(sizes)), np.float16)
        # A watermark that shows in the sum of a long document may be too weak to show in any one block.
        overall = self.log_p_value if single else self.significance.tally.log_p_value()
        closely = self.reference is not None or overall < CLOSER_LOOK
        for window, block in self.blocks():
            if closely or (not single and self._shows_watermark(window, block)):
                by_strength, posterior = block.examine(sizes[window])
                marked[window], in_passage[window] = posterior.marked, posterior.in_passage
                examined.append((window, by_strength, posterior.chance))
            else:
                by_strength = block.glance(sizes[window])
            total.passages.add(PassageSums.of(block.model, by_strength))
            total.add_pivots(block.pivots if single else self.pivots.cut(np.array([window.start, window.stop])))
        for window, by_strength, chance in examined:
            if not single:  # among many blocks, one or another looks watermarked by luck
                chance = total.passages.chance_of_watermark(by_strength)
                chance *= chance >= constants.SURE_OF_BLOCK
            marked[window] *= chance
            in_passage[window] *= chance
        self._repetition.copy_from_origins(in_passage)
        return Findings(total, marked, in_passage, posterior if single else None)

    def _shows_watermark(self, window: slice, block: Block) -> bool:
        return either(block.tally(self._counted[window]).log_p_value(), block.log_evidence) < CLOSER_LOOK


def concluded(evidence: Findings | Total, log_p_value: float) -> Estimate:
    """The estimate, less what cannot be known without a reference."""
    total, p_value = evidence.total if isinstance(evidence, Findings) else evidence, math.exp(log_p_value)
    known = total.model.reference is not None and total.counts.any()
    if not known and p_value > constants.FOUND_BELOW:
        # However little shows, a weak enough watermark could lie on all of the text.
        passages = (0.0, (0.0, 1.0)) if total.size else (None, None)
        return Estimate(0.0, (0.0, 1.0), p_value=p_value, passage_share=passages[0], passage_interval=passages[1])
    result = replace(evidence.estimate(), p_value=p_value)
    result = result if known else _without_reference(result, total)
    return _above_zero(result, total) if p_value <= constants.FOUND_BELOW else result


def _without_reference(result: Estimate, total: Total) -> Estimate:
    bound = _lower_bound(total)
    assert result.interval and bound.interval
    if len(total.counts) == 2:  # few strongly marked tokens then look just like many weakly marked ones
        return replace(
            result, proportion=bound.proportion, interval=bound.interval, status=bound.status, message=bound.message
        )
    # Some low pivots were taken for marked tokens that were certain. This text may have fewer than any candidate.
    low = min(result.interval[0], max(bound.interval[0], constants.SURELY_MARKED * result.proportion))
    return replace(result, interval=(low, result.interval[1]))


def _above_zero(result: Estimate, total: Total) -> Estimate:
    """A short passage is lost in the histogram of a long text, but its own block shows it."""
    assert result.interval
    count = total.counts.sum()
    least = float(constants.SURELY_MARKED * total.passages.least().marked / count)
    proportion = max(result.proportion, least, float(1 / count))
    result = replace(
        result, proportion=proportion, interval=(max(result.interval[0], least), max(result.interval[1], proportion))
    )
    return (
        result
        if result.passage_share is None
        else replace(result, passage_share=max(result.passage_share, 1 / total.size))
    )


def _lower_bound(total: Total) -> Estimate:
    """INI's, which assumes nothing of the text."""
    edges = total.model.likelihood.edges
    last = int(np.abs(edges[1:-1] - constants.LOW_PIVOTS).argmin()) + 1
    below, above = (part.sum() / total.duplication.factor for part in np.split(total.counts, [last]))
    return Ini(float(edges[last])).from_counts(below, above)
