"""Texts for the tests of real documents."""

import random
from functools import cache

import wmprop
from wmprop import hub

GPT2 = "openai-community/gpt2"  # distilgpt2 too often writes nothing but line breaks
KEY = 918273645546
PLAIN = (
    "Our kitchen faces north, so the herbs on the sill never did well.\nLast spring we moved them to a shelf by the "
    "back door, where they get three hours of sun; the basil has doubled, the thyme is holding on, and the mint, as "
    "mint does, is trying to take over.\n\nNext year we may try tomatoes, if the café next door lends us its pots.\n"
)
WORDS = (
    "river garden window office letter market winter bridge coffee yellow simple travel forest number silver engine "
    "little animal morning station flower figure people island follow summer pocket church bottle gentle doctor café"
)


@cache
def tokenizer():
    return hub.load_tokenizer(GPT2)


@cache
def answer():
    """By a real model, wholly watermarked."""
    model = wmprop.load_model(GPT2, dtype="float32")
    return tokenizer().decode(
        wmprop.generate(model, ["The city council voted on Monday to"], key=KEY, length=120).tokens[0].tolist()
    )


def essay():
    return PLAIN + answer()


@cache
def written(watermark=None, words=200, seed=0, paragraph="\n\n"):
    """Sentences of common words, with quotes and paragraphs. With a watermark, each is the best of six by its pivot."""
    rng, text = random.Random(seed), ""
    for _ in range(words):
        choices = rng.sample(WORDS.split(), 6)
        if not text.endswith((".", paragraph)) and text:
            choices = [f" {word}" for word in choices]
        else:
            choices = [" " * text.endswith(".") + word.capitalize() for word in choices]
        if watermark and len(text) > 40:
            pivots = watermark.score([tokenizer().encode(text[-80:] + word).ids for word in choices])
            choices = [choices[pivots.flat[pivots.offsets[1:] - 1].argmax()]]
        text += choices[0] + rng.choices(["", "'s", ",", ".", "." + paragraph], [38, 3, 2, 3, 1.5])[0]
    return text.strip()


def marked(words=200, seed=0, paragraph="\n\n"):
    return written(wmprop.Watermark.create(key=KEY), words, seed, paragraph)


def covered(spans, start, end):
    """The share of these characters that the spans hold."""
    return sum(max(min(last, end) - max(first, start), 0) for first, last in spans) / (end - start)
