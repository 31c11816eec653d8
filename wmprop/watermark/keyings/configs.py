"""From an engine's watermark JSON to the keyings that it fits. No message here shows a value: it may be a key."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from wmprop.checks import InputError, choice, integer
from wmprop.watermark import secrets
from wmprop.watermark.keyings.sglang_synthid import MAX_KEYS
from wmprop.watermark.keyings.transformers_base import DEVICES

Fields = dict[str, Any]
Arguments = dict[str, Any]  # of `Watermark.create`

ENGINES = ("vllm", "transformers", "sglang")
# Multiprocessors times the threads that each holds, of a T4, L4, A100 and H100.
GPU_THREADS = (40 * 1024, 58 * 1536, 108 * 2048, 132 * 2048)
PUBLIC_HASHING_KEY = 15485863  # transformers' default


@dataclass(frozen=True)
class Known:
    """What the user knows besides the JSON."""

    key: int | None = None
    device: str | None = None
    vocabulary: int | None = None
    gpu_threads: int | None = None

    @property
    def devices(self) -> list[str]:
        return [choice("device", self.device, DEVICES)] if self.device else list(DEVICES)


@dataclass(frozen=True)
class Dialect:
    """One engine's JSON for one scheme."""

    engine: str
    names: str
    """Of all the fields that it takes. Those that `read` passes over govern generation only."""
    read: Callable[[Fields, Known], list[Arguments]]


def fields_of(config: Any) -> Fields:
    """Of the JSON itself, or of a generation_config.json that holds it. A null is as good as no field."""
    config = config.get("watermarking_config", config) if isinstance(config, dict) else config
    if not isinstance(config, dict):
        raise InputError("a watermark config must be a JSON object")
    return {name: value for name, value in config.items() if value is not None}


def needs_vocabulary(config: Any) -> bool:
    return any(name in fields_of(config) for name in ("greenlist_ratio", "bias", "hashing_key", "seeding_scheme"))


def translate(config: Any, engine: str | None, known: Known) -> list[Arguments]:
    """One entry for each keying that the JSON fits, the likeliest first."""
    fields = fields_of(config)
    engine = engine or ("transformers" if "watermarking_config" in config else None)
    dialects = [one for one in DIALECTS if engine is None or one.engine == choice("engine", engine, ENGINES)]
    if engine is None and not needs_vocabulary(config):  # or an empty JSON would mean green-red's public key too
        dialects = [one for one in dialects if one.read is not _transformers_greenred]
    strangers = [[name for name in fields if name not in one.names.split()] for one in dialects]
    if all(strangers):
        names = ", ".join(name if name.isidentifier() else "(not a name)" for name in min(strangers, key=len))
        raise InputError(f"the watermark config is not one that {engine or 'any engine'} takes, because of: {names}")
    found, refusals = [], []
    for dialect in (one for one, unknown in zip(dialects, strangers, strict=True) if not unknown):
        try:
            found += [arguments | {"keying": dialect.engine} for arguments in dialect.read(fields, known)]
        except InputError as refusal:
            refusals.append(refusal)
    if not found:
        # Two keys that differ say more than one that is not of this engine's form.
        raise max(refusals, key=lambda refusal: isinstance(refusal, secrets.TwoKeysError))
    on_cpu = [arguments for arguments in found if arguments.get("device") == "cpu"]
    return on_cpu if on_cpu and known.device == "cpu" else found  # SGLang watermarks on GPUs only


def _vllm(fields: Fields, known: Known) -> list[Arguments]:
    if fields.get("algorithm", "gumbel") not in ("gumbel", "dual_key_gumbel"):
        raise InputError("vLLM's algorithm must be gumbel or dual_key_gumbel")
    if fields.get("prf", "philox") != "philox":
        raise InputError("vLLM's prf must be philox")
    if not isinstance(fields.get("key", 0), int):
        raise InputError("the key must be a whole number for vLLM, or 1 to 16 hexadecimal digits in quotes for SGLang")
    from_file = secrets.read_key(str(fields["key_file"])) if "key_file" in fields else None
    method, key = fields.get("algorithm", "gumbel"), _required(fields.get("key"), from_file, known.key)
    options = {"alpha": fields.get("alpha", 0.1)} if method == "dual_key_gumbel" else {}
    return [{"method": method, "key": key, "context_width": fields.get("context_width", 4), **options}]


