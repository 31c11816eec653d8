"""Users' classes, named by `_target_`."""

import shutil

import pytest
from helpers import EXAMPLES, write
from planning import SYNTHETIC, keys, metrics, plan

from wmprop import InputError

MODULE = """
from dataclasses import dataclass
from wmprop import Estimate, Estimator
from wmprop.watermark.schemes.gumbel import Gumbel

class Halved(Estimator):
    def __init__(self, inner):
        self.inner = inner
    def estimate(self, pivots, reference):
        return Estimate(self.inner.estimate(pivots, reference).proportion / 2, details={"a = b": 1})

class Loose(Gumbel):
    def __init__(self, strength):
        self.strength = strength

@dataclass(frozen=True)
class Listed(Gumbel):
    weights: tuple = ()

class Fixed(Halved):
    def __init__(self):
        self.answer = ANSWER
"""
HALF = "half: {_target_: own.Halved, inner: {_target_: wmprop.estimation.estimators.ini.Ini, delta: 0.1}}"


def test_a_method_may_stand_under_its_name_as_an_estimator_does():
    shutil.copy(EXAMPLES / "my_module.py", ".")
    write(
        {
            "mine/method/flat.yaml": "{_target_: my_module.Lazy, effort: 0.5}",
            "mine/method/named.yaml": "named: {_target_: my_module.Lazy, effort: 0.9}",
        }
    )
    named = keys(*SYNTHETIC, "method=named", "method.named.effort=0.5", config_dir="mine")
    assert (
        keys(*SYNTHETIC, "method=flat", config_dir="mine")
        == named
        != keys(*SYNTHETIC, "method=named", config_dir="mine")
    )


def test_targets_nest_and_a_module_may_lie_among_the_configs():
    write(
        {
            "mine/own.py": MODULE,
            "mine/estimator/half.yaml": HALF,
            "mine/method/listed.yaml": "{_target_: own.Listed, weights: [1, 2]}",
        }
    )
    overrides = ["method=listed", "estimator=[ini,half]", "estimator.half.inner.delta=0.1,0.5", "length=99"]
    same, other = metrics(*SYNTHETIC, *overrides, config_dir="mine")
    assert same["half/estimate"] == same["ini/estimate"] / 2 != other["half/estimate"]
    assert same["half/a___b"] == 1


def test_the_next_sweep_in_one_process_reads_a_module_anew():
    write({"mine/estimator/x.yaml": "x: {_target_: own.Fixed}"})
    for answer in (0.25, 0.5):
        write({"own.py": MODULE.replace("ANSWER", str(answer))})
        assert (
            plan(*SYNTHETIC, "estimator=x", config_dir="mine").cells[0].stage.estimates[0].estimator.object.answer
            == answer
        )


@pytest.mark.parametrize(
    ("group", "config", "message"),
    [
        ("estimator", "x: {_target_: absent.Mine}", "No module named 'absent'; modules are looked for in"),
        ("estimator", "x: {_target_: own.Halved, outer: 1}", "unexpected keyword argument 'outer'"),
        ("estimator", "x: {_target_: broken.Mine}", "SyntaxError"),
        ("estimator", "x: {_target_: own.Listed}", "must give a wmprop.Estimator, not Listed"),
        ("estimator", "a=b: {_target_: own.Halved, inner: 1}", "must be letters and digits"),
        ("estimator", "x: {}", "unknown estimator 'x'"),
        ("method", "{_target_: own.Loose, strength: 1}", "must be a @dataclass"),
        ("edit", "{span: 3}", "needs the `name` of a built-in, or a `_target_`"),
    ],
)
def test_a_bad_target_is_named(group, config, message):
    write({"own.py": MODULE, "broken.py": "def (", f"mine/{group}/x.yaml": config})
    with pytest.raises(InputError, match=message):
        plan(*SYNTHETIC, f"{group}=x", config_dir="mine")
