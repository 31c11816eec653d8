import sys

import pytest


@pytest.fixture(autouse=True)
def in_a_fresh_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield
    for name, module in list(sys.modules.items()):  # the next test may write a module of the same name
        if str(tmp_path) in str(vars(module).get("__file__") if module else ""):
            del sys.modules[name]
