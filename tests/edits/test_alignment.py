"""The truth from two texts alone, against the edits' own record and against the pivots."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wmprop
from wmprop import plugins
from wmprop.edits.alignment import FOREIGN_STRETCH, PIECE, align, in_passage, intact
from wmprop.edits.base import FOREIGN

WIDTH = 4
TEXTS = {
    "zipf": lambda rng: rng.zipf(1.2, 500) % 50_000,
    "small vocabulary": lambda rng: rng.integers(30, size=500),
    "loop": lambda rng: np.concatenate([rng.integers(1000, size=100), np.resize(rng.integers(1000, size=23), 400)]),
}


def edited_texts(text, name, rate):
    for rng in map(np.random.default_rng, range(12)):
        original = TEXTS[text](rng)
        yield original, *plugins.build("edit", name, {}).apply(original, rate, rng, original.max() + 1)


@pytest.mark.parametrize("rate", [0.05, 0.25, 0.5])
@pytest.mark.parametrize("name", ["substitute", "insert", "delete"])
@pytest.mark.parametrize("text", TEXTS)
def test_the_truth_is_the_exact_one(text, name, rate):
    wrong_tokens, passage_errors = [], []
    for original, edited, origins in edited_texts(text, name, rate):
        before, after = (wmprop.score(tokens, key=1, context_width=WIDTH) for tokens in (original, edited))
        passage = np.arange(len(original)) >= 50
        watermarked = before.flat_scored & passage
        carries = np.isin(after.flat, before.flat[watermarked])
        wrong_tokens.append((intact(original, watermarked, edited, WIDTH) != carries)[after.flat_scored].mean())
        passage_errors.append(in_passage(passage, align(original, edited)).mean() - in_passage(passage, origins).mean())
    assert np.mean(wrong_tokens) <= 0.001 and abs(np.mean(passage_errors)) <= 0.005


@pytest.mark.parametrize("name", ["substitute", "insert", "delete"])
def test_the_origins_are_the_edits_own(name):
    right = [align(original, edited) == origins for original, edited, origins in edited_texts("zipf", name, 0.25)]
    assert np.concatenate(right).mean() > 0.97  # which of two equal neighbours was deleted, nothing can tell


@given(st.lists(st.integers(0, 3), max_size=40), st.lists(st.integers(0, 3), max_size=40))
def test_any_two_texts_align_equal_tokens(first, second):
    original, edited = np.array(first, np.int32), np.array(second, np.int32)
    origins, everywhere = align(original, edited), np.ones(len(first), bool)
    assert np.array_equal(original[origins[origins != FOREIGN]], edited[origins != FOREIGN])
    assert len(in_passage(everywhere, origins)) == len(intact(original, everywhere, edited, WIDTH)) == len(second)


def test_moved_sentences_keep_their_truth():
    original = np.arange(90)
    origins = np.concatenate([original[60:], original[:60]])
    origins[[10, 28, 32]] = FOREIGN
    edited = np.where(origins == FOREIGN, 999, origins)
    assert np.array_equal(align(original, edited), origins)
    assert np.array_equal(in_passage(original >= 60, origins), np.arange(90) < 30)


def test_a_loop_carries_the_watermark_once_even_if_its_first_round_is_broken():
    original = np.tile(np.arange(10), 3)
    watermarked, edited = np.arange(30) < 10 + WIDTH, np.where(np.arange(30) == 5, 99, original)
    assert np.flatnonzero(intact(original, watermarked, edited, WIDTH)).tolist() == [4, *range(10, 14), *range(15, 20)]


@pytest.mark.parametrize(("pasted", "outside"), [(FOREIGN_STRETCH - 1, 0), (FOREIGN_STRETCH, FOREIGN_STRETCH)])
@pytest.mark.parametrize("place", [0, 20, 50])
def test_only_a_long_foreign_stretch_interrupts_a_passage(pasted, outside, place):
    found = in_passage(np.ones(50, bool), np.insert(np.arange(50), place, [FOREIGN] * pasted))
    assert np.flatnonzero(~found).tolist() == list(range(place, place + outside))


def test_tokens_that_match_by_chance_do_not_make_a_rewritten_stretch_a_passage():
    origins = np.arange(100)
    origins[30:70] = np.where(origins[30:70] % 6 == 2, origins[30:70], FOREIGN)
    assert not in_passage(np.ones(100, bool), origins)[33:68].any()


def test_a_long_loop_aligns_in_pieces():
    original = np.resize(np.arange(17), 10 * PIECE)
    edited, _ = plugins.build("edit", "delete", {}).apply(original, 0.2, np.random.default_rng(0), 17)
    assert (align(original, edited) != FOREIGN).mean() > 0.98
