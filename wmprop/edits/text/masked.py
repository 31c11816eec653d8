"""Finds a word's synonym in its sentence with a masked model, which by itself knows only what fits the place."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import transformers

from wmprop.edits.text import english, pretrained, prose
from wmprop.edits.text.prose import Change, Span

SENTENCES_A_BATCH = 12
CONTEXT = 8
"""The words on each side of a mask."""
SHORTLIST = 16
OPPOSITE = "Is it {word} or {mask}?"
"""A model fills this with the word's opposite or its counterpart."""
# Model-tuned, by reading the choices of roberta-base on six chat answers and news texts.
LIKENESS_WEIGHT, OPPOSITE_WEIGHT = 15.0, 1.5
LIKELY_OPPOSITE, UNFITTING = -5.0, -8.0  # the log-probabilities at which a penalty starts


class Suggestion(NamedTuple):
    score: float
    change: Change


class _Word(NamedTuple):
    sentence: int
    span: Span
    position: int
    token: int


class MaskedModel:
    def __init__(self, name: str, revision: str | None, device: str | None) -> None:
        self.model, self.tokenizer = pretrained.load(transformers.AutoModelForMaskedLM, name, revision, device)
        self.whole_words = self._whole_words()
        """By token, those that can replace or be replaced."""
        self.spellings = list(self.whole_words.values())
        self.columns = torch.tensor(list(self.whole_words), device=self.model.device)
        embeddings = self.model.get_input_embeddings().weight.float()
        self.directions = torch.nn.functional.normalize(embeddings - embeddings.mean(0), dim=1).to(self.model.dtype)

    def _whole_words(self) -> dict[int, str]:
        decoded = self.tokenizer.backend_tokenizer.decode_batch([[token] for token in range(len(self.tokenizer))])
        spellings = sorted({text.strip() for text in decoded if english.is_content_word(text.strip())})
        encoded = self.tokenizer([" " + spelling for spelling in spellings], add_special_tokens=False).input_ids
        return {tokens[0]: spelling for tokens, spelling in zip(encoded, spellings, strict=True) if len(tokens) == 1}

    def suggest(self, sentences: Sequence[str]) -> list[list[Suggestion]]:
        """For each sentence, the best replacement for each word that has one."""
        found: list[list[Suggestion]] = [[] for _ in sentences]
        for batch in pretrained.batches(sentences, SENTENCES_A_BATCH):
            for row, suggestion in self._suggest([sentences[index] for index in batch]):
                found[batch[row]].append(suggestion)
        return found

    def _suggest(self, sentences: list[str]) -> list[tuple[int, Suggestion]]:
        encoded = self._encode(sentences)
        words = [
            _Word(row, span, position, token)
            for row, sentence in enumerate(sentences)
            for span in prose.words_in(sentence, Span(0, len(sentence)))
            if english.stands_free(sentence, span)
            and (position := encoded.char_to_token(row, span.start)) is not None
            and self.whole_words.get(token := encoded.encodings[row].ids[position]) == span.of(sentence)
        ]
        if not words:
            return []
        # Each is (words, whole words). Where the model sees the word, its runners-up are near in sense.
        seen = self._predict(encoded, [word.sentence for word in words], [word.position for word in words])
        fitting = self._fill([self._masked(sentences[word.sentence], word.span) for word in words])
        mask = self.tokenizer.mask_token
        opposite = self._fill([OPPOSITE.format(word=self.whole_words[word.token], mask=mask) for word in words])
        likeness = (self.directions[[word.token for word in words]] @ self.directions[self.columns].T).float()
        scores = (seen + fitting) / 2 + LIKENESS_WEIGHT * likeness
        scores -= OPPOSITE_WEIGHT * (opposite - LIKELY_OPPOSITE).clamp(min=0)
        scores -= (UNFITTING - fitting).clamp(min=0)
        best, found = scores.topk(min(SHORTLIST, len(self.spellings))), []
        for word, values, columns in zip(words, best.values.tolist(), best.indices.tolist(), strict=True):
            for score, column in zip(values, columns, strict=True):
                if english.can_replace(sentences[word.sentence], word.span, self.spellings[column]):
                    found.append((word.sentence, Suggestion(score, Change(word.span, self.spellings[column]))))
                    break
        return found

    def _masked(self, sentence: str, word: Span) -> str:
        before, after = sentence[: word.start].split(" "), sentence[word.end :].split(" ")
        return " ".join(before[-CONTEXT - 1 :]) + self.tokenizer.mask_token + " ".join(after[: CONTEXT + 1])

    def _encode(self, texts: list[str]) -> transformers.BatchEncoding:
        return self.tokenizer(texts, padding=True, truncation=True, return_tensors="pt").to(self.model.device)

    def _fill(self, texts: list[str]) -> torch.Tensor:
        encoded = self._encode(texts)
        positions = (encoded.input_ids == self.tokenizer.mask_token_id).int().argmax(1)
        return self._predict(encoded, list(range(len(texts))), positions.tolist())

    def _predict(self, encoded: transformers.BatchEncoding, rows: list[int], positions: list[int]) -> torch.Tensor:
        """(places, whole words): log-probabilities. The output layer, a third of the work, sees only those places."""
        head = self.model.get_output_embeddings()
        with head.register_forward_pre_hook(lambda _, inputs: inputs[0][rows, positions]), torch.inference_mode():
            return self.model(**encoded).logits.float().log_softmax(-1)[:, self.columns]
