"""How estimators, scales and targets look in every figure."""

import math
import zlib
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator, NullLocator, StrMethodFormatter

from sweeps.record.figures.points import Numbers
from sweeps.record.wording import display_name
from sweeps.stages.evaluate import TUNED

# Okabe and Ito's colours and Paul Tol's, with markers that still differ in grey.
STYLES = {
    "wpl": ("#777777", "X"),
    "winmax": ("#882255", "<"),
    "wiser": ("#44AA99", ">"),
    "mle": ("#CC79A7", "P"),
    "ini": ("#E69F00", "v"),
    "ind": ("#009E73", "s"),
    "opt": ("#D55E00", "o"),
    "adaptive": ("#0072B2", "D"),
    "replay": ("#CC79A7", "^"),
}
# A user's estimator takes one by its name, so that it looks the same in every sweep.
OWN_STYLES = list(product(("black", "#56B4E9", "#332288", "#999933"), "*hdp"))
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#882255", "#777777", "#999933", "black")
MARKERS = "oDsv^<>PXh"
SOLID, DOTTED = "-", (0, (1.2, 1.8))
DASHES: tuple[Any, ...] = (
    SOLID,
    (0, (5, 2)),
    (0, (6, 2, 1.2, 2)),
    (0, (2.5, 1.5)),
    (0, (9, 3)),
    (0, (5, 1.5, 1.2, 1.5, 1.2, 1.5)),
)
GUIDE: dict[str, Any] = {"color": "black", "linewidth": 0.8, "zorder": 1.5}
GUIDE_ON_TOP: dict[str, Any] = GUIDE | {"zorder": 2.5}
STRIPE = 4.0  # points
LEAST_ERROR = 1e-4


@dataclass(frozen=True)
class Look:
    label: str
    colour: str
    marker: str
    dashes: Any = SOLID


def look_of(estimator: str, line: str = "", number: int = 0, by_line: bool = False) -> Look:
    """`line` names the overlaid setting, the figure's `number`th. It has dashes of its own, or `by_line` a colour."""
    label = ", ".join(filter(None, [display_name(estimator), line]))
    if by_line or not estimator:
        return Look(label, COLOURS[number % len(COLOURS)], MARKERS[(number + number // len(COLOURS)) % len(MARKERS)])
    name = estimator.removesuffix(TUNED)
    colour, marker = STYLES.get(name) or OWN_STYLES[zlib.crc32(name.encode()) % len(OWN_STYLES)]
    return Look(label, colour, marker, DOTTED if estimator.endswith(TUNED) else DASHES[number % len(DASHES)])


def draw_line(axes: Axes, x: Any, y: Any, look: Look, place: int, count: int, **options: Any) -> None:
    """The `place`th of a panel's `count` lines. Each is drawn again in stripes that take turns, above all the plain
    lines, so that lines which coincide show all their colours."""
    style: dict[str, Any] = {"color": look.colour, "linewidth": 1.2, "dash_capstyle": "butt"} | options
    axes.plot(x, y, linestyle=look.dashes, zorder=2 if look.dashes == SOLID else 2.2, **style)
    if look.dashes == SOLID and place < count - 1:
        axes.plot(x, y, linestyle=((count - place) * STRIPE, (STRIPE, (count - 1) * STRIPE)), zorder=2.1, **style)


def draw_markers(axes: Axes, x: Any, y: Any, look: Look, bounds: Any, size: float = 4.0, **options: Any) -> None:
    """Those of lower bounds are hollow."""
    style: dict[str, Any] = {"marker": look.marker, "markersize": size, "color": look.colour, "markeredgewidth": 0.8}
    for chosen, face in ((~np.asarray(bounds), look.colour), (np.asarray(bounds), "white")):
        if chosen.any():
            own = np.asarray(x)[chosen], np.asarray(y)[chosen]
            axes.plot(*own, linestyle="", markerfacecolor=face, zorder=3, **style, **options)


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    kind: str = "linear"
    ticks: tuple[float, ...] = ()

    @classmethod
    def fitting(cls, numbers: Numbers) -> "Scale":
        """It holds the means, their spread, the guides and the target."""
        measure, means = numbers.measure, numbers.means
        marks = [] if measure.target is None else [measure.target]
        centres = np.concatenate([means["mean"], *numbers.guides.values(), marks])
        ends = np.concatenate([centres, means.low.dropna(), means.high.dropna()])
        positive = centres[centres > 0]
        if measure.may_be_logarithmic and len(positive) and positive.max() > 10 * np.quantile(positive, 0.25):
            least = max(positive.min(), LEAST_ERROR)
            return cls.logarithmic(0 if centres.min() < least else least / 1.6, ends.max() * 1.3, least)
        low, high = (0 if measure.is_error else ends.min()), ends.max()
        if centres.min() >= 0:  # a wide interval must not take the axis where no value can be
            low, high = max(low, 0), high if centres.max() > 1 else min(high, 1)
        if measure.is_error:  # nor squeeze all the means to the bottom
            high = min(high, 2 * centres.max())
        if high - low < 1e-9:
            low, high = (low - 0.1, high) if high == 1 else (low, high + 0.1)
        return cls(low - 0.06 * (high - low), high + 0.06 * (high - low))

    @classmethod
    def logarithmic(cls, low: float, high: float, least: float) -> "Scale":
        """If `low` is 0, it is linear up to the power of ten below `least`."""
        powers = range(math.floor(math.log10(low or least)), math.ceil(math.log10(high)) + 1)
        ticks = [step * 10.0**power for power in powers for step in ((1, 3) if high < 200 * (low or least) else (1,))]
        ticks = [tick for tick in ticks if low <= tick <= high]
        return cls(low, high, "log", tuple(ticks)) if low else cls(-ticks[0] / 4, high, "symlog", (0, *ticks))

    def apply(self, axes: Axes, along: str, most_ticks: int = 5) -> None:
        axis: Axis = getattr(axes, f"{along}axis")
        if self.kind != "linear":
            linear_part = {"linthresh": self.ticks[1], "linscale": 0.5} if self.kind == "symlog" else {}
            getattr(axes, f"set_{along}scale")(self.kind, **linear_part)
        getattr(axes, f"set_{along}lim")(self.low, self.high)
        if self.ticks:
            axis.set_ticks(self.ticks[:: -(-len(self.ticks) // (most_ticks + 2))])
        else:
            axis.set_major_locator(MaxNLocator(most_ticks, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axis.set_minor_locator(NullLocator())
