"""What transformers' two watermarks share: they depend on the device, and transformers' own code writes them."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from wmprop.checks import InputError, choice
from wmprop.watermark.keyings.base import Keying

BATCH = 8
DEVICES = {"cpu": "a CPU", "cuda": "a GPU"}


@dataclass(frozen=True)
class TransformersKeying(Keying):
    device: str | None = None
    """The kind of device that generated the text. torch's random numbers, and so the keying, differ between them."""

    def __post_init__(self) -> None:
        choice("generating device", self.device, DEVICES)

    @property
    def name(self) -> str:
        return f"transformers on {DEVICES[str(self.device)]}"

    @abstractmethod
    def config(self, key: Any, context_width: int) -> Any:
        """transformers' `watermarking_config`."""

    def write(
        self,
        name: str,
        key: Any,
        width: int,
        prompts: list[np.ndarray],
        length: int,
        sampling: Any,
        seed: int,
        ends: tuple[int, ...] = (),
    ) -> list[np.ndarray]:
        """`length` tokens after each prompt, or those before the first of `ends`."""
        import torch
        from transformers import AutoModelForCausalLM

        if self.device == "cuda" and not torch.cuda.is_available():
            raise InputError("writing with transformers' CUDA keying needs a GPU, and none is here")
        model = AutoModelForCausalLM.from_pretrained(name, trust_remote_code=False).to(self.device)
        torch.manual_seed(seed)
        documents: list[np.ndarray] = []
        size = BATCH if len({len(prompt) for prompt in prompts}) == 1 else 1
        for start in range(0, len(prompts), size):
            ids = torch.tensor(np.array(prompts[start : start + size]), device=self.device)
            options = {"max_new_tokens": length, "pad_token_id": 0, **vars(sampling)}
            options |= {"eos_token_id": list(ends)} if ends else {"min_new_tokens": length}
            written = model.generate(
                ids,
                attention_mask=torch.ones_like(ids),
                do_sample=True,
                watermarking_config=self.config(key, width),
                **options,
            )
            documents += list(written[:, ids.shape[1] :].cpu().numpy())
        return [tokens[np.cumsum(np.isin(tokens, ends)) == 0] for tokens in documents]
