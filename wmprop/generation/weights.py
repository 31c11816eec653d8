"""A model's weights: read straight onto their device, and rounded to their number type once."""

import copy
from typing import Any

import torch
import transformers
from torch import nn

from wmprop.checks import InputError, choice

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16}
# Below this size, weights are read in float32 so that the head is centred before it is rounded. Above it, the head
# stays as it is: centring it after rounding would round it twice.
SMALL_MODEL = 10**9


def choose_device(device: torch.device | str | None) -> torch.device:
    if device is None or device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        place = torch.device(device)
    except (RuntimeError, TypeError):
        raise InputError(f'device must be "auto" or one of torch\'s, such as "cuda:0", not {device!r}') from None
    if place.type == "cuda" and (place.index or 0) >= torch.cuda.device_count():
        raise InputError(f"there is no device {place}: torch finds {torch.cuda.device_count()} GPUs")
    return torch.device("cuda", torch.cuda.current_device()) if place == torch.device("cuda") else place


def choose_dtype(dtype: torch.dtype | str, device: torch.device) -> torch.dtype:
    if isinstance(dtype, torch.dtype):
        return dtype
    if choice("dtype", dtype, ["auto", *DTYPES]) != "auto":
        return DTYPES[dtype]
    if device.type == "cuda":
        fast = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        fast = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if fast else torch.float32


def read(name: str, revision: str | None, dtype: torch.dtype, device_map: torch.device | str) -> Any:
    transformers.logging.disable_progress_bar()
    try:
        config = transformers.AutoConfig.from_pretrained(name, revision=revision, trust_remote_code=False)
        with torch.device("meta"):
            small = transformers.AutoModelForCausalLM.from_config(config).num_parameters() < SMALL_MODEL
        return transformers.AutoModelForCausalLM.from_pretrained(
            name,
            revision=revision,
            dtype=torch.float32 if small else dtype,
            device_map=device_map,
            trust_remote_code=False,
        )
    except (OSError, ValueError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"{name!r} is neither a folder nor a model of the hub that writes text: {reason}") from None


def convert(model: Any, dtype: torch.dtype, device: torch.device | None, *, centre: bool, owned: bool) -> Any:
    """A model that is not `owned` is copied, each weight straight to its place and type."""

    def ready(weight: torch.Tensor) -> nn.Parameter:
        number_type = dtype if weight.is_floating_point() else None
        return nn.Parameter(weight.detach().to(device, number_type, copy=not owned), requires_grad=False)

    centred = None
    if centre and dtype != torch.float32 and model.num_parameters() < SMALL_MODEL:
        # Softmax ignores a shift common to all logits, but bfloat16 does not: GPT-2's lie near -100, in steps of 0.5.
        exact = model.get_output_embeddings().weight.detach().float()
        centred = ready(exact - exact.mean(0))
    # Quantized weights are of other classes. They and buffers, such as rotary frequencies, keep their precision.
    plain = [weight for weight in model.parameters() if type(weight) is nn.Parameter]
    if owned:
        for weight in plain:
            weight.data = ready(weight)
    else:
        model = copy.deepcopy(model, {id(weight): ready(weight) for weight in plain})
    if centred is not None:
        model.get_output_embeddings().weight = centred
    return (model.to(device) if device else model).eval().requires_grad_(False)
