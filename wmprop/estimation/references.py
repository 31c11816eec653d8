"""References: pivots known to be watermarked, and the files that hold them."""

import math
import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from wmprop import archive
from wmprop.checks import InputError
from wmprop.estimation.constants import NO_SIGNAL
from wmprop.estimation.likelihoods import Likelihood
from wmprop.estimation.predictability import Predictability, learn
from wmprop.estimation.stats.detection import log_p_value
from wmprop.estimation.stats.variation import Variation
from wmprop.watermark.pivots import Pivots

FORMAT, VERSION = "wmprop reference", 1
POOR_FIT_MESSAGE = "the reference cannot explain these pivots: it may come from another model or temperature"


@dataclass(frozen=True, eq=False)
class Reference:
    parts: tuple[Pivots, ...]
    """Several where the text's temperature or model is in doubt."""

    @classmethod
    def of(cls, reference: Any) -> "Reference":
        """From pivots, plain arrays, a file, or a list of pivots, matrices or files."""
        if isinstance(reference, Reference):
            return reference
        several = isinstance(reference, list | tuple) and reference and all(map(_is_whole_reference, reference))
        parts = tuple(
            load_reference(one) if isinstance(one, str | os.PathLike) else Pivots.of(one, "reference")
            for one in (reference if several else [reference])
        )
        for part in parts:
            if log_p_value(part) > math.log(NO_SIGNAL):
                raise InputError(
                    f"the reference shows no watermark in its {part.scored_tokens:,} scored tokens: it must be enough "
                    "watermarked text, scored with the key, method and tokenizer that made it"
                )
        return cls(parts)

    @cached_property
    def pooled(self) -> Pivots:
        return Pivots.join(self.parts)

    def histograms(self, likelihood: Likelihood) -> Variation:
        edges = likelihood.edges
        return self.pooled.memo(("variation", edges.tobytes()), lambda: Variation.of(self.parts, edges))

    def candidates(self, likelihood: Likelihood) -> Predictability:
        """How predictable each part's text is."""

        def fit() -> Predictability:
            return Predictability.join([learn(part, likelihood) for part in self.parts], [1.0] * len(self.parts))

        return self.pooled.memo(("candidates", likelihood), fit)

    def check_matches(self, settings: dict[str, Any] | None) -> None:
        for part in self.parts:
            if settings and part.settings:
                for name in settings | part.settings:
                    if (theirs := part.settings.get(name)) != settings.get(name):
                        raise InputError(f"the reference has {name}={theirs}, but the text has {settings.get(name)}")


def _is_whole_reference(item: Any) -> bool:
    """As against one document of a reference."""
    return isinstance(item, Pivots | str | os.PathLike) or getattr(item, "ndim", 0) == 2


def save_reference(path: str | os.PathLike[str], pivots: Any, **origin: Any) -> None:
    """The file holds neither the key nor the text. `origin` is kept as a note: the model or temperature, say."""
    arrays, notes = replace(Reference.of(pivots).pooled, replayed=None).to_arrays()
    # Fingerprints can be traced to phrases, and phrases with their pivots would let a weak key be guessed.
    arrays.pop("phrases", None)
    archive.write(Path(path), arrays, notes | {"format": FORMAT, "version": VERSION, "origin": origin})


def load_reference(path: str | os.PathLike[str]) -> Pivots:
    try:
        arrays, notes = archive.read(Path(path))
    except archive.DamagedError as error:
        raise InputError(f"cannot read the reference {path}: {error}") from None
    if notes.get("format") != FORMAT or notes["version"] > VERSION:
        raise InputError(f"{path} is not a reference file that this version of wmprop can read")
    return Pivots.from_arrays(arrays, notes)
