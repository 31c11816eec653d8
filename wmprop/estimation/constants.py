"""Every tuned constant of the estimators, with its meaning.

What is learned from data stands in fitted.npz, which `scripts/fit.py` makes again. The values here were chosen on our
own generations, the paper's simulation and the first 150 OPT-1.3B documents. Those marked † were also settled with the
figures of docs/estimators.md in view.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import special

FITTED = Path(__file__).with_name("fitted.npz")


@cache
def fitted() -> dict[str, np.ndarray]:
    """The candidates of `Predictability`, the tables of `hints`, and the `rivals` of a `Tournament`."""
    with np.load(FITTED, allow_pickle=False) as stored:
        return dict(stored)


# --- Grids ---

# The grades of a token's surprisal, -log p, in nats. They are closest where a certain token turns into evidence.
SURPRISALS = np.array([0.002, 0.04, 0.12, 0.25, 0.45, 0.75, 1.15, 1.7, 2.4, 3.3, 4.4, 5.7, 7.2, 9, 11, 14])
GRADES = len(SURPRISALS)
# The bins of pivots, finer towards 1, where the density of watermarked pivots climbs fast.
EDGES = np.array([0, 0.02, 0.05, *np.arange(1, 9) / 10, 0.86, 0.9, 0.94, 0.97, 0.985, 0.993, 0.997, 0.999, 0.9998, 1])
# The bins of a proxy model's surprisals.
PROXY_EDGES = (0.01, 0.05, 0.15, 0.4, 0.8, 1.4, 2.2, 3.3, 5, 7.5)

# --- The schemes' likelihoods ---

# The share of marked tokens whose pivot is noise all the same, such as where the text tokenizes differently.
STRAY = 0.002
# The test takes a tournament's first layers bit by bit and the rest by count, and bins their log-likelihood ratio.
EARLY_LAYERS, OUTCOME_EDGES = 13, np.arange(-2.5, 4, 0.25)
# A scheme with no formula draws this many tokens, from Zipf's law over this vocabulary with exponents in this range.
MADE_UP_TOKENS, MADE_UP_VOCABULARY, MADE_UP_SLOPES = 2**17, 512, (0.7, 12)
# In that table, the weight, in tokens, with which each grade leans on the one before it.
LEANING = 100

# --- Where passages lie ---


class Layout(NamedTuple):
    prior: float
    retention: float = 1.0
    """The share of a passage's tokens that are marked."""
    renewal: float = 1.0
    """The chance per token that this is drawn anew."""
    passage: float = np.inf
    gap: float = 0.0
    """With `passage`: the mean lengths in tokens. By default the whole text is one passage."""
    screened: bool = False
    """Whether it is tried on every text, or only where a watermark shows."""


def _layouts(
    whole: float, mixed: float, edited: float, passages: float, intact: float, steps: int
) -> tuple[Layout, ...]:
    """From the chances of a text that is all marked, finely mixed, all edited or in passages, and of intact ones.

    Fine mixtures take `steps` retentions.
    """
    runs = 0.3  # an edit unmarks a run of four or five tokens, which this renewal gives at any rate of edits
    # The chances of mean lengths of passages and gaps, and of the retentions and renewals within them.
    lengths = ((0.5, 250, 250), (0.3, 80, 80), (0.05, 20, 20), (0.1, 40, 600), (0.05, 600, 40))
    losses = ((intact, 1, 1), *(((1 - intact) / 3, *loss) for loss in ((0.85, runs), (0.7, runs), (0.45, 0.4))))
    return (
        Layout(whole, screened=True),
        *(Layout(mixed / steps, retention) for retention in np.sin(np.linspace(0.15, 1.5, steps)) ** 2),
        *(Layout(edited / 9, tenths / 10 + 0.05, runs, screened=tenths == 6) for tenths in range(1, 10)),
        *(
            Layout(passages * chance * part, retention, renewal, passage, gap, (passage, retention) in SCREENED)
            for chance, passage, gap in lengths
            for part, retention, renewal in losses
        ),
    )


def reworded(weight: float) -> tuple[Layout, ...]:
    """Further layouts: one passage, in which whole sentences have lost their marks to a paraphrase."""
    return Layout(0.01 * weight, 0.55, 0.07), Layout(0.003 * weight, 0.25, 0.05)


