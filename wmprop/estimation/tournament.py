"""The likelihood of a tournament's bits, as in SynthID: a small chain over its layers, whose state is the token's p."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numba import njit
from scipy import special

from wmprop.estimation import constants
from wmprop.estimation.constants import GRADES, SURPRISALS
from wmprop.generation.kernels.floats import FAST


@dataclass(frozen=True, eq=False)
class Tournament:
    depth: int
    coin: float = 0.5
    """The chance that a layer's bit is 1 without a watermark."""
    rivals: np.ndarray = field(default_factory=lambda: constants.fitted()["rivals"])
    """The mean bit of a token's rivals is Beta(a, a), where a is the first of these plus the second times its
    surprisal: an unlikely token has more rivals."""

    @classmethod
    def with_levels(cls, levels: tuple[float, ...]) -> "Tournament":
        depth = len(levels) - 2
        return cls(depth, float(np.diff(levels) @ np.arange(depth + 1) / depth))

    @cached_property
    def _step(self) -> np.ndarray:
        """`_layer_step` as likelihood ratios, whose mean is 1 under this coin."""
        step = 2 * _layer_step(*self.rivals)
        return step / np.einsum("b,bgh->g", [1 - self.coin, self.coin], step)[:, None]

    def _products(self, layers: int) -> np.ndarray:
        """(2 ** layers, GRADES, GRADES): for each pattern of bits, the first lowest, its steps one after another."""
        products = np.eye(GRADES)[None]
        for _ in range(layers):
            products = np.concatenate([products @ self._step[0], products @ self._step[1]])
        return products

    def count_chances(self, layers: int) -> np.ndarray:
        """(layers + 1, GRADES): a watermarked token's chance of each number of ones."""
        (zero, one), chances = self._step * np.array([1 - self.coin, self.coin])[:, None, None], np.ones((1, GRADES))
        for _ in range(layers):
            chances = np.pad(chances @ zero.T, ((0, 1), (0, 0))) + np.pad(chances @ one.T, ((1, 0), (0, 0)))
        return chances

    @cached_property
    def _byte_steps(self) -> np.ndarray:
        """(bytes, 256, GRADES, GRADES), by grade after and before."""
        steps = np.zeros((-(-self.depth // 8), 256, GRADES, GRADES), np.float32)
        for byte, table in enumerate(steps):
            products = self._products(min(8, self.depth - 8 * byte))
            table[: len(products)] = products.transpose(0, 2, 1)
        return steps

    def ratios(self, layers: np.ndarray) -> np.ndarray:
        """(positions, GRADES), of `Pivots.layers`: the likelihood of a watermark, against none."""
        return _through_layers(np.ascontiguousarray(layers), self._byte_steps)

    @property
    def _early(self) -> int:
        return min(constants.EARLY_LAYERS, self.depth)

    @cached_property
    def outcome_table(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Sorts the bits into a few outcomes, from less to more telling, whose chances are known exactly.

        Gives the outcome by the early layers' pattern and the later ones' count; (outcomes,), their chances without a
        watermark; and (outcomes, GRADES), those with one.
        """
        early, late = self._early, self.depth - self._early
        ones = np.bitwise_count(np.arange(2**early))
        of_pattern = self.coin**ones * (1 - self.coin) ** (early - ones)
        null = np.outer(of_pattern, special.binom(late, counts := np.arange(late + 1)))
        null *= self.coin**counts * (1 - self.coin) ** (late - counts)
        chances = (self._products(early) @ self.count_chances(late).T) * of_pattern[:, None, None]
        typical = np.log(constants.TESTED_GRADES @ chances / null)
        outcomes = np.unique(np.searchsorted(constants.OUTCOME_EDGES, typical), return_inverse=True)[1].ravel()
        by_grade = [np.bincount(outcomes, chances[:, grade].ravel()) for grade in range(GRADES)]
        return outcomes.reshape(null.shape), np.bincount(outcomes, null.ravel()), np.column_stack(by_grade)

    def outcomes(self, layers: np.ndarray) -> np.ndarray:
        return _outcomes(np.ascontiguousarray(layers), self._early, self.outcome_table[0])


@njit(cache=True, nogil=True)
def _outcomes(layers: np.ndarray, early: int, table: np.ndarray) -> np.ndarray:
    outcomes = np.empty(len(layers), np.int64)
    for position in range(len(layers)):
        pattern = later = 0
        for layer in range(8 * layers.shape[1]):
            bit = (layers[position, layer >> 3] >> (layer & 7)) & 1
            pattern, later = (pattern | bit << layer, later) if layer < early else (pattern, later + bit)
        outcomes[position] = table[pattern, later]
    return outcomes


def _layer_step(spread: float, per_nat: float) -> np.ndarray:
    """(2, GRADES, GRADES): the chance that the final winner has this bit in a layer, and moves from grade to grade.

    A layer multiplies each token's p by 1 + g - G, where g is its bit and G the mean bit weighted by p (Dathathri et
    al., Nature 2024).
    """
    shape = spread + per_nat * SURPRISALS[:, None]
    rivals = special.betaincinv(shape, shape, (np.arange(32) + 0.5) / 32)
    chances, step = np.exp(-SURPRISALS)[:, None], np.zeros((2, GRADES, GRADES))
    for bit in (0, 1):
        factors = 1 + (1 - chances) * (bit - rivals)
        after = -np.log(chances * factors)
        for grade, unit in enumerate(np.eye(GRADES)):
            step[bit, :, grade] = (factors * np.interp(after, SURPRISALS, unit)).mean(axis=1) / 2
    return step


@njit(cache=True, nogil=True, fastmath=FAST)
def _through_layers(layers: np.ndarray, byte_steps: np.ndarray) -> np.ndarray:
    # The compiler takes a loop over `grades` into vector registers, but would write one over a constant out.
    grades, steps = byte_steps.shape[3], byte_steps.ravel()
    ratios, later = np.ones((len(layers), grades), np.float32), np.empty(GRADES, np.float32)
    for position in range(len(layers)):
        for byte in range(layers.shape[1] - 1, -1, -1):
            start = (byte * 256 + np.int64(layers[position, byte])) * GRADES * GRADES
            for grade in range(GRADES):
                later[grade] = ratios[position, grade]
            for grade in range(grades):
                total = np.float32(0)
                for after in range(GRADES):
                    total += steps[np.uint64(start + after * GRADES + grade)] * later[after]
                ratios[position, grade] = total
    return ratios
