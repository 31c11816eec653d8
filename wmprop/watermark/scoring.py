"""A watermark (scheme, key and context width), and scoring from tokens alone."""

import dataclasses
from dataclasses import dataclass, field
from importlib import import_module
from numbers import Integral
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from wmprop import plugins, ragged
from wmprop.checks import InputError, choice, integer
from wmprop.watermark import repeats
from wmprop.watermark.pivots import Pivots
from wmprop.watermark.schemes.base import Scheme, Scorer

MAX_CONTEXT_WIDTH = 1024
CHUNK = 2**15
# Other engines' keyings, which can be scored but not generated with.
FOREIGN_SCORERS = {
    "paper": {"gumbel": "paper.PaperGumbel"},
    "transformers": {"synthid": "transformers_synthid.SynthId", "greenred": "transformers_greenred.GreenRed"},
}


@dataclass(frozen=True)
class Watermark:
    method: str
    keying: str
    context_width: int
    scheme: Scorer
    key: Any = field(repr=False)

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
        return cls(method, keying, width, scheme, tuple(map(int, keys)) if scheme.several_keys else int(key))

    @classmethod
    def from_engine(cls, config: dict[str, Any], **options: Any) -> "Watermark":
        """From the JSON that vLLM's `--watermark-config` or transformers' `watermarking_config` takes.

        transformers' need `device`, the kind that generated the text, and its green-red also needs `vocabulary`.
        """
        from wmprop.watermark.keyings.configs import translate

        return cls.create(**translate(config, **options))

    @property
    def settings(self) -> dict[str, Any]:
        """Everything but the key."""
        own = {"method": self.method, "keying": self.keying, "context_width": self.context_width}
        return own | dataclasses.asdict(self.scheme)

    def score(self, tokens: Any) -> Pivots:
        flat, offsets = ragged.flatten_tokens(tokens)
        width = self.context_width
        values, phrases = np.full(len(flat), np.nan), np.zeros(len(flat), np.uint64)
        layers = None
        with_context = np.flatnonzero(np.arange(len(flat)) - np.repeat(offsets[:-1], np.diff(offsets)) >= width)
        for start in range(0, len(with_context), CHUNK):
            positions = with_context[start : start + CHUNK]
            chunk = self.key, sliding_window_view(flat, width)[positions - width], flat[positions]
            values[positions], bits = self.scheme.score(*chunk)
            if bits is not None:
                layers = np.zeros((len(flat), bits.shape[1]), np.uint8) if layers is None else layers
                layers[positions] = bits
            phrases[positions] = repeats.fingerprints(self.scheme.phrases(*chunk))
        scored = repeats.earlier_occurrences(phrases, offsets) == 0
        return Pivots(
            values, scored, offsets, self.settings, self.scheme.levels, phrases, layers, self.scheme.equivalent()
        )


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