# That weight is 1 where a weak watermark on all of the text explains much the same. A real document with a reference
# needs the first of these. A total needs the second, because a corpus may be reworded throughout. †
REWORDED_WITH_REFERENCE, REWORDED_IN_TOTALS = 3, 30
# The lengths and retentions of the passages that are sought in every text.
SCREENED = ((250, 1), (40, 1), (250, 0.7))
# The prior chance that a document has no watermark.
UNWATERMARKED = 0.2
# Among base models' text, each candidate's prior is weighed by its strength to this power.
BASE_POWER = 5


@dataclass(frozen=True, eq=False)
class Origin:
    """What is expected of text of one origin."""

    layouts: tuple[Layout, ...]
    intact: float
    """The chance that a whole corpus's passages have kept all their marks."""
    base: float
    """The chance that a base model wrote it."""
    weakening: float
    """Rewording spares the predictable phrases, so the last marks to survive may be weaker than the rest by this."""


# Real documents come in passages, by chat models. Bare pivots mostly come from experiments: base models' mixtures. †
TEXT = Origin(
    _layouts(whole=0.2, mixed=0.04, edited=0.08, passages=0.68, intact=0.65, steps=9),
    intact=0.4,
    base=0,
    weakening=0.25,
)
BARE = Origin(
    _layouts(whole=0.05, mixed=0.34, edited=0.24, passages=0.37, intact=0.92, steps=19),
    intact=0.15,
    base=0.7,
    weakening=0,
)
# The share of passages' edges that fall between sentences, and the length in tokens up to which that holds.
AT_BREAKS, LONG_SENTENCE = 0.65, 40
# How much likelier an edge is at the end of a line than at that of any other sentence. †
LINE_END_ODDS = 3.0
# Fewer tokens than this cannot be judged: no span or gap is shorter.
SHORTEST_SPAN = 8
# Fewer repeated tokens in a row are a set phrase, which anybody may use, and not a copy.
SHORTEST_REPEAT = 16
# A span is a run of tokens that probably lie in a passage, of which one does so with at least this chance.
SURE_SOMEWHERE = 0.8
# In a long document, a block has spans only if it holds some watermark with at least this chance.
SURE_OF_BLOCK = 0.99
# The tokens of its neighbours that a block of a long document sees, so that no passage is lost in a cut.
MARGIN = 128

# --- References ---

# The prior chances that a reference is like the text, is like it but for its strength, and is of no use.
MATCHING, SIMILAR, UNRELATED = 0.89, 0.1, 0.01
# How far the log of a similar text's strength strays from the reference's.
SIMILAR_SPREAD = 0.5
# A reference is refused if its own p-value is above this.
NO_SIGNAL = 1e-4
# Noise in its histogram pulls OPT down by about bins / reference size, so each bin gets at least this many pivots.
PIVOTS_PER_BIN = 140
# A reference is doubted, and the status says so, once the chance that it matches has fallen below this.
DOUBTED_BELOW = 0.02
# The p-value of a reference's fit below which it is doubted in any case.
POOR_FIT = 1e-4
# Fitting a candidate to a reference: the rounds, the most tokens, and the weight in tokens of where it starts.
FITTING_ROUNDS, FITTING_TOKENS, PSEUDO_TOKENS = 30, 50_000, 20
# However little a fitted regime ends, it does so with this chance per token.
RAREST_END = 0.003

# --- Detection ---

# The p-value below which a watermark is found, and that below which a block gets a closer look.
FOUND_BELOW, CLOSER_LOOK_BELOW = 0.001, 0.01
# Of the false alarms, the share that the search for passages may spend. The test of the whole text gets the rest.
SEARCH_SHARE = 0.05
# The test of the whole text is tuned to these chances of the grades, and gives their log-likelihood ratio this weight
# beside the standard score. Together they are strong both against many weak marks and against a few strong ones.
TESTED_GRADES, RATIO_WEIGHT = special.softmax(-0.22 * SURPRISALS + (SURPRISALS < 0.01)), 2.0
# With fewer scored tokens, a text is too short to tell.
LEAST_SCORED = 16
# With a proxy, a text is too predictable to tell if a chat model of this strength, the mean of 1 - p, would be expected
# to leave fewer nats of evidence in it than this, and less than this share of what it usually leaves in so many tokens.
CHAT_STRENGTH, LEAST_EVIDENCE, LEAST_OF_USUAL = 0.25, 20.0, 0.9

