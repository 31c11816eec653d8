"""Any transformers causal model as a source of logits."""

import inspect
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import numba
import numpy as np
import psutil
import torch

from wmprop import hub
from wmprop.checks import InputError
from wmprop.generation import fast_path, step_graph, weights
from wmprop.generation.chat import ChatTemplate
from wmprop.generation.continuation import CachedContinuation
from wmprop.generation.kernels import choice, cpu
from wmprop.generation.kernels.device import send
from wmprop.generation.source import Continuation, Source


class LanguageModel(Source):
    @classmethod
    def load(
        cls, name: str, revision: str | None = None, dtype: str = "auto", device: str | None = None, **options: Any
    ) -> "LanguageModel":
        """`device="auto"` spreads a model that is too large for one GPU over all of them."""
        place = weights.choose_device(device)
        number_type, tokenizer = weights.choose_dtype(dtype, place), None
        with suppress(InputError):  # a model without one still takes token ids
            tokenizer = hub.load_tokenizer(name, revision)
        model = weights.read(name, revision, number_type, "auto" if device == "auto" else place)
        source = cls(model, tokenizer, number_type, owned=True, **options)
        source.find_template = partial(ChatTemplate.load, name, revision)
        return source

    def __init__(
        self,
        model: Any,
        tokenizer: Any = None,
        dtype: torch.dtype | str | None = None,
        device: torch.device | str | None = None,
        *,
        fast: bool = True,
        kernels: str = "auto",
        memory_share: float = 1.0,
        owned: bool = False,
    ) -> None:
        """`fast=False` runs the model as transformers does. A model that is not `owned` is copied, not changed."""
        place = weights.choose_device(device) if device else None
        self.dtype = weights.choose_dtype(dtype or model.dtype, place or model.device)
        self.fast = fast and fast_path.fits(model) and self.dtype in weights.DTYPES.values()
        self.model = model = weights.convert(model, self.dtype, place, centre=self.fast, owned=owned)
        self.device = model.device
        self.tokenizer = getattr(tokenizer, "backend_tokenizer", tokenizer)
        self.find_template: Callable[[], ChatTemplate] = partial(ChatTemplate, tokenizer)
        self.memory_share = memory_share
        self.config = config = model.config.get_text_config()
        self.accepts = inspect.signature(model.forward).parameters
        self.pads = "position_ids" in self.accepts
        self.batch_limit = 256 if self.device.type == "cpu" else 1024
        self.read_limit = (2**26 if self.device.type == "cpu" else 2**29) // config.vocab_size
        """The most tokens of a forward pass over written texts: their logits take 128 MB, or 1 GB of a GPU."""
        self.context = getattr(config, "max_position_embeddings", None)
        # Some models have more logits than their tokenizer has entries.
        self.vocabulary = min(
            config.vocab_size, self.tokenizer.get_vocab_size() if self.tokenizer else config.vocab_size
        )
        declared = [getattr(owner, "eos_token_id", None) for owner in (config, model.config, model.generation_config)]
        ends = {int(end) for ids in declared if ids is not None for end in np.ravel(ids) if 0 <= end < self.vocabulary}
        self.end_tokens = np.array(sorted(ends), np.int64)
        start = getattr(config, "bos_token_id", None)
        self.start_token = start if start is not None and start < self.vocabulary else min(ends, default=0)
        self.kernels, self.notice = choice.choose(
            kernels, self.device, choice.Shape(self.vocabulary, self.dtype, self._heads if self.fast else None)
        )
        self.ops = choice.module_of(self.kernels)
        if self.fast:
            fast_path.accelerate(model, self.kernels)
        self.records_steps = self.fast and self.kernels == "triton" and step_graph.can_record(model)
        if self.records_steps and (fault := step_graph.fault_of_recording(self)):
            self.records_steps = False
            self.notice = f"Steps cannot be recorded as CUDA graphs, so they run more slowly: {fault}"
        if self.notice:
            logging.getLogger("wmprop").warning(self.notice)

    @property
    def _heads(self) -> tuple[int, int, int]:
        """As `Shape.heads`."""
        heads = getattr(self.config, "num_attention_heads", 1)
        size = getattr(self.config, "head_dim", None) or self.config.hidden_size // heads
        return heads, getattr(self.config, "num_key_value_heads", None) or heads, size

    @cached_property
    def template(self) -> ChatTemplate:
        return self.find_template()

    def encode(self, text: str) -> list[int]:
        return self.tokenizer.encode(text).ids if self.tokenizer else super().encode(text)

    def batch_size(self, prompt_length: int, length: int) -> int:
        if self.device.type == "cuda":
            reusable = torch.cuda.memory_reserved(self.device) - torch.cuda.memory_allocated(self.device)
            free = 0.8 * (torch.cuda.mem_get_info(self.device)[0] + reusable)
        else:
            free = 0.5 * psutil.virtual_memory().available
        width, (_, shared, size) = self.config.hidden_size, self._heads
        cache = 2 * self.config.num_hidden_layers * shared * size * (prompt_length + length)
        per_document = self.dtype.itemsize * (cache + 20 * width * prompt_length) + 64 * self.config.vocab_size
        return int(np.clip(free * self.memory_share / per_document, 1, self.batch_limit))

    def forward(self, keep: int, **inputs: Any) -> torch.Tensor:
        """(texts, keep, logits): what follows each text's last `keep` tokens."""
        if "logits_to_keep" in self.accepts:
            inputs["logits_to_keep"] = keep
        with torch.inference_mode():
            return self.model(**inputs).logits[:, -keep:]

    def for_ops(self, logits: torch.Tensor) -> Any:
        if self.ops is not cpu:
            return logits
        return fast_path.as_numpy((logits if logits.dtype == torch.bfloat16 else logits.float()).contiguous())

    def start(self, prompts: Sequence[np.ndarray], seeds: np.ndarray, length: int) -> Continuation:
        _share_threads()
        return CachedContinuation(self, prompts, length)

    def logits_after(self, tokens: np.ndarray, keep: int) -> Any:
        """(texts × keep, logits): what follows each of the last `keep` tokens of each row."""
        _share_threads()
        return self.for_ops(self.forward(keep, input_ids=send(tokens, self.device), use_cache=False).flatten(0, 1))


def _share_threads() -> None:
    threads = torch.get_num_threads()
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
    torch.set_num_threads(threads)  # Numba's start-up resets the OpenMP setting that both use
