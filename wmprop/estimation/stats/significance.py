"""The test for "no watermark at all", and what shared phrases do to the amount of evidence."""

import numpy as np
from scipy import special

from wmprop.watermark import repeats
from wmprop.watermark.pivots import Pivots


def _earlier(pivots: Pivots) -> np.ndarray:
    """For each scored position, how often its phrase was scored before in any document; -1 elsewhere."""
    assert pivots.phrases is not None
    phrases = pivots.phrases
    whole = np.array([0, len(phrases)])
    return pivots.memo("earlier", lambda: repeats.earlier_occurrences(phrases * pivots.flat_scored, whole))


def distinct(pivots: Pivots) -> np.ndarray:
    """The scored positions whose pivots are independent of each other."""
    return pivots.flat_scored if pivots.phrases is None else _earlier(pivots) == 0


def duplication(pivots: Pivots) -> float:
    """The factor by which equal phrases with equal pivots raise the variance of a mean."""

    def compute() -> float:
        assert pivots.phrases is not None
        if _earlier(pivots).max(initial=0) == 0:
            return 1.0
        pairs = (pivots.phrases ^ pivots.flat.view(np.uint64))[pivots.flat_scored]
        return 1 + 2 * float(repeats.earlier_occurrences(pairs, np.array([0, len(pairs)])).clip(0).mean())

    return 1.0 if pivots.phrases is None else pivots.memo("duplication", compute)


def surprise(values: np.ndarray) -> np.ndarray:
    """-log(1 - Y): standard exponential without a watermark."""
    return -np.log(np.maximum((1 - values).astype(np.float32), np.float32(2**-25)))


def gamma_test(total_surprise: float, count: int) -> float:
    return float(special.gammaincc(count, total_surprise)) if count else 1.0


def p_value(pivots: Pivots) -> float:
    def compute() -> float:
        values = pivots.flat[distinct(pivots)]
        return gamma_test(float(surprise(values).sum(dtype=np.float64)), len(values))

    return pivots.memo("p_value", compute)
