import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import wmprop
from wmprop.estimation.repetition import UNJUDGED, Repetition


def origins(tokens):
    found = Repetition.find(wmprop.score(tokens, key=1)).origins
    return np.arange(len(tokens)) if found is None else found


def test_a_copy_points_at_its_first_occurrence_and_a_set_phrase_does_not():
    tokens = np.r_[0:100, 20:60, 200:230, 70:77, 300:330]
    assert origins(tokens).tolist() == [*range(100), *range(20, 61), *range(141, len(tokens))]


def test_set_phrases_from_all_over_are_no_copy():
    # Each context of the last part stood before, each in another place.
    rng = np.random.default_rng(0)
    last = rng.integers(1000, size=40)
    tokens = np.concatenate([*(np.r_[last[start : start + 4], 2000 + start] for start in rng.permutation(37)), last])
    assert not wmprop.score(tokens, key=1).flat_scored[-36:].any()
    assert origins(tokens).tolist() == list(range(len(tokens)))


def test_padding_is_unjudged():
    found = origins(np.r_[0:50, [99] * 40])
    assert found[:50].tolist() == list(range(50))
    assert (found[51:] == UNJUDGED).all()


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(1, 40), st.integers(1, 4)), min_size=1, max_size=6))
def test_no_character_is_lost_and_an_origin_is_no_copy(pieces):
    tokens = np.concatenate([np.tile(np.arange(start, start + length), times) for start, length, times in pieces])
    found, sizes = origins(tokens), np.arange(len(tokens), dtype=np.float32) % 7
    moved, unjudged = Repetition.find(wmprop.score(tokens, key=1)).move_to_origins(sizes)
    assert moved.sum() + unjudged == sizes.sum()
    assert (found <= np.arange(len(tokens))).all()
    assert np.array_equal(found[found[found != UNJUDGED]], found[found != UNJUDGED])
