"""A small language model that says where in a text a watermark can have left evidence."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from cachetools import LRUCache
from tokenizers.decoders import DecodeStream

from wmprop.checks import InputError
from wmprop.generation.api import load_model
from wmprop.generation.surprisal import surprisals_of

# Blocks whose surprisals are kept, because a document is read more than once: about two million tokens, in 20 MB.
REMEMBERED_BLOCKS = 1024


class Proxy:
    def __init__(self, model: Any) -> None:
        source: Any = load_model(model)
        if getattr(source, "tokenizer", None) is None:
            raise InputError("the proxy must be a causal language model with a tokenizer")
        self.source, self.wants_batches = source, source.device.type != "cpu"  # one text keeps a CPU busy, but no GPU
        self._remembered: Any = LRUCache(REMEMBERED_BLOCKS)

    def surprisals(self, tokenizer: Any, ids: np.ndarray) -> np.ndarray:
        """Of each of these tokens, which may be another tokenizer's than the proxy's own."""
        self.read(tokenizer, [ids])
        return self._remembered[tokenizer, _packed(ids)]

    def read(self, tokenizer: Any, texts: Iterable[np.ndarray]) -> None:
        """Remembers their surprisals. They share forward passes."""
        new = {key: ids for ids in texts if (key := (tokenizer, _packed(ids))) not in self._remembered}
        if not new:
            return
        own_ids, holders = zip(*(self._retokenized(tokenizer, ids) for ids in new.values()), strict=True)
        for (key, ids), places, found in zip(new.items(), holders, surprisals_of(self.source, own_ids), strict=True):
            self._remembered[key] = np.bincount(places, found, len(ids)).astype(np.float32)

    def _retokenized(self, tokenizer: Any, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The proxy's own tokens, and for each the index of the given token that gets its surprisal."""
        stream = DecodeStream(skip_special_tokens=False)
        # A token that holds only part of a character gives no text until the rest has come.
        pieces = [stream.step(tokenizer, token) or "" for token in ids.tolist()]
        text, sizes = "".join(pieces), np.array(list(map(len, pieces)))
        encoding = self.source.tokenizer.encode(text, add_special_tokens=False)
        # What is new in a token is nearly all in its first letter, so its surprisal goes to the token that holds that.
        letters = [start + (end > start + 1 and text[start] == " ") for start, end in encoding.offsets]
        holders = np.searchsorted(np.cumsum(sizes), letters, side="right").clip(max=len(pieces) - 1)
        return np.array(encoding.ids, np.int64).clip(max=self.source.vocabulary - 1), holders


def _packed(ids: np.ndarray) -> bytes:
    return ids.astype(np.int32).tobytes()
