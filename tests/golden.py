"""What small sweeps give today: the tokens of each scheme, and every metric of some cells.

`python tests/golden.py` writes them to golden.json anew. It also tells the cache, in sweeps/stages/same_text.json,
which changes of code left the tokens as they were, so that users keep their generated text.
"""

import json
import os
import tempfile
from pathlib import Path

import numpy as np
import torch
from planning import compute
from tiny_models import tiny

from sweeps.code.index import CodeIndex
from sweeps.digests import digest
from sweeps.stages import text_code
from wmprop import Watermark, plugins

GOLDEN = Path(__file__).resolve().with_name("golden.json")
ENGINE = "engine"
SCHEMES = {method: {"method": method, "keying": "vllm"} for method in plugins.names("method")}
SCHEMES |= {f"sglang {method}": {"method": method, "keying": "sglang"} for method in ("gumbel", "synthid")}
# A small vocabulary leaves few draws so close that another processor's rounding could turn them.
SIMULATED = "experiment=none model=synthetic model.vocabulary=50 documents=4 length=100"
MODELLED = "experiment=none model.name=gpt2-like model.dtype=float32 documents=3 length=60 prompts.length=6"
TEXTS = [
    f"{SIMULATED} top_k=0,20",
    f"{SIMULATED} top_p=0.8 temperature=0.7",
    f"{MODELLED} model.name=gpt2-like,llama-like",
]
TOKEN_EDITS = ("delete", "insert", "none", "splice", "substitute")
EVERY_ESTIMATOR = "estimator=[ini,ind,opt,wpl,adaptive]"
CELLS = [
    *(f"{SIMULATED} {EVERY_ESTIMATOR} method={method}" for method in plugins.names("method")),
    *(f"{SIMULATED} estimator=opt edit={edit} edit_rate=0.1" for edit in TOKEN_EDITS),
    f"{SIMULATED} {EVERY_ESTIMATOR} protocol=paper",
    f"{SIMULATED} mixing=pooled",
    f"{SIMULATED} corpus=binary mixing=pooled estimator=mle",
    f"{MODELLED} estimator=[adaptive,replay] epsilon=0.7",
]


def write_models():
    """Their weights come from NumPy, so that no release of torch or transformers changes them."""
    for kind in ("gpt2", "llama"):
        model, rng = tiny(kind, vocabulary=60), np.random.default_rng(0)
        for name, weight in sorted(model.named_parameters()):
            centre = 1 if weight.ndim == 1 and name.endswith("weight") else 0
            weight.data = torch.tensor(rng.normal(centre, 0.2, weight.shape), dtype=torch.float32)
        model.save_pretrained(f"{kind}-like")


def fingerprint(part):
    if part == ENGINE:
        return text_code.engine_fingerprint(CodeIndex())
    return text_code.sampling_fingerprint(CodeIndex(), Watermark.create(**SCHEMES[part], key=0).scheme)


def tokens(part):
    """A hash of what the engine writes without a watermark, or of what one scheme writes."""
    own = "epsilon=0" if part == ENGINE else "epsilon=0.8 method={method} keying={keying}".format(**SCHEMES[part])
    found = []
    for line in TEXTS:
        planned, results = compute(*f"{line} {own} estimator=ini per_document=false".split())
        texts = (results[stage.key].arrays for stage in planned.stages if stage.kind in ("prompts", "generate"))
        found += [{name: array.tolist() for name, array in arrays.items()} for arrays in texts]
    return digest(found)


def metrics(cell):
    planned, results = compute(*cell.split())
    return {name: float(f"{value:.6g}") for name, value in results[planned.cells[0].stage.key].notes["metrics"].items()}


def carry_over(before, now):
    """Gives each part its `since`: that of before where it draws the same tokens, and else its own fingerprint."""
    known = [part for part in now if part in before]
    differs = {part for part in known if now[part]["tokens"] != before[part]["tokens"]}
    if any(now[part]["fingerprint"] == before[part]["fingerprint"] for part in differs):
        differs.add(ENGINE)  # a scheme's own code is as it was, so a kernel has changed
    same = set(known) - differs
    return {
        part: found | {"since": before[part]["since"] if part in same else found["fingerprint"]}
        for part, found in now.items()
    }


def main():
    before = json.loads(GOLDEN.read_bytes())["text"]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write_models()
        now = {part: {"fingerprint": fingerprint(part), "tokens": tokens(part)} for part in (ENGINE, *SCHEMES)}
        text, cells = carry_over(before, now), {cell: metrics(cell) for cell in CELLS}
    GOLDEN.write_text(json.dumps({"text": text, "metrics": cells}, indent=1) + "\n")
    text_code.SAME_TEXT.write_text(
        json.dumps({one["fingerprint"]: one["since"] for one in text.values()}, indent=2) + "\n"
    )
    for part in before:
        if part in text and text[part]["since"] != before[part]["since"]:
            print(f"{part} draws other tokens now: users' text will be generated again. Say so in CHANGELOG.md.")


if __name__ == "__main__":
    main()
