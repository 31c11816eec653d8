"""From a model's own tokens to text, without tokenizing again, which could give other tokens."""

from typing import Any

import numpy as np


def decoded(tokenizer: Any, tokens: np.ndarray) -> tuple[str, np.ndarray]:
    """The text, and (tokens + 1,): where each token starts in it, and then its end."""
    from tokenizers.decoders import DecodeStream

    stream = DecodeStream(skip_special_tokens=True)
    pieces = [stream.step(tokenizer, token) or "" for token in tokens.tolist()]
    return "".join(pieces), np.cumsum([0, *map(len, pieces)])
