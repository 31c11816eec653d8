"""One document under `adaptive`: whether it shows a watermark, where, and how much."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from wmprop.estimation import constants
from wmprop.estimation.blocks import Block, Screening
from wmprop.estimation.estimators.ini import Ini
from wmprop.estimation.hints import Hints
from wmprop.estimation.model import Model
from wmprop.estimation.posteriors import Posterior
from wmprop.estimation.references import Reference
from wmprop.estimation.repetition import Repetition
from wmprop.estimation.results import Estimate
from wmprop.estimation.stats.detection import Outcomes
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

    def estimate(self, model: Model) -> Estimate:
        """Without its p-value."""
        total, posterior = self.total, self.posterior
        if posterior is None:
            return total.estimate(model)
        scored = total.counts.sum()
        proportion, interval = posterior.summary(posterior.amounts.marked / scored, scored)
        tail = constants.PASSAGE_TAIL if model.table else constants.BLIND_PASSAGE_TAIL
        share, (low, high) = posterior.summary(posterior.amounts.size / total.size, len(self.marked), tail, caution=1)
        high = min(high + total.unjudged / total.size, 1.0)
        result = Estimate(proportion, interval, passage_share=share, passage_interval=(low, high))
        if (reference := model.reference) is None:
            return result
        likelihood = model.likelihood
        chance_of_match = posterior.weights @ model.of_reference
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
    origin: constants.Origin = constants.BARE

    @cached_property
    def _repetition(self) -> Repetition:
        return Repetition.find(self.pivots)

    @cached_property
    def _sizes(self) -> tuple[np.ndarray, float]:
        sizes = np.ones(len(self.pivots.flat), np.float32) if self.sizes is None else self.sizes
        return self._repetition.move_to_origins(sizes)

    @cached_property
    def _cores(self) -> list[slice]:
        """A text with no token is one empty block."""
        return [slice(*edges) for edges in pairwise(self.pivots.blocks.tolist())] or [slice(0, 0)]

    def _with_margins(self, core: slice) -> slice:
        return slice(max(core.start - constants.MARGIN, 0), min(core.stop + constants.MARGIN, len(self.pivots.flat)))

    def _make_block(self, core: slice) -> Block:
        window = self._with_margins(core)
        pivots = self.pivots if self.is_one_block else self.pivots.cut(np.array([window.start, window.stop]))
        hints = self.hints_for(window) if self.hints_for else Hints.none(len(pivots.flat))
        own = slice(core.start - window.start, core.stop - window.start)
        return Block(Model.of(pivots, self.reference, hints.table, self.origin), pivots, hints, own)

    @cached_property
    def _first_block(self) -> Block:
        return self._make_block(self._cores[0])

    def _block(self, core: slice) -> Block:
        """Only the first is kept, so that memory does not grow with a block's arrays."""
        return self._make_block(core) if core.start else self._first_block

    @property
    def model(self) -> Model:
        return self._first_block.model

    @cached_property
    def _screenings(self) -> list[Screening]:
        given = self.independent
        return [
            self._block(core).screen(None if given is None else given[self._with_margins(core)]) for core in self._cores
        ]

    @property
    def outcomes(self) -> Outcomes:
        """Of its scored positions."""
        return Outcomes.join([screening.outcomes for screening in self._screenings])

    @cached_property
    def significance(self) -> Significance:
        significance = Significance()
        for screening in self._screenings:
            significance.add(Significance(screening.tally(), screening.log_evidence, 1))
        return significance

    @cached_property
    def log_p_value(self) -> float:
        return self.significance.log_p_value()

    @property
    def is_one_block(self) -> bool:
        return len(self._cores) == 1

    @cached_property
    def findings(self) -> Findings:
        """A block gets a closer look if it shows a watermark, or if a reference lets it say how much it does not."""
        model, single, posterior = self.model, self.is_one_block, None
        total = Total(model.likelihood.edges)
        (sizes, total.unjudged), examined = self._sizes, []
        total.size = float(sizes.sum(dtype=float)) + total.unjudged
        marked, in_passage = np.zeros((2, len(sizes)), np.float16)
        # A watermark that shows in the sum of a long document may be too weak to show in any one block.
        overall = self.log_p_value if single else self.significance.tally.log_p_value()
        closely = self.reference is not None or overall < CLOSER_LOOK
        for core, screening in zip(self._cores, self._screenings, strict=True):
            block = self._block(core)
            if closely or (not single and screening.log_p_value() < CLOSER_LOOK):
                by_strength, posterior = block.examine(sizes[core])
                marked[core], in_passage[core] = posterior.marked, posterior.in_passage
                examined.append((core, by_strength, posterior.chance, block.hints.in_code[block.core]))
            else:
                by_strength = block.glance(screening, sizes[core])
            total.passages.add_block(model, by_strength)
            total.add_pivots(model, block.pivots if single else self.pivots.cut(np.array([core.start, core.stop])))
        for core, by_strength, chance, in_code in examined:
            if not single:  # among many blocks, one or another looks watermarked by luck
                chance = total.passages.chance_of_watermark(model, by_strength)
                chance *= chance >= constants.SURE_OF_BLOCK
            silent = chance * in_code * (1 - in_passage[core].astype(float))
            total.silent += silent @ self.pivots.flat_scored[core], silent @ sizes[core]
            marked[core] *= chance
            in_passage[core] *= chance
        self._repetition.copy_from_origins(in_passage)
        return Findings(total, marked, in_passage, posterior if single else None)