# --- Intervals of one block ---

# Paths drawn from the posterior, and how many of them share one hypothesis.
PATHS, PATHS_PER_HYPOTHESIS = 192, 3
# Real text is less regular than any chain, so both intervals are widened by this many tokens.
SLACK_TOKENS = 2
# The paths that an interval leaves out on each side, and the factor that then stretches it. The proportion hangs on the
# text's predictability. Passages do not, and their intervals are not stretched. †
TAIL, CAUTION = 0.025, 1.2
# The same for passages, where the ends of sentences are known and where not: there a pasted one passes for lost marks.
PASSAGE_TAIL, BLIND_PASSAGE_TAIL = 0.03, 0.01
# A token lies in code if more than this share of those within so many tokens of it are signs, digits or blanks. A model
# can write whole blocks of code without one choice, so beside a watermark the upper bounds count them in. †
CODE_SIGNS, CODE_REACH = 0.36, 24
# Without a reference the proportion's interval also reaches down to INI's lower bound, from the pivots below the first
# of these, but no further than the second times the estimate. That part of a sure block's own bound holds in a total.
LOW_PIVOTS, SURELY_MARKED = 0.2, 0.7

# --- Totals ---

# Documents fall into classes by the mean of 1 - p over their tokens, with lost marks as 0.
STRENGTH_EDGES = (0.05, 0.09, 0.15, 0.23, 0.34, 0.48, 0.64)
# Around a corpus's own class, its documents spread over this many classes, but for this share that can have any.
CLASS_SPREAD, OUTLYING = 0.8, 0.03
# The prior odds that a corpus has no class of its own.
ANY_STRENGTH = 0.25
# The shares of a corpus's documents that may be watermarked at all, and of these, wholly.
PREVALENCES = (1e-5, 1e-4, 1e-3, 0.003, 0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.97, 1)
WHOLLY = (0, 0.15, 0.35, 0.6, 0.85, 1)
# The part of each block's deviation that may be an error common to all blocks.
SHARED_ERROR = 0.3
# A total's interval of passages is widened by this much, for what all its documents' edges have in common. A small
# share has few edges, so its lower bound gives up no more than that part of itself.
TOTAL_SLACK, MOST_SLACK = 0.004, 0.1
# The prior chance that a corpus has no watermark, where its passages are not sought.
EMPTY = 0.05
# How far the log-chances of the grades stray from the nearest candidate's: in a corpus, and in one of its documents.
CORPUS_DRIFT, DOCUMENT_DRIFT = 0.38, 0.38
# Grades this far apart stray together.
DRIFT_REACH = 4.0
# How far the log-chances of the bins stray from a scheme's likelihood, where that is exact and where it is not.
EXACT_FORM_ERROR, FORM_ERROR = 0.01, 0.04
# A few very predictable documents decide a corpus's error, and a reference of n may lack any kind rarer than 1 in n. So
# its strength is uncertain by this many documents' worth, but by no more than in a reference of that many. †
UNSEEN_DOCUMENTS, FEWEST_DOCUMENTS = 1.4, 40

# --- Replay, tuned on distilgpt2 ---

# The temperatures that are tried. Those between the ones at which the model is replayed are interpolated.
FITTED_TEMPERATURES = np.r_[np.arange(0.4, 1.21, 0.05), 1.3, 1.4, 1.5]
# The sizes that the error in a token's log-odds may have; and the share of tokens with a larger one, of this size.
BLURS, OUTLIERS, OUTLIER_BLUR = np.array([0.02, 0.1, 0.25, 0.5, 0.8, 1.3, 2.0]), 0.02, 2.0
# A missing prompt adds the first of these, over the position plus the second, to the power of the third.
PROMPT_BLUR = (12, 4, 0.75)
# It declines if the blur is at least this with more than that chance.
TOO_BLURRED, DECLINING = 0.5, 0.8
# Next to an edit or a pasted span the model's context is wrong, and up to this share per unit of blur is missed.
MISSED_PER_BLUR = 0.3
# Its interval is widened by this much.
REPLAY_SLACK = 0.005
