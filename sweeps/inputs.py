"""Users' prompts and filler text, read and tokenised on the driver so that a bad file fails before any generation."""

from collections.abc import Iterator
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np

from sweeps.grid import Config
from sweeps.stages import Model, Stage, input_stage, token_arrays
from wmprop import hub, seeds
from wmprop.checks import InputError
from wmprop.documents.files import read_texts

MAX_TEXTS = 1_000_000
MAX_FILLER_TOKENS = 5_000_000
CHARACTERS_PER_TOKEN = 64  # far more than any tokenizer averages


def _stream(config: Config) -> Iterator[str]:
    try:
        import datasets
    except ImportError:
        raise InputError("prompts from the hub need the optional extra: pip install datasets") from None
    try:
        for row in datasets.load_dataset(config["dataset"], config["subset"], split=config["split"], streaming=True):
            if config["column"] not in row:
                raise LookupError(f"it has no column {config['column']!r}, only {list(row)}")
            yield row[config["column"]] or ""
    except (OSError, ValueError, LookupError, RuntimeError) as error:
        raise InputError(f"cannot stream the data set {config['dataset']}: {error}") from None


class Inputs:
    """Reads each file once for each tokenizer."""

    def __init__(self) -> None:
        self.tokenizer = cache(lambda model: hub.load_tokenizer(model.name, dict(model.options)["revision"]))
        self._texts: dict[str, list[str]] = {}

    def _endings(self, config: Config, needed: int) -> list[str]:
        from_hub = config["source"] == "hub"
        name = str((config, needed if from_hub else 0))
        if name not in self._texts:
            path = Path(str(config.get("path"))).expanduser()
            texts = islice(_stream(config), 2 * needed) if from_hub else read_texts(path, config["column"])
            keep = CHARACTERS_PER_TOKEN * int(config["length"])
            self._texts[name] = [text.strip()[-keep:] for text in islice(texts, MAX_TEXTS + 1)]
            if len(self._texts[name]) > MAX_TEXTS:
                raise InputError(f"{path} holds more than {MAX_TEXTS:,} prompts; take a sample of it")
        return self._texts[name]

    def prompts(self, config: Config, model: Model, seed: int, first: int, count: int, needed: int) -> Stage:
        """Numbers `first` to `first + count` of the distinct prompts, in an order that the seed decides."""
        texts, tokenizer = self._endings(config, needed), self.tokenizer(model)
        distinct: dict[tuple[int, ...], None] = {}
        for index in np.random.default_rng(seeds.derive(seed, "prompt order")).permutation(len(texts)):
            encoding = tokenizer.encode(texts[index], add_special_tokens=False)
            encoding.truncate(int(config["length"]), direction="left")
            if encoding.ids:
                distinct[tuple(tokenizer.post_process(encoding).ids)] = None
            if len(distinct) == needed:
                return input_stage(token_arrays(list(distinct)[first : first + count]))
        raise InputError(
            f"too few prompts: {config.get('path') or config['dataset']} has {len(distinct):,} distinct ones, and the "
            f"corpus and its held-out reference need {needed:,}; lower documents or reference.documents"
        )

    def filler(self, path: str, column: str, model: Model, length: int) -> Stage:
        if model.name == "synthetic":
            raise InputError("the synthetic model has no tokenizer, so it cannot take text from edit.path")
        documents, total = [], 0
        for text in read_texts(Path(path).expanduser(), column):
            documents.append(self.tokenizer(model).encode(text, add_special_tokens=False).ids)
            if (total := total + len(documents[-1])) >= max(MAX_FILLER_TOKENS, length):
                break
        if total < length:
            raise InputError(f"{path} holds {total:,} tokens, and splicing needs at least {length:,}")
        return input_stage(token_arrays(documents))
