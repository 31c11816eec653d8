"""A small language model that says where in a text a watermark can have left evidence."""

from typing import Any

import numpy as np

from wmprop.checks import InputError
from wmprop.generation.api import load_model
from wmprop.generation.surprisal import surprisals


class Proxy:
    def __init__(self, model: Any) -> None:
        self.source: Any = load_model(model)
        if getattr(self.source, "tokenizer", None) is None:
            raise InputError("the proxy must be a causal language model with a tokenizer")

    def surprisals(self, text: str, offsets: np.ndarray) -> np.ndarray:
        """Of each token that `offsets`, (tokens, 2), marks in the text. They may come from another tokenizer."""
        encoding = self.source.tokenizer.encode(text, add_special_tokens=False)
        ids = np.array([self.source.start_token, *encoding.ids]).clip(max=self.source.vocabulary - 1)
        own = surprisals(self.source, ids).clip(max=50)
        # What is new in a token is nearly all in its first letter, so its surprisal goes to the token that holds that.
        starts, ends = np.array(encoding.offsets, int).reshape(-1, 2).T
        is_space = np.frombuffer(text.encode("utf-32-le"), np.uint32)[starts.clip(max=len(text) - 1)] == ord(" ")
        letters = starts + (is_space & (ends > starts + 1))
        holders = np.searchsorted(offsets[:, 1], letters, side="right").clip(max=len(offsets) - 1)
        return np.bincount(holders, own, len(offsets))
