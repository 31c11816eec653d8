"""What transformers' two watermarks share: both are scored, and written, by transformers' own code."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from wmprop.checks import InputError, choice
from wmprop.watermark import keyed
from wmprop.watermark.schemes.base import Scorer

BATCH = 8


@dataclass(frozen=True)
class TransformersScorer(Scorer):
    device: str | None = None
    """The kind of device that generated the text. torch's random numbers, and so the keying, differ between them."""

    def __post_init__(self) -> None:
        if choice("generating device", self.device, ["cpu", "cuda"]) == "cuda" and not torch.cuda.is_available():
            raise InputError(
                "text that transformers watermarked on a GPU can be scored only on a GPU, and none is here"
            )

    @abstractmethod
    def config(self, key: Any, context_width: int) -> Any:
        """transformers' `watermarking_config`."""

    def jitter(self, contexts: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        return keyed.uniforms(keyed.states(0, contexts), keyed.SPARE_TOKEN - tokens)

    def write(
        self, name: str, key: Any, width: int, prompts: list[np.ndarray], length: int, sampling: Any, seed: int
    ) -> list[np.ndarray]:
        from transformers import AutoModelForCausalLM

        model = AutoModelForCausalLM.from_pretrained(name, trust_remote_code=False).to(self.device)
        torch.manual_seed(seed)
        documents: list[np.ndarray] = []
        size = BATCH if len({len(prompt) for prompt in prompts}) == 1 else 1
        for start in range(0, len(prompts), size):
            ids = torch.tensor(np.array(prompts[start : start + size]), device=self.device)
            options = {"min_new_tokens": length, "max_new_tokens": length, "pad_token_id": 0, **vars(sampling)}
            written = model.generate(
                ids,
                attention_mask=torch.ones_like(ids),
                do_sample=True,
                watermarking_config=self.config(key, width),
                **options,
            )
            documents += list(written[:, ids.shape[1] :].cpu().numpy())
        return documents


@lru_cache(maxsize=4)
def processor(scorer: TransformersScorer, key: Any, context_width: int, vocabulary: int = 0) -> Any:
    return scorer.config(key, context_width).construct_processor(vocabulary, torch.device(str(scorer.device)))
