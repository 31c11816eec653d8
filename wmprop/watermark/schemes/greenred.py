"""Green-red: tokens with u above 1 - gamma are green, and gain delta in their logits.

Sampling sees only the colour, so u itself is the colour's randomised probability transform.
"""

from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from wmprop.checks import number
from wmprop.watermark import keyed
from wmprop.watermark.schemes.gumbel import Gumbel


@dataclass(frozen=True)
class GreenRed(Gumbel):
    gamma: float = 0.5
    delta: float = 2.0

    def __post_init__(self) -> None:
        number("gamma", self.gamma, 0, 1, exclusive=True)
        number("delta", self.delta, 0, exclusive=True)

    @property
    def levels(self) -> tuple[float, ...]:
        return (0.0, 1 - self.gamma, 1.0)

    def sample(self, ops: ModuleType, logits: Any, key: int, contexts: np.ndarray, noise: np.ndarray) -> Any:
        boosted = ops.boost(logits, keyed.states(key, contexts), int((1 - self.gamma) * 2**32), float(self.delta))
        return ops.gumbel_argmax(boosted, noise)
