"""The functions of `cpu`, in torch operations for any device. Tests hold the two equal."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from wmprop.watermark import keyed

CHUNK_LOGITS = 2**25
LOW = 0xFFFFFFFF


def send(array: np.ndarray, device: torch.device) -> Tensor:
    """A copy, as int64 or float32. From pinned memory, it does not wait for the work that a GPU has queued."""
    tensor = torch.from_numpy(array.astype(np.int64 if array.dtype.kind in "iu" else np.float32, order="C"))
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


def beside(logits: Tensor, array: np.ndarray) -> Tensor:
    return send(array, logits.device)


def _words(logits: Tensor, states: np.ndarray) -> Tensor:
    size = logits.shape[1]
    c1, c2, c3, k0, k1 = beside(logits, states).T[:, :, None]
    c0 = torch.arange((size + 3) // 4, device=logits.device)[None]
    for _ in range(keyed.ROUNDS):
        left, right = c0 * keyed.MULTIPLIERS[0], c2 * keyed.MULTIPLIERS[1]  # may wrap: the bits are still right
        c0, c1, c2, c3 = ((right >> 32) ^ c1 ^ k0) & LOW, right, ((left >> 32) ^ c3 ^ k1) & LOW, left
        k0, k1 = k0 + keyed.KEY_STEPS[0], k1 + keyed.KEY_STEPS[1]
    return torch.stack([c0, c1 & LOW, c2, c3 & LOW], dim=-1).flatten(1)[:, :size]


def uniforms(logits: Tensor, states: np.ndarray) -> Tensor:
    return (((_words(logits, states) >> 8) + 1).double() / (2**24 + 1)).float()


def _select(keys: Tensor, weights: Tensor, levels: Tensor | float) -> Tensor:
    order = keys.argsort(dim=-1, stable=True)
    cumulative = weights.gather(1, order).double().cumsum(-1)
    passed = cumulative > cumulative[:, -1:] * levels
    return order.gather(1, passed.byte().argmax(-1, keepdim=True))


def prepare(
    logits: Tensor, rows: np.ndarray, scales: np.ndarray, size: int, banned: np.ndarray, top_k: int, top_p: float
) -> Tensor:
    result = logits[beside(logits, rows), :size] * beside(logits, scales)[:, None]  # the scales make it float32
    if len(banned):
        result.index_fill_(1, beside(logits, banned), -torch.inf)
    if 0 < top_k < size:
        result.masked_fill_(result < result.topk(top_k).values[:, -1:], -torch.inf)
    if top_p < 1:
        result.masked_fill_(result < result.gather(1, _select(-result, result.softmax(-1), top_p)), -torch.inf)
    return result


def gumbel_argmax(logits: Tensor, states: np.ndarray) -> Tensor:
    return (logits - uniforms(logits, states).log_().neg_().log_()).argmax(-1)


def quantile(logits: Tensor, states: np.ndarray, levels: np.ndarray) -> Tensor:
    return _select(_words(logits, states), logits.softmax(-1), beside(logits, levels)[:, None])[:, 0]


def boost(logits: Tensor, states: np.ndarray, lowest_word: int, bonus: float) -> Tensor:
    return logits + bonus * (_words(logits, states) >= lowest_word)


def tournament(logits: Tensor, states: np.ndarray, depth: int, noise: np.ndarray) -> Tensor:
    words, weights = _words(logits, states), logits.softmax(-1)
    for layer in range(depth):
        bits = (words >> layer) & 1
        weights = weights * (bits + (weights * (1 - bits)).sum(-1, keepdim=True))
        weights /= weights.sum(-1, keepdim=True)
    return _select(words, weights, beside(logits, keyed.uniforms(noise, 0))[:, None])[:, 0]


def rivals(logits: Tensor, states: np.ndarray, tokens: np.ndarray, scales: np.ndarray) -> Tensor:
    index, gumbels = beside(logits, tokens)[:, None], -uniforms(logits, states).log_().neg_().log_()
    own, others = logits.gather(1, index)[:, 0], logits.scatter(1, index, -torch.inf)
    columns = []
    for scale in scales.tolist():
        scaled = others * scale
        columns.append(torch.stack([own * scale, (scaled + gumbels).amax(-1)], -1) - scaled.logsumexp(-1, keepdim=True))
    return torch.stack(columns, 1)


def attend(query: Tensor, keys: Tensor, values: Tensor, spans: Tensor | None, scale: float) -> Tensor:
    """(batch, heads, 1, size) over (batch, shared heads, positions, size), within each row's span (batch, 2).

    The result is (batch, 1, heads, size).
    """
    (batch, heads, _, size), (_, shared, end, _) = query.shape, keys.shape
    mask = None
    if spans is not None:
        positions = torch.arange(end, device=spans.device)
        mask = ((positions >= spans[:, :1]) & (positions < spans[:, 1:]))[:, None, None]
    # Heads that share keys become several queries of one head, so the cache is read once and never copied.
    grouped = query.reshape(batch, shared, -1, size)
    # On a GPU, torch's own choice is three times slower for one query.
    with sdpa_kernel([SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]):
        return scaled_dot_product_attention(grouped, keys, values, mask, scale=scale).reshape(batch, 1, heads, size)


def to_host(parts: list[Tensor]) -> np.ndarray:
    return torch.cat(parts).cpu().numpy()
