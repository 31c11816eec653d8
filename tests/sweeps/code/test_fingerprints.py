"""What a fingerprint counts, and what it does not."""

import importlib
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, write

from sweeps.code.index import CodeIndex
from sweeps.code.shipping import UserCode
from wmprop import InputError, plugins

FILES = {
    "mine.py": '''
"""A module."""
from dataclasses import dataclass
from pathlib import Path
from statistics import mean as middle
import kit.tools
from kit import *
HERE = Path(__file__).parent
SCALE = 2
TABLE = {}
TABLE["a"] = 3
HOOKS = []

def register(function):
    HOOKS.append(function)

@register
def hook(): return 4

def unused(): return 5

class Base:
    def inherited(self): return 6

@dataclass
class Plugin(Base):
    path: str = "option.txt"
    def work(self, x: int):
        """Does it."""
        from kit.late import late  # only now
        open("trace.txt", "a")
        found = [HERE / "data" / "table.npy", open("relative.txt"), f"part_{x}.csv"]
        return middle([SCALE, TABLE, HOOKS, self.inherited(), kit.tools.tool(), late(), starred()])
    def idle(self): return 7

if __name__ == "__main__":
    print(8)
''',
    "kit/__init__.py": "from .tools import starred",
    "kit/tools.py": "def tool(): return 9\ndef starred(): return 10\ndef spare(): return 11",
    "kit/late.py": "def late(): return 12",
    **dict.fromkeys(["data/table.npy", "data/other.npy", "relative.txt", "option.txt", "part_1.csv", "trace.txt"], "0"),
}


@pytest.fixture
def plugin(monkeypatch):
    write(FILES)
    monkeypatch.syspath_prepend(Path.cwd())
    return importlib.import_module("mine").Plugin()


def fingerprint(start, index=None):
    return (index or CodeIndex()).fingerprint(start, methods=("work",))


def change(file, old, new):
    text = Path(file).read_text()
    assert old in text
    Path(file).write_text(text.replace(old, new))


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("mine.py", "SCALE = 2", "SCALE = 2.5"),
        ("mine.py", '["a"] = 3', '["a"] = 0'),
        ("mine.py", "return 4", "return 0"),
        ("mine.py", "return 6", "return 0"),
        ("mine.py", "mean as", "median as"),
        ("mine.py", "[SCALE, TABLE", "[TABLE, SCALE"),
        ("kit/tools.py", "return 9", "return 0"),
        ("kit/tools.py", "return 10", "return 0"),
        ("kit/late.py", "return 12", "return 0"),
        *((file, "0", "1") for file in ("data/table.npy", "relative.txt", "option.txt", "part_1.csv")),
    ],
)
def test_all_that_the_code_reaches_counts(plugin, file, old, new):
    index = CodeIndex()
    before = fingerprint(plugin, index)
    assert not index.outdated()
    change(file, old, new)
    assert fingerprint(plugin) != before
    assert index.outdated() == {before}


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("mine.py", "# only now", "# a new comment\n\n"),
        ("mine.py", "Does it.", "Does it well."),
        ("mine.py", "x: int", "x: float"),
        ("mine.py", "[SCALE, TABLE,", "[(SCALE),\n TABLE,"),
        ("mine.py", "return 5", "return 0"),
        ("mine.py", "return 7", "return 0"),
        ("mine.py", "print(8)", "print(0)"),
        ("kit/tools.py", "return 11", "return 0"),
        ("data/other.npy", "0", "1"),
        ("trace.txt", "0", "1"),
    ],
)
def test_nothing_else_does(plugin, file, old, new):
    index = CodeIndex()
    before = fingerprint(plugin, index)
    change(file, old, new)
    assert fingerprint(plugin) == before
    assert not index.outdated()


def test_a_definition_may_move_to_another_file(plugin):
    before = fingerprint(plugin)
    Path("kit/late.py").rename("kit/moved.py")
    change("mine.py", "kit.late", "kit.moved")
    assert fingerprint(plugin) == before


def test_code_that_picks_by_name_counts_whole(plugin):
    change("mine.py", "self.inherited()", "getattr(self, self.path)()")
    before = fingerprint(plugin)
    change("mine.py", "return 7", "return 0")
    assert fingerprint(plugin) != before


def test_listed_folders_count(plugin):
    plugin.data_files = ["data"]
    before = fingerprint(plugin)
    change("data/other.npy", "0", "1")
    assert fingerprint(plugin) != before
    plugin.data_files = ["absent"]
    with pytest.raises(InputError, match="does not exist"):
        fingerprint(plugin)


def test_a_cluster_gets_the_modules_and_their_data_and_nothing_else(plugin, tmp_path_factory):
    index, folder = CodeIndex(), tmp_path_factory.mktemp("shipped")
    write({"key.txt": "5", "stranger.py": ""})
    fingerprint(plugin, index)
    UserCode.of(index).copy_to(folder)
    shipped = {str(path.relative_to(folder)) for path in folder.rglob("*.*")}
    assert shipped == FILES.keys() - {"data/other.npy", "trace.txt"}


CELL = """
import dataclasses, numpy as np
from kit.tools import tool
WEIGHTS = np.arange(3)
def helper(): return [w for w in WEIGHTS if w > 1]
@dataclasses.dataclass(frozen=True)
class Plugin:
    table: object = None
    def work(self):
        "Does it."
        return helper() + tool()  # a comment
    def idle(self): return 7
"""


def test_a_notebooks_classes_count_as_they_are_in_memory(plugin):
    def of_cell(old="", new="", **options):
        namespace = {"__name__": "__main__"}
        exec(CELL.replace(old, new), namespace)
        return fingerprint(namespace["Plugin"](**options))

    before = of_cell()
    assert {of_cell("# a comment", "\n\n"), of_cell("Does it", "Done"), of_cell("return 7", "return 0")} == {before}
    changed = [of_cell("w > 1", "w > 0"), of_cell("arange(3)", "arange(4)"), of_cell("+ tool", "- tool")]
    changed += [of_cell(table=np.zeros(5000)), of_cell(table=np.eye(1, 5000, 2500)[0]), of_cell(table=lambda: 1)]
    change("kit/tools.py", "return 9", "return 0")
    assert len({before, *changed, of_cell()}) == 8


def test_every_data_file_of_the_library_counts_for_some_estimator():
    index = CodeIndex()
    for name in plugins.names("estimator"):
        index.fingerprint(plugins.build("estimator", name, {}), methods=("estimate",))
    assert index.data_files == set((ROOT / "wmprop/estimation").rglob("*.npz"))
