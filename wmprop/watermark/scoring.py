"""A watermark (scheme, key and context width), and scoring from tokens alone."""

import dataclasses
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib import import_module
from numbers import Integral
from typing import Any

import numpy as np

from wmprop import plugins, ragged
from wmprop.checks import InputError, choice, integer
from wmprop.watermark import repeats
from wmprop.watermark.keyings.base import Keying
from wmprop.watermark.pivots import Pivots
from wmprop.watermark.schemes.base import Scheme, Scorer

MAX_CONTEXT_WIDTH = 1024
CHUNK = 2**15
# Other engines' keyings. Those that are a `Scheme` can be generated with too.
FOREIGN_SCORERS = {
    "paper": {"gumbel": "paper.PaperGumbel"},
    "sglang": {"gumbel": "sglang_gumbel.SglangGumbel", "synthid": "sglang_synthid.SglangSynthId"},
    "transformers": {"synthid": "transformers_synthid.SynthId", "greenred": "transformers_greenred.GreenRed"},
}


@dataclass(frozen=True)
class Watermark:
    method: str
    keying: str
    context_width: int
    scheme: Scorer
    key: Any = field(repr=False)
    others: tuple["Watermark", ...] = ()
    """The other keyings that an engine's JSON fits. A `TextEstimator` tries them too."""
    undecided: bool = False
    """Whether this keying is a mere guess among them, so that `score` must refuse."""
    untried: str = ""
    """Why a keying that the JSON fits is missing from `others`."""

    @classmethod
    def create(
        cls, method: str | Scheme = "gumbel", *, key: Any, context_width: int = 4, keying: str = "vllm", **options: Any
    ) -> "Watermark":
        if isinstance(method, Scheme):
            if options or keying != "vllm":
                raise InputError("a scheme that is given as an object holds its own options and keying")
            scheme, method = method, plugins.name_of(method)
        elif choice("keying", keying, ["vllm", *FOREIGN_SCORERS]) == "vllm":
            scheme = plugins.build("method", method, options)
        else:
            scorers = FOREIGN_SCORERS[keying]
            module, name = scorers[choice(f"method under keying={keying}:", method, scorers)].split(".")
            scheme = plugins.configure(
                getattr(import_module(f"wmprop.watermark.keyings.{module}"), name), method, options
            )
        keys = list(key) if scheme.several_keys and isinstance(key, list | tuple) else [key]
        if not all(isinstance(one, Integral) and not isinstance(one, bool) and 0 <= int(one) < 2**64 for one in keys):
            raise InputError("the key must be a whole number from 0 to 2^64 - 1")  # the value may be a secret
        width = integer("context_width", context_width, 1, MAX_CONTEXT_WIDTH)
        key = tuple(map(int, keys)) if scheme.several_keys else int(key)
        return cls(method, keying, width, scheme, scheme.checked_key(key) if isinstance(scheme, Keying) else key)

    @classmethod
    def from_engine(cls, config: dict[str, Any], *, engine: str | None = None, **known: Any) -> "Watermark":
        """From the JSON that `--watermark-config` of vLLM or SGLang, or transformers' `watermarking_config`, takes.

        A JSON can fit several keyings. `engine`, `device` (the kind that generated the text) and `gpu_threads` narrow
        them. `key` serves where the JSON holds none, and transformers' green-red needs `vocabulary`.
        """
        from wmprop.watermark.keyings.configs import Known, translate

        found, refusals = [], []
        for arguments in translate(config, engine, Known(**known)):
            try:
                found.append(cls.create(**arguments))
            except InputError as refusal:
                refusals.append(refusal)
        if not found:
            raise refusals[0]
        undecided = len(found) + len(refusals) > 1 and not known.get("device")
        return replace(found[0], others=tuple(found[1:]), undecided=undecided, untried="; ".join(map(str, refusals)))

    @cached_property
    def keyings(self) -> tuple["Watermark", ...]:
        """This one and the others, each by itself."""
        return (replace(self, others=(), undecided=False, untried=""), *self.others)

    @property
    def keying_name(self) -> str:
        return self.scheme.name if isinstance(self.scheme, Keying) else "vLLM"

    @property
    def marked_contexts(self) -> int | None:
        return self.scheme.marked_contexts if isinstance(self.scheme, Keying) else None

    @property
    def keys(self) -> tuple[int, ...]:
        return self.key if isinstance(self.key, tuple) else (self.key,)

    @cached_property
    def settings(self) -> dict[str, Any]:
        """Everything but the key."""
        own = {"method": self.method, "keying": self.keying, "context_width": self.context_width}
        return own | {name: value for name, value in dataclasses.asdict(self.scheme).items() if value is not None}

    @cached_property
    def _null(self) -> tuple[tuple[float, ...] | None, Scheme]:
        scheme = self.scheme
        return scheme.null(self.key) if isinstance(scheme, Keying) else (scheme.levels, scheme.equivalent())

    def score(self, tokens: Any) -> Pivots:
        if self.undecided:
            raise InputError("this JSON fits several keyings: give engine= or device=, or let a TextEstimator try each")
        flat, offsets = ragged.flatten_tokens(tokens)
        scheme, width = self.scheme, self.context_width
        values, phrases = np.full(len(flat), np.nan), np.zeros(len(flat), np.uint64)
        layers, has_context = None, np.ones(len(flat), bool)
        starts = (offsets[:-1, None] + np.arange(width)).ravel()  # those past a short document's end start the next
        has_context[starts[starts < len(flat)]] = False
        for start in range(0, len(flat), CHUNK):
            if not len(positions := start + np.flatnonzero(has_context[start : start + CHUNK])):
                continue
            chunk = self.key, flat.take(positions[:, None] + np.arange(-width, 0)), flat[positions]
            values[positions], bits = scheme.score(*chunk)
            if bits is not None:
                layers = np.zeros((len(flat), bits.shape[1]), np.uint8) if layers is None else layers
                layers[positions] = bits
            phrases[positions] = repeats.fingerprints(scheme.phrases(*chunk))
        levels, equivalent = self._null
        scored = repeats.first_occurrences(phrases, offsets)
        return Pivots(values, scored, offsets, self.settings, levels, phrases, layers, equivalent)


def score(
    tokens: Any,
    method: str | Scheme = "gumbel",
    *,
    key: Any,
    context_width: int = 4,
    keying: str = "vllm",
    **options: Any,
) -> Pivots:
    """The pivot of every token. A position is scored if it has a full context that is new in its document.

    `tokens` is one document, a matrix or a ragged list, without the prompt. `options` go to the scheme.
    """
    return Watermark.create(method, key=key, context_width=context_width, keying=keying, **options).score(tokens)
