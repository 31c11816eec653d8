"""The code that decides generated text. Text costs GPU hours, so it outlives every change that draws the same tokens.

That code has two parts, each with a fingerprint: the engine, which all schemes share, and a scheme's own sampling.
`same_text.json` maps the present fingerprints of the built-in parts to the earliest that drew the same tokens, or to
null if release 0.1.0 did. `python tests/golden.py` keeps it up to date.
"""

import json
from functools import cache
from pathlib import Path

from sweeps.code.index import CodeIndex
from sweeps.stages.base import Code
from wmprop.watermark.schemes.base import Scorer

SAME_TEXT = Path(__file__).with_name("same_text.json")
# A model picks one of these by name, so no import leads to them.
KERNELS = tuple(f"wmprop.generation.kernels.{name}" for name in ("cpu", "device", "triton_kernels"))
STARTS = ("sweeps.stages.generate.Generate", "sweeps.stages.prompts.SamplePrompts")
MODELS = ("sweeps.config.models.SyntheticModel", "sweeps.config.models.PretrainedModel")
ENGINE = (
    "wmprop.generation",
    "wmprop.watermark.keyed",
    "wmprop.watermark.repeats",
    "wmprop.seeds",
    "sweeps.stages.generate",
    "sweeps.stages.prompts",
    "sweeps.config.models",
)
# What release 0.1.0 put in the key of its text.
FIRST_VERSION = 1


def _in_engine(module: str) -> bool:
    return module.startswith(ENGINE)


def _in_scheme(module: str) -> bool:
    return not _in_engine(module) and module not in ("wmprop.checks", "wmprop.watermark.schemes.base")


def engine_fingerprint(index: CodeIndex) -> str:
    return index.fingerprint(*STARTS, *MODELS, *KERNELS, methods=("run", "load"), enters=_in_engine)


def sampling_fingerprint(index: CodeIndex, scheme: Scorer) -> str:
    return index.fingerprint(scheme, methods=("sample",), enters=_in_scheme)


@cache
def _same_text() -> dict[str, str | None]:
    return json.loads(SAME_TEXT.read_bytes())


def text_code(index: CodeIndex, scheme: Scorer | None = None) -> Code:
    fingerprints = (engine_fingerprint(index), *([sampling_fingerprint(index, scheme)] if scheme else []))
    earliest = [_same_text().get(fingerprint, fingerprint) for fingerprint in fingerprints]
    return Code(earliest if any(earliest) else FIRST_VERSION, fingerprints)
