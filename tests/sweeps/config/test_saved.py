"""The config of a record gives the same sweep again."""

import shutil
from pathlib import Path

import pytest
from helpers import write
from planning import SYNTHETIC, grid, plan

from sweeps.config.saved import saved_config
from wmprop import InputError

OWN = {
    "mine/model/flat.yaml": "name: synthetic\ndominance: 0.8\n",
    "mine/experiment/own.yaml": "# @package _global_\ncases: {cold: {top_p: '0.5,0.7'}, cut: {edit: 'insert,delete'}}",
}


def save(*overrides, has_secret=False, **options):
    write({"saved/config.yaml": saved_config(grid(*overrides, **options), has_secret)})


def summary(planned):
    return planned.id, planned.axes, [(cell.params, cell.stage.key) for cell in planned.cells]


@pytest.mark.parametrize(
    "overrides",
    [
        "model=synthetic seed=1,0",
        "experiment=own model=flat,synthetic reference.model=flat,null epsilon=0.1,0.2",
        "experiment=own model=flat case=cold ~top_k +note='a,b',c",
        "experiment=none model=flat length=30,40 documents=${length}",
        "experiment=none model=flat estimator=[opt],[ini,wpl] reference.temperature=[0.7,1],1",
        "experiment=none model=flat seed=${oc.env:SEED}",
        "experiment=paper_binary length=100",
    ],
)
def test_it_needs_neither_the_users_configs_nor_their_environment(overrides, monkeypatch):
    write(OWN)
    monkeypatch.setenv("SEED", "7")
    before = summary(plan(*overrides.split(), config_dir="mine"))
    save(*overrides.split(), config_dir="mine")
    for group in Path("mine").iterdir():
        shutil.rmtree(group)
    monkeypatch.delenv("SEED")
    assert summary(plan(config_path="saved", multirun=False)) == before


def test_it_takes_overrides():
    save("model=synthetic")
    planned = plan("documents=5", "epsilon=0.4", config_path="saved")
    assert {(cell.params["documents"], cell.params["epsilon"]) for cell in planned.cells} == {("5", "0.4")}
    assert len(planned.cells) == 12


def test_it_holds_no_password_and_asks_for_the_secret_key():
    save(*SYNTHETIC, "tracking.uri='postgresql://me:hunter2@db/x?password=hunter3'", has_secret=True)
    assert "hunter" not in Path("saved/config.yaml").read_text()
    with pytest.raises(InputError, match="ran with a secret key"):
        plan(config_path="saved")
    assert plan(config_path="saved", key=5).id == plan(*SYNTHETIC, key=5).id
