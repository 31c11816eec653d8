import pytest
from helpers import write
from planning import SYNTHETIC, compute, plan

from sweeps.execution import work

KEY = 2**63 + 12345
CARELESS = """
from wmprop.watermark.schemes.gumbel import Gumbel
class Careless(Gumbel):
    def pivots(self, key, contexts, tokens):
        raise OverflowError(f"{key} ({key:#x}) is too large")
"""


def test_a_failure_does_not_quote_a_secret_key():
    write({"own.py": CARELESS, "mine/method/careless.yaml": "_target_: own.Careless"})
    with pytest.raises(AssertionError, match=r"OverflowError: \W+ is too large") as raised:
        compute(*SYNTHETIC, "method=careless", config_dir="mine", key=KEY)
    assert str(KEY) not in str(raised.value)


def test_stages_in_one_task_give_what_they_give_apart_and_a_failure_takes_only_what_needs_it():
    planned, apart = compute(*SYNTHETIC, "edit=delete", "edit_rate=0.1")
    tasks = [stage for stage in plan(*SYNTHETIC, "edit=delete", "edit_rate=1,0.1").to_run if not stage.model]
    texts = {stage.key: apart[stage.key] for stage in planned.stages if stage.model}
    outcomes = dict(zip(tasks, work.run_in_order(tasks, texts, "here"), strict=True))
    failed, passed = (outcome for stage, outcome in outcomes.items() if stage.kind == "evaluate")
    assert "no position is scored" in failed.message
    assert passed.notes["metrics"] == apart[planned.cells[0].stage.key].notes["metrics"]
    with pytest.raises(ValueError, match="read-only"):
        passed.arrays["cdf"][0] = 1
