"""`cache list`."""

import re

from planning import SYNTHETIC, compute

from sweeps.execution import cache_command
from sweeps.execution.cache import Cache


def test_the_list_tells_entries_apart_by_their_text_and_their_references(capsys):
    axes = [
        "length=99",
        "negatives=0",
        "estimator=opt",
        "epsilon=0.2,0.8",
        "edit=none,delete",
        "reference.temperature=0.9,1",
    ]
    planned, results = compute(*SYNTHETIC, *axes)
    cache = Cache("cache")
    for stage in planned.to_run:
        cache.store(stage, results[stage.key])
    cache.path(planned.cells[0].stage).write_bytes(b"cut")
    cache_command.main(["list", "--dir", "cache"])
    kinds = {block.split()[0]: block for block in re.split(r"\n(?=\w)", capsys.readouterr().out)}
    described = {kind: re.findall(r"days ago  (.*)", block) for kind, block in kinds.items()}
    assert all(len(set(lines)) == len(lines) for lines in described.values())
    assert (len(described["estimate"]), described["evaluate"].count("damaged")) == (8, 1)
    assert "epsilon=0.8 edit=delete rate=0.05" in "\n".join(described["estimate"])
    assert all("references.temperature=" in line for line in described["estimate"])
    assert "model=synthetic" in kinds["estimate"].splitlines()[1]
