import pytest
from helpers import write
from planning import SYNTHETIC, compute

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
