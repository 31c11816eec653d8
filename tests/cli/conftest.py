import json
import shutil
import sys
from pathlib import Path

import pytest
from essays import GPT2, KEY

from wmprop import cli


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs the command in a folder that holds key.txt. It gives standard output, or after a failure all output."""
    monkeypatch.chdir(tmp_path)
    Path("key.txt").write_text(f"\ufeff{KEY}\r\n", "utf-8")

    def run(*arguments, code=0):
        monkeypatch.setattr(sys, "argv", ["wmprop", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        out, run.errors = capsys.readouterr()
        everything = f"{out}{run.errors}{stop.value.code}"
        assert (1 if isinstance(stop.value.code, str) else stop.value.code) == code, everything
        assert str(KEY) not in everything
        return out if code == 0 else everything

    return run


@pytest.fixture
def estimate(run):
    """The objects that `wmprop estimate --json` writes."""

    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    def estimate(*arguments, watermark=("--key-file", "key.txt", "--tokenizer", GPT2), code=0):
        lines = run("estimate", *arguments, *watermark, "--json", code=code).splitlines()
        return [json.loads(line, parse_constant=refuse) for line in lines if line.startswith("{")]

    return estimate


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    offline = ["--host-resolver-rules=MAP * ~NOTFOUND"]  # at each start, Chromium looks up its maker's hosts
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program, args=offline) as browser:
        yield browser
