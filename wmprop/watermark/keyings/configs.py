"""Translates the watermark JSON of vLLM and of transformers. No message here shows a value: it may be a key."""

from typing import Any

from wmprop.checks import InputError, choice, integer
from wmprop.watermark import secrets

# These govern generation only.
VLLM_IGNORED = ("deduplicate_contexts", "deduplicate_contexts_max_history", "allow_target_only_watermarking", "enforce")
SYNTHID_IGNORED = ("context_history_size", "skip_first_ngram_calls", "debug_mode")
GREENRED_FIELDS = ("greenlist_ratio", "bias", "hashing_key", "seeding_scheme")


def translate(
    config: Any, device: str | None = None, vocabulary: int | None = None, key: int | None = None
) -> dict[str, Any]:
    """The arguments of `Watermark.create`. `key` serves where the config holds none."""
    config = config.get("watermarking_config", config) if isinstance(config, dict) else config
    if not isinstance(config, dict):
        raise InputError("a watermark config must be a JSON object")
    fields = dict(config)
    ignored: tuple[str, ...]
    if "ngram_len" in fields or "keys" in fields:
        result, ignored = _synthid(fields) | _on(device), SYNTHID_IGNORED
    elif any(name in fields for name in GREENRED_FIELDS):
        result, ignored = _greenred(fields, vocabulary) | _on(device), ()
    else:
        result, ignored = _vllm(fields, key), VLLM_IGNORED
    if unknown := [name for name in fields if name not in ignored]:
        raise InputError(
            f"the watermark config has fields that neither vLLM nor transformers takes: {', '.join(unknown)}"
        )
    return result


def _on(device: str | None) -> dict[str, Any]:
    if device is None:
        raise InputError(
            "transformers' keying depends on the device that generated the text: give --device cpu or cuda"
        )
    return {"keying": "transformers", "device": device}


def _vllm(fields: dict[str, Any], key: int | None) -> dict[str, Any]:
    method = choice("algorithm", fields.pop("algorithm", "gumbel"), ["gumbel", "dual_key_gumbel"])
    choice("prf", fields.pop("prf", "philox"), ["philox"])
    file, alpha, own = fields.pop("key_file", None), fields.pop("alpha", 0.1), fields.pop("key", None)
    key = own if own is not None else secrets.read_key(file) if file else key
    if key is None:
        raise InputError("the watermark config has neither key nor key_file")
    options = {"alpha": alpha} if method == "dual_key_gumbel" else {}
    return {"method": method, "key": key, "context_width": fields.pop("context_width", 4), **options}


def _synthid(fields: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(layers := fields.pop("keys", None), list) or not layers:
        raise InputError("a SynthID config needs keys, a list of whole numbers")
    tables: dict[str, Any] = {
        name: fields.pop(name) for name in ("sampling_table_size", "sampling_table_seed") if name in fields
    }
    width = integer("ngram_len", fields.pop("ngram_len", None), 2) - 1
    return {"method": "synthid", "key": layers, "context_width": width, "depth": len(layers), **tables}


def _greenred(fields: dict[str, Any], vocabulary: int | None) -> dict[str, Any]:
    seeding, width = (
        fields.pop("seeding_scheme", "lefthash"),
        integer("context_width", fields.pop("context_width", 1), 1),
    )
    return {
        "method": "greenred",
        "key": fields.pop("hashing_key", 15485863),
        # lefthash reads the last token whatever the width; selfhash counts the token itself.
        "context_width": 1 if seeding == "lefthash" else max(width - 1, 1),
        "gamma": fields.pop("greenlist_ratio", 0.25),
        "delta": fields.pop("bias", 2.0),
        "seeding_scheme": seeding,
        "window": width,
        "vocabulary": vocabulary,
    }
