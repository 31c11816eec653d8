"""Text as it arrives: what editors, mail and PDFs did is undone, and what the model wrote is kept."""

import textwrap
import unicodedata

import numpy as np
import pytest
from essays import KEY, PLAIN, covered, marked, tokenizer, written
from hypothesis import given
from hypothesis import strategies as st

import wmprop
from wmprop.documents import tokens
from wmprop.documents.readings import LIKELIEST, Reading


def wrapped(text, width=72, prefix=""):
    return "\n".join(prefix + part for line in text.split("\n") for part in textwrap.wrap(line, width) or [""])


def hyphenated(text):
    return wrapped(text, 60).replace("\nwin", " win-\n").replace("\nsum", " sum-\n").replace("\nf", " f-\n")


ARRIVALS = {
    "line ends": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "curly quotes": lambda text: text.replace("'", "\u2019"),
    "wrapped lines": wrapped,
    "mail quoting": lambda text: wrapped(text, 60, "> ").replace("\n", "\r\n"),
    "hyphenation": hyphenated,
    "ligatures": lambda text: text.replace("fi", "\ufb01").replace("fl", "\ufb02"),
    "decomposed letters": lambda text: unicodedata.normalize("NFD", text),
    "no-break spaces": lambda text: text.replace(" s", "\xa0s"),
    "invisible characters": lambda text: text.replace("er", "e\xadr"),
    "spaces at line ends": lambda text: text.replace("\n", " \n"),
    "double spaces": lambda text: text.replace(". ", ".  "),
    "paragraph breaks": lambda text: text.replace("\n\n", "\n"),
}


@pytest.fixture(scope="module")
def estimator():
    return wmprop.TextEstimator(tokenizer(), key=KEY)


@pytest.mark.parametrize("change", ARRIVALS)
def test_a_changed_text_gives_the_result_of_the_clean_one(estimator, change):
    clean = f"{written()}\n\n{marked(400)}"
    text = ARRIVALS[change](clean)
    result, expected = estimator.estimate(text), estimator.estimate(clean)
    assert (change in result.reading, expected.reading) == (True, ())
    assert result.proportion == pytest.approx(expected.proportion, abs=0.03)
    start = len(ARRIVALS[change](written()))
    assert covered(result.spans, start, len(text)) > 0.95 > 0.1 > covered(result.spans, 0, start)


@pytest.mark.parametrize("paragraph", ["\r\n", " \n", "\xa0\n"])
def test_what_the_model_itself_wrote_is_kept(estimator, paragraph):
    text = marked(400, paragraph=paragraph)
    result = estimator.estimate(text)
    assert result.reading == ()
    assert result.scored_tokens == wmprop.score(tokenizer().encode(text).ids, key=KEY).scored_tokens


def test_the_models_spaces_are_kept_while_an_editors_line_ends_are_undone(estimator):
    assert estimator.estimate(marked(400, paragraph="  \n").replace("\n", "\r\n")).reading == ("line ends",)


@pytest.mark.parametrize("text", ["한국어 문장", "கொண்டு", "がぎぐ", "ἄνθρωπος", "Tiếng Việt", "أحمد", "ёй"])
def test_every_script_is_composed(text):
    decomposed = unicodedata.normalize("NFD", text)
    assert decomposed != text == Reading.of(decomposed, LIKELIEST).text


def test_chinese_lines_are_joined_without_spaces():
    text = "春天来了花园里的花都开了，孩子们在河边放风筝" * 5 + "。"  # noqa: RUF001
    assert Reading.of("\n".join(textwrap.wrap(text, 25)), LIKELIEST).text == text


def test_lists_and_short_lines_stay_as_they_are():
    text = f"{PLAIN}A heading\n- the first item of a list\n- the other item of a list\n1. One\n2. Two"
    assert Reading.of(wrapped(text, 50), LIKELIEST).text == text


PIECES = [
    "a",
    " word",
    "\n",
    "\r\n",
    "  ",
    "é",
    "e\u0301",
    "\u2019",
    "\ufb01",
    "\xad",
    "\xa0",
    "…",
    "> ",
    "-\nb",
    "日本",
]


@given(st.lists(st.sampled_from(PIECES), max_size=10).map("".join))
def test_the_weights_of_all_readings_sum_to_one(text):
    weights, waiting = {}, [frozenset()]
    while waiting:
        reading = Reading.of(text, waiting.pop())
        if reading.undone not in weights:
            weights[reading.undone] = reading.weight
            waiting += [{*reading.undone} ^ {name} for name in reading.seen]
    assert sum(weights.values()) == pytest.approx(1)


@given(st.lists(st.sampled_from(["a", " word", "\n", "é", "日本", "🙂", ".", "한"]), max_size=12), st.booleans())
def test_token_offsets_point_into_the_text_as_given(pieces, bom):
    def saved(text):
        return unicodedata.normalize("NFD", text).replace(" ", "\xa0").replace("\n", "\r\n")

    clean = "".join(pieces).strip()
    text = "\ufeff\r\n" * bom + saved(clean) + " \n\n"
    (ids, offsets), encoding = Reading.of(text, LIKELIEST).tokenize(tokenizer()), tokenizer().encode(clean)
    assert ids.tolist() == encoding.ids
    assert [text[start:end] for start, end in offsets] == [saved(clean[start:end]) for start, end in encoding.offsets]


def test_a_long_text_is_tokenized_in_windows_as_it_would_be_whole(monkeypatch):
    text = (PLAIN + "春天来了🙂花园里的花都开了" * 9 + written()) * 3
    monkeypatch.setattr(tokens, "WINDOW", 301)
    (ids, offsets), whole = tokens.tokenize(tokenizer(), text), tokenizer().encode(text)
    assert ids.tolist() == whole.ids
    assert np.array_equal(offsets, whole.offsets)
