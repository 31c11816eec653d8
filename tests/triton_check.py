"""Run by test_gpu.py in a process of its own, because Triton reads TRITON_INTERPRET on import.

On a GPU, or else in Triton's interpreter, the fused kernels must give what the others do.
"""

import os

import numpy as np
import torch

PLACE = "cuda" if torch.cuda.is_available() else "cpu"
os.environ["TRITON_INTERPRET"] = "0" if PLACE == "cuda" else "1"

from tiny_models import tiny  # noqa: E402

import wmprop  # noqa: E402
from wmprop.generation.kernels import cpu, triton_kernels  # noqa: E402
from wmprop.watermark import keyed  # noqa: E402

# Loading runs the check of every kernel against torch. Small blocks give a small vocabulary several.
triton_kernels.TOKENS, triton_kernels.SORTED_TOKENS = 256, 256
model, prompts = tiny("llama"), [[5, 6, 7, 8, 9, 10] * 25, [11, 12]]
fused, plain = wmprop.load_model(model, device=PLACE, kernels="triton"), wmprop.load_model(model, fast=False)
texts = [wmprop.generate(one, prompts, key=2**63 + 1, length=4, epsilon=0.7).tokens for one in (fused, plain)]
assert np.array_equal(*texts)

logits, states = np.random.default_rng(0).normal(size=(2, 301)).astype(np.float32), keyed.states(1, np.eye(2))
logits[:, ::3] = -np.inf
for name, arguments in [
    ("tournament", (1, states[::-1].copy())),
    ("tournament", (32, states[::-1].copy())),
    ("quantile", (np.array([0, 1 - 2**-24], np.float32),)),
    ("boost", (2**32 - 2**28, 1.5)),
]:
    found = getattr(triton_kernels, name)(torch.tensor(logits, device=PLACE), states, *arguments)
    assert np.array_equal(found.cpu(), getattr(cpu, name)(logits.copy(), states, *arguments)), name
