"""Users' own classes, as objects in Python."""

from dataclasses import dataclass

import pytest
from helpers import synthetic

import wmprop
from wmprop import Estimate, Estimator, InputError, plugins


class Constant(Estimator):
    def __init__(self, answer):
        self.answer = answer

    def estimate(self, pivots, reference):
        return self.answer


def test_an_estimator_object_gets_the_common_test_and_count():
    pivots, _ = synthetic()
    result = wmprop.estimate(pivots, estimator=Constant(Estimate(0.25)))
    assert (result.proportion, result.scored_tokens, result.p_value < 1e-9) == (0.25, pivots.scored_tokens, True)
    assert len(wmprop.estimate_each(pivots, estimator=Constant(Estimate(0.25)))) == len(pivots)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimator": Constant}, "an instance of wmprop.Estimator"),
        ({"estimator": Constant(0.25)}, "must return a wmprop.Estimate, not float"),
        ({"estimator": Constant(Estimate(0.25)), "bins": 3}, "holds its own options, so drop bins"),
    ],
)
def test_a_misused_object_is_named(options, message):
    with pytest.raises(InputError, match=message):
        wmprop.estimate(synthetic()[0], **options)


def test_options_that_a_class_lacks_or_needs_are_named():
    @dataclass
    class Needy:
        size: int

    with pytest.raises(InputError, match="needy has no option 'seize'; it takes size"):
        plugins.configure(Needy, "needy", {"seize": 1})
    with pytest.raises(InputError, match="needy is missing a required argument: 'size'"):
        plugins.configure(Needy, "needy", {})
