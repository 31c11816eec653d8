"""Run by test_schemes.py in a process of its own, because Triton reads TRITON_INTERPRET on import."""

import os

import numpy as np
import torch

os.environ["TRITON_INTERPRET"] = "0" if torch.cuda.is_available() else "1"

from tiny_models import tiny

import wmprop

prompts = [[5, 6, 7, 8, 9, 10] * 11, [11, 12]]
for kind in ("gpt2", "llama"):
    expected = wmprop.generate(
        wmprop.load_model(tiny(kind, 5000), fast=False), prompts, key=2**63 + 1, length=5, epsilon=0.7
    )
    source = wmprop.load_model(tiny(kind, 5000).to("cuda" if torch.cuda.is_available() else "cpu"), kernels="triton")
    assert np.array_equal(
        wmprop.generate(source, prompts, key=2**63 + 1, length=5, epsilon=0.7).tokens, expected.tokens
    )
