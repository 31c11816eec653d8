"""Documents that bring each token's score from their owner's detector, so that no key or tokenizer is needed."""

import hashlib
import json
from dataclasses import replace
from typing import Any

import numpy as np

from wmprop import plugins
from wmprop.checks import InputError, choice
from wmprop.documents.assessment import Assessor
from wmprop.documents.records import MAX_CHARACTERS
from wmprop.documents.results import TextEstimate
from wmprop.documents.scored import ScoredText
from wmprop.estimation.references import Reference
from wmprop.watermark import repeats
from wmprop.watermark.pivots import Pivots
from wmprop.watermark.schemes.base import Scheme, pack_layers, spread

# The methods whose detectors give each type of score, the default first.
METHODS = {
    "uniform": ("gumbel", "inverse", "dual_key_gumbel"),
    "exponential": ("gumbel", "inverse", "dual_key_gumbel"),
    "binary": ("greenred", "synthid"),
}
MOST_DECIMALS = 5  # scores with no more than these were rounded
TELLING_DIGITS = 7  # so many do not come twice by chance
IMPLAUSIBLE = 1e-9


class ScoreEstimator:
    """Like `TextEstimator`, from scores. Without a watermark they are, by `score_type`:

    "uniform" on (0, 1); "exponential" with mean 1; or "binary": 1 with chance `gamma` for green-red, and for
    `method="synthid"` a row of `depth` fair bits.
    """

    def __init__(
        self, score_type: str = "uniform", method: str | None = None, *, reference: Any = None, **options: Any
    ) -> None:
        self.score_type, methods = score_type, METHODS[choice("score type", score_type, METHODS)]
        self.method = choice(f"method for {score_type} scores:", method or methods[0], methods)
        if self.method == "greenred" and "gamma" not in options:
            raise InputError("binary scores need gamma, the share of ones without a watermark: --option gamma=0.25")
        self.scheme: Scheme = plugins.build("method", self.method, options)
        self.assessor = Assessor(None if reference is None else Reference.of(reference))

    @property
    def documents(self) -> int:
        return self.assessor.total.documents

    def whole(self) -> TextEstimate:
        return self.assessor.total.whole()

    def estimate(self, scores: Any, offsets: Any = None, text: str | None = None) -> TextEstimate:
        """None or NaN marks a token that was not scored. Without `offsets`, spans and shares are in tokens."""
        values = _numbers(scores, "scores")
        bounds = _bounds(offsets, len(values), text)
        text = None if offsets is None else text or None
        known = ~np.isnan(values).reshape(len(values), -1).any(axis=1)
        # The same record always gives the same result, and a copy of it is no new evidence.
        rng = np.random.default_rng(int.from_bytes(hashlib.sha256(values.tobytes()).digest()))
        values[~known] = 0
        layers, jitter = None, rng.random(len(values))
        if self.score_type == "binary":
            flat, layers = self._from_bits(values, jitter)
            phrases = _token_pairs(text, bounds) if text else rng.integers(2**63, size=(len(values), 1))
        else:
            margins = _rounding(values)
            flat, phrases = self._from_numbers(values, known, margins, jitter), _scores_before(values, margins)
        flat[~known], ends, fresh = np.nan, np.array([0, len(flat)]), known
        if self.score_type != "binary" and not margins.any():  # an exact score comes twice only with its phrase
            fresh = repeats.first_occurrences(repeats.fingerprints(values.view(np.int64)[:, None]) * known, ends)
        prints = repeats.fingerprints(phrases) * known
        fresh = fresh & repeats.first_occurrences(prints, ends)
        pivots = Pivots(flat, fresh, ends, None, self.scheme.levels, prints, layers, self.scheme)
        result, _ = self.assessor.assess([(ScoredText(pivots, bounds, text), 1.0)])
        return replace(result, unit="tokens" if offsets is None else "characters")

    def _from_bits(self, bits: np.ndarray, jitter: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        levels, rows = np.array(self.scheme.levels), bits.reshape(len(bits), -1)
        if not np.isin(rows, (0, 1)).all():
            raise InputError("binary scores must be 0 or 1")
        if (depth := rows.shape[1]) != len(levels) - 2:
            raise InputError(f"with {depth} bits a token, give --method synthid --option depth={depth}")
        rows = rows.astype(np.uint8)
        return spread(rows.sum(axis=1, dtype=int), levels, jitter), pack_layers(
            rows
        ) if self.method == "synthid" else None

    def _from_numbers(
        self, values: np.ndarray, known: np.ndarray, margins: np.ndarray, jitter: np.ndarray
    ) -> np.ndarray:
        uniform, given = self.score_type == "uniform", values[known]
        if values.ndim > 1 or (len(given) > 8 and (given % 1 == 0).all()):
            raise InputError(
                f"{self.score_type} scores are not rows or whole numbers; for bits, give --score-type binary"
            )
        if given.min(initial=0) < 0 or given.max(initial=0) > (1 if uniform else np.finfo(float).max):
            limits = (
                "from 0 to 1; for -log(1 - u), give --score-type exponential" if uniform else "finite and at least 0"
            )
            raise InputError(f"{self.score_type} scores must be {limits}")
        # Rounding makes a 1 of 0.996, which would be overwhelming evidence. So a score is spread over its range.
        edges = np.array([values - margins, values + margins]).clip(0)
        low, high = edges.clip(max=1) if uniform else -np.expm1(-edges)
        _check_spread(low[known], high[known], self.score_type)
        return low + jitter * (high - low)


def _rounding(values: np.ndarray) -> np.ndarray:
    """How far each score may lie from its true value, if all were rounded to a few decimals or to 16 bits."""
    for decimals in range(MOST_DECIMALS + 1):
        if np.allclose(values, values.round(decimals), 1e-7, 0):
            return np.full(values.shape, 0.5 / 10**decimals)
    fractions, exponents = np.frexp(values)
    for bits in (8, 11):  # bfloat16 and float16
        if (fractions * 2**bits % 1 == 0).all():
            return np.ldexp(0.5, exponents - bits) * (values > 0)
    return np.zeros(values.shape)


def _scores_before(values: np.ndarray, margins: np.ndarray) -> np.ndarray:
    """A repeated passage repeats its scores. Those before a token tell that without regard to its own."""
    count = int(np.ceil(TELLING_DIGITS / -np.log10(2 * np.median(margins).clip(5e-5, 0.05))))
    return np.column_stack([np.roll(values.view(np.int64), back) for back in range(1, count + 1)])


def _check_spread(low: np.ndarray, high: np.ndarray, score_type: str) -> None:
    """A watermark only raises scores, so some must come near the top. Means of bits, say, never do."""
    if (count := len(np.unique(low))) and high.max() ** count < IMPLAUSIBLE:
        raise InputError(f"these scores are too low throughout to be {score_type}; see --score-type")


def _numbers(values: Any, what: str) -> np.ndarray:
    """From a list, or the JSON of one in a table's cell. A null row of bits becomes a row of NaN."""
    try:
        values = json.loads(values) if isinstance(values, str) else values
        if width := next((len(row) for row in values if isinstance(row, list)), 0):
            values = [[None] * width if row is None else row for row in values]
        array = np.array(values, float)
    except (ValueError, TypeError, RecursionError, OverflowError):
        array = np.empty(())
    if array.ndim not in (1, 2) or not array.size or len(array) > MAX_CHARACTERS:
        raise InputError(f"the {what} must be a list of numbers or of equal rows, for 1 to {MAX_CHARACTERS:,} tokens")
    return array


def _bounds(offsets: Any, count: int, text: str | None) -> np.ndarray:
    """(tokens, 2), from such pairs or from each token's start."""
    if offsets is None:
        return np.arange(count)[:, None] + [0, 1]
    bounds, end = _numbers(offsets, "offsets"), len(text) if text else MAX_CHARACTERS
    if bounds.ndim == 1:
        bounds = np.column_stack([bounds, [*bounds[1:], end if text else bounds[-1] + 1]])
    if bounds.shape != (count, 2):
        raise InputError(f"there are {count:,} scores, so the offsets must be as many starts or [start, end] pairs")
    in_order = (np.diff(bounds, axis=1) >= 0).all() and (np.diff(bounds[:, 0]) >= 0).all()
    if not (in_order and 0 <= bounds.min() < bounds.max() <= end and (bounds % 1 == 0).all()):
        raise InputError(f"the offsets must be whole numbers that rise from 0 to at most {end:,} characters")
    return bounds.astype(np.int64)


def _token_pairs(text: str, bounds: np.ndarray) -> np.ndarray:
    """Bits do not show a repeat, but the text does. Whatever the context's width, it ends with the token before."""
    tokens = [hashlib.blake2b(text[start:end].encode(), digest_size=8).digest() for start, end in bounds.tolist()]
    hashes = np.frombuffer(b"".join(tokens), np.int64)
    return np.column_stack([np.roll(hashes, 1), hashes])
