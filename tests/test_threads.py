"""The other tests run with one thread."""

import json
import os
import subprocess
import sys

TOKENS = """
import json, wmprop
from wmprop import plugins
source = wmprop.load_model("synthetic")
corpora = [wmprop.generate(source, 64, name, key=7, length=8, epsilon=0.5) for name in plugins.names("method")]
print(json.dumps([[row.tolist() for row in corpus.tokens] for corpus in corpora]))
"""


def test_two_threads_draw_the_same_tokens_as_one(capsys):
    env = os.environ | {"NUMBA_NUM_THREADS": "2", "OMP_NUM_THREADS": "2"}
    with_two = subprocess.check_output([sys.executable, "-c", TOKENS], env=env, text=True)
    exec(TOKENS, {})
    assert json.loads(with_two) == json.loads(capsys.readouterr().out)