def concluded(model: Model, evidence: Findings | Total, log_p_value: float) -> Estimate:
    """The estimate, less what cannot be known without a reference."""
    total, p_value = evidence.total if isinstance(evidence, Findings) else evidence, math.exp(log_p_value)
    known = model.reference is not None and total.counts.any()
    if not known and p_value > constants.FOUND_BELOW:
        # However little shows, a weak enough watermark could lie on all of the text.
        passages = (0.0, (0.0, 1.0)) if total.size else (None, None)
        return Estimate(0.0, (0.0, 1.0), p_value=p_value, passage_share=passages[0], passage_interval=passages[1])
    result = replace(evidence.estimate(model), p_value=p_value)
    result = _with_weaker_survivors(result, model.origin.weakening) if known else _without_reference(result, total)
    result = _with_silent_code(result, total)
    return _above_zero(result, model, total) if p_value <= constants.FOUND_BELOW else result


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


def _with_weaker_survivors(result: Estimate, weakening: float) -> Estimate:
    """The more marks the passages may have lost, the more it may take of the others to give the same evidence."""
    if not weakening:
        return result
    assert result.interval and result.passage_interval
    (low, high), most_inside = result.interval, result.passage_interval[1]
    lost = max(1 - high / most_inside, 0.0)
    return replace(result, interval=(low, high / (1 - weakening * lost)))


def _with_silent_code(result: Estimate, total: Total) -> Estimate:
    if not total.silent.any():
        return result
    assert result.interval and result.passage_interval
    lows, highs = zip(result.interval, result.passage_interval, strict=True)
    tokens, passages = np.minimum(highs + total.silent / (total.counts.sum(), total.size), 1).tolist()
    return replace(result, interval=(lows[0], tokens), passage_interval=(lows[1], passages))


def _above_zero(result: Estimate, model: Model, total: Total) -> Estimate:
    """A short passage is lost in the histogram of a long text, but its own block shows it."""
    assert result.interval
    count = total.counts.sum()
    least = float(constants.SURELY_MARKED * total.passages.least(model).marked / count)
    if result.status == "lower_bound":  # it must hold however strong the marks are, so count as INI does
        low_pivots = model.general.prior @ model.general.overall @ model.likelihood.bin_chances[0]
        least *= float(1 - low_pivots / model.likelihood.null[0])
    proportion = max(result.proportion, least, float(1 / count))
    interval = max(result.interval[0], least), max(result.interval[1], proportion)
    share = None if result.passage_share is None else max(result.passage_share, 1 / total.size)
    return replace(result, proportion=proportion, interval=interval, passage_share=share)


def _lower_bound(total: Total) -> Estimate:
    """INI's, which assumes nothing of the text."""
    last = int(np.abs(total.edges[1:-1] - constants.LOW_PIVOTS).argmin()) + 1
    below, above = (part.sum() / total.duplication.factor for part in np.split(total.counts, [last]))
    return Ini(float(total.edges[last])).from_counts(below, above)