def _sglang_gumbel(fields: Fields, known: Known) -> list[Arguments]:
    keys, options = [_required(_hexadecimal(fields, "key"), known.key)], {}
    if "key_b" in fields:
        keys.append(_required(_hexadecimal(fields, "key_b")))
        options["mixing_probability"] = fields.get("mixing_probability", 0.5)
    if fields.get("max_probability", 1) != 1:
        options["max_probability"] = fields["max_probability"]
    width = integer("context_window", fields.get("context_window", 4), 1)
    return [{"method": "gumbel", "key": keys, "context_width": width, **options}]


def _hexadecimal(fields: Fields, name: str) -> int | None:
    if name not in fields:
        return None
    if not isinstance(fields[name], str) or not re.fullmatch(r"(0x)?[0-9a-f]{1,16}", fields[name], re.IGNORECASE):
        raise InputError(f"SGLang's {name} must be 1 to 16 hexadecimal digits, in quotes")
    return int(fields[name], 16)


def _required(*keys: int | None) -> int:
    if (key := secrets.one_key(*keys)) is None:
        raise InputError(f"the watermark config has no key: give it with --key-file or {secrets.VARIABLE}")
    return key


def _synthid(fields: Fields, known: Known) -> Arguments:
    keys = fields.get("keys")
    if not isinstance(keys, list) or not keys or not all(type(key) is int and abs(key + 0.5) <= 2**63 for key in keys):
        raise InputError("a SynthID config needs keys, a list of whole numbers that fit in 64 bits with their sign")
    if known.key is not None:
        raise secrets.TwoKeysError("a SynthID config holds all its keys; leave out --key-file")
    width = integer("ngram_len", fields.get("ngram_len", 5), 2) - 1
    return {"method": "synthid", "key": [key % 2**64 for key in keys], "context_width": width, "depth": len(keys)}


def _sglang_synthid(fields: Fields, known: Known) -> list[Arguments]:
    shared = _synthid(fields, known)
    if len(set(shared["key"])) < shared["depth"] or shared["depth"] > MAX_KEYS:
        raise InputError(f"SGLang's SynthID takes at most {MAX_KEYS} keys, all different")
    return [shared | {"num_candidates": fields.get("num_candidates", 1024)}]


def _transformers_synthid(fields: Fields, known: Known) -> list[Arguments]:
    size = integer("sampling_table_size", fields.get("sampling_table_size", 2**16), 1)
    shared = _synthid(fields, known)
    shared |= {"sampling_table_size": size, "sampling_table_seed": fields.get("sampling_table_seed", 0)}
    # All the GPUs that have a thread for each entry make one table.
    gpus = (known.gpu_threads,) if known.gpu_threads else GPU_THREADS[::-1]
    threads: Fields = {"cpu": [None], "cuda": list(dict.fromkeys(count if count < size else None for count in gpus))}
    return [shared | {"device": device, "gpu_threads": count} for device in known.devices for count in threads[device]]


def _transformers_greenred(fields: Fields, known: Known) -> list[Arguments]:
    seeding = fields.get("seeding_scheme", "lefthash")
    width = integer("context_width", fields.get("context_width", 1), 1)
    key = secrets.one_key(fields.get("hashing_key"), known.key)
    shared = {
        "method": "greenred",
        "key": PUBLIC_HASHING_KEY if key is None else key,
        # lefthash reads the last token whatever the width; selfhash counts the token itself.
        "context_width": 1 if seeding == "lefthash" else max(width - 1, 1),
        "gamma": fields.get("greenlist_ratio", 0.25),
        "delta": fields.get("bias", 2.0),
        "seeding_scheme": seeding,
        "window": width,
        "vocabulary": known.vocabulary,
    }
    return [shared | {"device": device} for device in known.devices]


_SYNTHID = "keys ngram_len context_history_size skip_first_ngram_calls"
_SGLANG = "default_enabled enforce_all"
DIALECTS = (
    Dialect(
        "vllm",
        "algorithm prf key key_file alpha context_width deduplicate_contexts deduplicate_contexts_max_history "
        "allow_target_only_watermarking enforce",
        _vllm,
    ),
    Dialect("transformers", f"{_SYNTHID} sampling_table_size sampling_table_seed debug_mode", _transformers_synthid),
    Dialect("transformers", "greenlist_ratio bias hashing_key seeding_scheme context_width", _transformers_greenred),
    Dialect("sglang", f"{_SGLANG} key key_b context_window mixing_probability max_probability", _sglang_gumbel),
    Dialect("sglang", f"{_SGLANG} {_SYNTHID} num_candidates", _sglang_synthid),
)
