import subprocess
import sys
from pathlib import Path

from helpers import write

from sweeps.code.index import CodeIndex
from sweeps.code.kernels import drop_stale_kernels

KERNEL = "import numba, other\n@numba.njit(cache=True)\ndef answer(): return other.ANSWER\n"


def test_a_kernel_is_compiled_again_when_another_file_changes_it(monkeypatch):
    def answer_after_dropping():
        index = CodeIndex()
        index.fingerprint("kernel.answer", methods=())
        drop_stale_kernels(index)
        return int(subprocess.check_output([sys.executable, "-B", "-c", "import kernel; print(kernel.answer())"]))

    write({"kernel.py": KERNEL, "other.py": "ANSWER = 1"})
    monkeypatch.syspath_prepend(Path.cwd())
    assert answer_after_dropping() == 1
    compiled = {path: path.stat().st_mtime_ns for path in Path("__pycache__").glob("*.nbc")}
    assert answer_after_dropping() == 1
    assert compiled and all(path.stat().st_mtime_ns == time for path, time in compiled.items())
    write({"other.py": "ANSWER = 2"})
    assert answer_after_dropping() == 2
