"""Edits of text: what they may touch, how much they change, and what real models make of it."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import OSA

from wmprop import Edit, InputError
from wmprop.edits.paraphrase import Paraphrase
from wmprop.edits.text import english, prose
from wmprop.edits.text.api import edit_texts, rewrite_all
from wmprop.edits.text.writers import T5Writer, Writer
from wmprop.edits.translate import Translate

CODE = "```python\nprint the total. Then stop here.\n```"
ANSWER = (
    "## Why sleep matters to you\r\n\r\n"
    "Dr. Lee, of the U.S. Navy, slept 7.5 hours.  “Was it really enough?” It was.\n\n"
    "1. **Keep a schedule:** Go to bed at ten.\n"
    "    - Call `set_alarm(seven)` or see https://example.org/sleep tonight.\n"
    f"{CODE}\n"
    "| one cell | and another cell |\n"
    "    return the value\n"
    "Write to me@example.org about os.path and snake_case, or don't"
)
PLAIN = "Sleep plays a crucial role in health. Prices rose quickly, and many small firms lost their customers."


def test_sentences_leave_out_markup_and_code():
    assert [span.of(ANSWER) for span in prose.sentences(ANSWER)] == [
        "Dr. Lee, of the U.S. Navy, slept 7.5 hours.",
        "“Was it really enough?”",
        "Go to bed at ten.",
        "Call `set_alarm(seven)` or see https://example.org/sleep tonight.",
        "Write to me@example.org about os.path and snake_case, or don't",
    ]


def test_text_that_runs_on_is_cut_into_sentences_that_a_model_can_read():
    text = "and so " * prose.LONGEST_SENTENCE
    assert [len(span.of(text).split()) for span in prose.sentences(text)] == [prose.LONGEST_SENTENCE] * 2


def test_typos_spare_code_addresses_and_white_space():
    (edited,) = edit_texts([ANSWER], "typo", 1.0)
    kept = [CODE, "`set_alarm(seven)`", "https://example.org/sleep", "me@example.org", "os.path", "snake_case", "7.5"]
    assert all(part in edited for part in [*kept, "| one cell | and another cell |", "    return the value"])
    assert re.findall(r"\s+", edited) == re.findall(r"\s+", ANSWER) and "schedule" not in edited


@given(st.lists(st.text("abcQé", min_size=1, max_size=6), max_size=30), st.floats(0, 1), st.integers(0, 99))
def test_typos_make_one_slip_in_that_share_of_words(words, rate, seed):
    (edited,) = edit_texts([" ".join(words)], "typo", rate, seed=seed)
    slips = [OSA.distance(*pair) for pair in zip(words, edited.split(), strict=True)]
    assert set(slips) <= {0, 1} and abs(sum(slips) - rate * len(words)) < 1.001


@given(st.text("aB .\n`*-1|#>'"))
def test_spans_never_overlap_or_cross_lines(text):
    for spans in (prose.words(text), prose.sentences(text)):
        assert np.all(np.diff(np.ravel(spans)) >= 0) and not any("\n" in span.of(text) for span in spans)


@pytest.mark.parametrize(
    ("word", "other", "allowed"),
    [
        ("safe", "secure", True),
        ("safe", "unsafe", False),
        ("safe", "safer", False),
        ("increased", "decreased", False),
        ("slept", "sleep", False),
        ("make", "made", False),
        ("small", "immense", False),  # after "a"
        ("firms", "company", False),
        ("good", "fine", False),  # it stands there already
    ],
)
def test_what_may_replace_a_word(word, other, allowed):
    assert english.can_replace(f"A {word} and fine one.", prose.Span(2, 2 + len(word)), other) == allowed


def test_a_masked_model_gives_synonyms_and_higher_rates_add_to_lower_ones():
    model = "distilbert/distilroberta-base"
    few, many = (edit_texts([PLAIN, "", CODE], "synonym", rate, model=model) for rate in (3 / 17, 6 / 17))
    assert few[1:] == many[1:] == ["", CODE]
    few, many = ({*zip(PLAIN.split(), one[0].split(), strict=True)} for one in (few, many))
    few, many = ({(old, new) for old, new in pairs if old != new} for pairs in (few, many))
    assert (len(few), len(many)) == (3, 6) and few < many
    assert {("quickly,", "rapidly,"), ("crucial", "vital")} <= many


def test_a_chat_model_paraphrases_within_the_layout():
    items = ["- The first day was pure magic.", "- Sleep plays a crucial role in health.", "- Prices rose quickly."]
    (edited,) = edit_texts(["\n".join([*items, CODE])], "paraphrase", 1, model="HuggingFaceTB/SmolLM2-135M-Instruct")
    lines = edited.removesuffix("\n" + CODE).split("\n")
    assert [line[:2] for line in lines] == ["- "] * 3 and lines != items and "sleep" in lines[1].lower()


def test_a_t5_model_answers_each_sentence_in_its_place():
    sentences = ["The house is very old and small.", "", "Thank you.", "no " * 300]
    answers = T5Writer("google-t5/t5-small", None, "cpu").write("translate English to German:", sentences)
    assert "Haus" in answers[0] and "Dank" in answers[2] and answers[1] == answers[3] == ""


class Scripted(Writer):
    def __init__(self, answers):
        self.answers, self.asked = answers, []

    def _size(self, sentence):
        return 1

    def _answers(self, instruction, limits, examples):
        self.asked += limits
        return [self.answers[sentence] for sentence in limits]


def test_the_rate_is_met_from_the_sentences_on_which_the_model_did_not_fail():
    answers = {
        "This one is copied.": '"This one is copied."',
        "This one rambles on.": "On and on. " * 9,
        "Now call `stop` twice.": "Now halt it two times.",
        "This one is good.": "That is fine.\nI hope this helps!",
        "So is this one.": "This too is fine.",
    }
    text, edit = " ".join(answers), Paraphrase()
    (changes,) = edit.propose(Scripted(answers), [text])
    edited = edit.accept(text, changes, 0.4, np.random.default_rng(0))
    assert edited == " ".join([*list(answers)[:3], "That is fine. This too is fine."])


@given(st.lists(st.lists(st.integers(0, 30), max_size=12), max_size=4), st.floats(0, 1), st.integers(0, 99))
def test_one_rate_asks_only_for_its_own_sentences_and_gives_what_a_sweep_does(numbers, rate, seed):
    fails = {f"It is number {number}.": number % 3 == 0 for number in range(31)}
    answers = {old: old if failed else old.replace("It is", "That was") for old, failed in fails.items()}
    texts, writer = [" ".join(list(answers)[number] for number in text) for text in numbers], Scripted(answers)

    class Own(Paraphrase):
        def loaded(self):
            return writer

    edited = edit_texts(texts, Own(), rate, seed=seed)
    assert edited == rewrite_all(Own(), texts, rate, seed, Own().propose(Scripted(answers), texts))
    assert all(fails[old] or answers[old] in "".join(edited) for old in writer.asked)
    assert len(set(writer.asked)) == len(writer.asked)


def test_a_round_trip_must_leave_the_language_and_come_back():
    answers = {"It is old.": "Es ist alt.", "Es ist alt.": "It is aged.", "It is new.": "It is new."}
    answers |= {"It is red.": "Es ist rot.", "Es ist rot.": "Es ist rot."}
    sentences = ["It is old.", "It is new.", "It is red."]
    assert Translate().rewritten(Scripted(answers), sentences) == ["It is aged.", "", ""]


class Silent(Edit):
    def rewrite(self, text, rate, rng):
        pass


@pytest.mark.parametrize(
    ("texts", "edit", "options", "message"),
    [
        ("one text", "typo", {}, "a list of strings"),
        ([PLAIN], "delete", {}, "edits tokens"),
        ([PLAIN], Silent(), {}, "must return a string, not NoneType"),
        ([PLAIN], "translate", {"language": "de"}, "its English name"),
        ([PLAIN], "translate", {"language": "english"}, "other than the text's own"),
        ([PLAIN], "synonym", {"model": None}, "are names"),
    ],
)
def test_bad_input_is_named(texts, edit, options, message):
    with pytest.raises(InputError, match=message):
        edit_texts(texts, edit, 0.1, **options)
