"""`sweeps.run`, as far as its plan. tests/e2e/test_own_code.py runs it through."""

import pytest

import sweeps
from wmprop import InputError
from wmprop.edits.splice import Splice
from wmprop.estimation.estimators.opt import Opt

DRY = "experiment=none model=synthetic dry_run=true"


def test_objects_get_names_of_their_own():
    cells = sweeps.run(
        f"{DRY} seed=1,2", estimator=["opt", Opt(9), Opt(7)], edit={"short": Splice(5), "long": Splice(50)}
    ).cells
    assert set(cells["estimator"]) == {"opt,opt_2,opt_3"}
    assert (set(cells["estimator.opt_2.bins"]), set(cells["estimator.opt_3.bins"])) == ({9}, {7})
    assert set(zip(cells["edit"], cells["seed"], strict=True)) == {("short", 1), ("short", 2), ("long", 1), ("long", 2)}


def test_an_option_of_a_plain_object_can_be_swept():
    assert sweeps.run(f"{DRY} estimator.opt.bins=5,6", estimator=Opt(9)).cells["estimator.opt.bins"].tolist() == [5, 6]


@pytest.mark.parametrize(
    ("overrides", "objects", "message"),
    [
        ("estimator=ini", {"estimator": Opt()}, "given twice"),
        ("", {"estimator": Opt}, "an instance of wmprop.Estimator"),
        ("", {"edit": {"../x": Splice()}}, "letters, digits and underscores"),
        ("--config-dir x", {}, "x is not a folder"),
        ("", {"config_path": "y"}, "y is not a folder"),
    ],
)
def test_a_misuse_is_named(overrides, objects, message):
    with pytest.raises(InputError, match=message):
        sweeps.run(f"{DRY} {overrides}", **objects)
