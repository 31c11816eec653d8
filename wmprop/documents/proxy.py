"""A small language model that says where in a text a watermark can have left evidence."""

from functools import lru_cache
from typing import Any

import numpy as np
from tokenizers.decoders import DecodeStream

from wmprop.checks import InputError
from wmprop.generation.api import load_model
from wmprop.generation.surprisal import surprisals

# Blocks whose surprisals are kept, because a document is read more than once: about two million tokens, in 20 MB.
REMEMBERED_BLOCKS = 1024


class Proxy:
    def __init__(self, model: Any) -> None:
        self.source: Any = load_model(model)
        if getattr(self.source, "tokenizer", None) is None:
            raise InputError("the proxy must be a causal language model with a tokenizer")
        self._remembered = lru_cache(REMEMBERED_BLOCKS)(self._read)

    def surprisals(self, tokenizer: Any, ids: np.ndarray) -> np.ndarray:
        """Of each of these tokens, which may be another tokenizer's than the proxy's own."""
        return self._remembered(tokenizer, ids.astype(np.int32).tobytes())

    def _read(self, tokenizer: Any, ids: bytes) -> np.ndarray:
        stream = DecodeStream(skip_special_tokens=False)
        # A token that holds only part of a character gives no text until the rest has come.
        pieces = [stream.step(tokenizer, token) or "" for token in np.frombuffer(ids, np.int32).tolist()]
        text, sizes = "".join(pieces), np.array(list(map(len, pieces)))
        encoding = self.source.tokenizer.encode(text, add_special_tokens=False)
        own_ids = np.array([self.source.start_token, *encoding.ids]).clip(max=self.source.vocabulary - 1)
        # What is new in a token is nearly all in its first letter, so its surprisal goes to the token that holds that.
        letters = [start + (end > start + 1 and text[start] == " ") for start, end in encoding.offsets]
        holders = np.searchsorted(np.cumsum(sizes), letters, side="right").clip(max=len(pieces) - 1)
        return np.bincount(holders, surprisals(self.source, own_ids), len(pieces)).astype(np.float32)
