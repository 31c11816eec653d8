"""Models that apply one instruction to many sentences. They take the likeliest token, so they need no seed."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
import transformers

from wmprop.edits.text import pretrained
from wmprop.generation.api import complete, load_model

SENTENCES_A_BATCH = 32
MOST_TOKENS = 256
"""Of a sentence. One that has more is no prose."""

Examples = Sequence[tuple[str, str]]


class Writer(ABC):
    def write(self, instruction: str, sentences: list[str], examples: Examples = ()) -> list[str]:
        """One line for each sentence; an empty one where the sentence is empty or the model does not finish."""
        sizes = {sentence: self._size(sentence) for sentence in sentences if sentence}
        limits = {sentence: 2 * size + 10 for sentence, size in sizes.items() if size <= MOST_TOKENS}
        answers = dict(zip(limits, self._answers(instruction, limits, examples), strict=True))
        return [answers.get(sentence, "").strip().partition("\n")[0].strip() for sentence in sentences]

    @abstractmethod
    def _size(self, sentence: str) -> int: ...

    @abstractmethod
    def _answers(self, instruction: str, limits: dict[str, int], examples: Examples) -> list[str]:
        """`limits` holds each sentence with the most tokens of its answer."""


class ChatWriter(Writer):
    def __init__(self, name: str, revision: str | None, device: str | None, memory_share: float) -> None:
        self.source = load_model(name, revision=revision, device=device, memory_share=memory_share)

    def _size(self, sentence: str) -> int:
        return len(self.source.encode(sentence))

    def _answers(self, instruction: str, limits: dict[str, int], examples: Examples) -> list[str]:
        def asking(sentence: str) -> dict[str, str]:
            return {"role": "user", "content": f"{instruction}\n{sentence}"}

        shown = [turn for old, new in examples for turn in (asking(old), {"role": "assistant", "content": new})]
        answers = complete(self.source, [[*shown, asking(sentence)] for sentence in limits], list(limits.values()))
        return [answer.text if answer.ended else "" for answer in answers]


class T5Writer(Writer):
    """It is shown no examples."""

    def __init__(self, name: str, revision: str | None, device: str | None) -> None:
        self.model, self.tokenizer = pretrained.load(transformers.AutoModelForSeq2SeqLM, name, revision, device)

    def _size(self, sentence: str) -> int:
        return len(self.tokenizer(sentence, verbose=False).input_ids)

    def _answers(self, instruction: str, limits: dict[str, int], examples: Examples) -> list[str]:
        sentences, answers, tokenizer = list(limits), {}, self.tokenizer
        for batch in pretrained.batches(sentences, SENTENCES_A_BATCH):
            own = [sentences[index] for index in batch]
            prompts = tokenizer([f"{instruction} {sentence}" for sentence in own], padding=True, return_tensors="pt")
            with torch.inference_mode():
                rows = self.model.generate(
                    **prompts.to(self.model.device),
                    max_new_tokens=max(limits[sentence] for sentence in own),
                    do_sample=False,
                    num_beams=1,
                )
            for sentence, row in zip(own, rows[:, 1:].tolist(), strict=True):
                # A letter that T5 lacks comes out as its unknown token.
                is_whole = tokenizer.eos_token_id in row[: limits[sentence]] and tokenizer.unk_token_id not in row
                answers[sentence] = tokenizer.decode(row, skip_special_tokens=True) if is_whole else ""
        return [answers[sentence] for sentence in sentences]
