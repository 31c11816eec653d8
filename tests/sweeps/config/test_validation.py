from pathlib import Path

import pytest
from helpers import write
from omegaconf import OmegaConf
from planning import SYNTHETIC, grid, plan

from sweeps.config.cell import CellSettings
from sweeps.config.composer import CONF
from sweeps.config.options import SweepOptions
from sweeps.config.schema import without
from wmprop import InputError, plugins


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("epsilon=0.5,1.5", "epsilon should be less than or equal to 1, not 1.5"),
        ("temperature=abc", "temperature should be a valid number, not 'abc'"),
        ("temperature=nan", "temperature should be a finite number"),
        ("documents=true", "documents should be a number, not True"),
        ("documents=2.5", "documents should be a valid integer, not 2.5"),
        ("length=4", "length must be a whole number of at least 5"),
        ("reference.temperature=[1,0]", "reference.temperature should be greater"),
        ("model.dtype=int8", "model.dtype should be 'auto', 'float32' or 'bfloat16'"),
        ("+model.size=3", "unknown option 'model.size'"),
        ("~model", "model needs a value"),
        ("model=synthetic model.dominance=2", "dominance must be"),
        ("model.name=./nowhere", "neither a folder nor a model"),
        ("estimator.opt.bins=1", "bins must be"),
        ("+method.delta=1", "gumbel has no option 'delta'"),
        ("edit=delete +edit.path=a.txt", "pastes no text"),
        ("estimator=opt ~estimator.opt", "names no estimator"),
        ("estimator=replay method=inverse", "replay needs method=gumbel"),
        ("length=1010", "context of 1024"),
        ("prompts=file", "prompts.path needs a value"),
        ("prompts=file prompts.path=missing.txt", "No such file"),
        ("prompts=file prompts.path=few.txt", "too few prompts: few.txt has 2 distinct"),
        ("keying=paper", "corpus=file"),
        ("corpus=file corpus.path=few.txt", "not a .npz"),
        ("corpus=binary", "mixing=pooled"),
        ("corpus=binary mixing=pooled corpus.mu=0.1", "at least corpus.gamma"),
        ("protocol=paper reference.temperature=0.7", "pools its reference"),
        ("documents=100000 length=500", "limited to"),
        ("model=synthetic documents=1000000 length=5 prompts.length=2", "documents should be less"),
        ("model=synthetic prompts.length=1000000000", "prompts.length should be less"),
        ("model=synthetic prompts.length=100000 documents=1000", "with sampled prompts' length, is limited to"),
        ("seed=range(400) documents=16000 length=500", "more than 500,000 shards of documents"),
    ],
)
def test_a_bad_cell_is_refused_with_its_cause(overrides, message):
    Path("few.txt").write_text("one\ntwo\none\n")
    with pytest.raises(InputError, match=message):
        plan("experiment=none", *overrides.split())


def test_a_typo_in_a_users_config_is_no_note():
    write({"mine/experiment/own.yaml": "# @package _global_\ntemprature: 0.7\n"})
    with pytest.raises(InputError, match="unknown option 'temprature'; did you mean 'temperature'"):
        plan("experiment=own", config_dir="mine")


@pytest.mark.parametrize("overrides", ["public_key=1,2,3", "public_key=42", "experiment=beyond_paper case=repetitive"])
def test_a_secret_key_beside_a_public_one_is_an_error(overrides):
    with pytest.raises(InputError, match="takes the place of public_key"):
        plan(*SYNTHETIC, *overrides.split(), key=5)


def test_only_a_public_key_is_a_param():
    assert plan(*SYNTHETIC).cells[0].params["public_key"] == "42"
    assert "public_key" not in plan(*SYNTHETIC, key=5).cells[0].params


def test_another_engines_keying_takes_its_own_options():
    (cell,) = plan(*SYNTHETIC, "keying=sglang", "+method.mixing_probability=0.3", "+method.max_probability=0.9").cells
    assert (
        cell.stage.text[0].settings["watermark"].items() >= {"mixing_probability": 0.3, "max_probability": 0.9}.items()
    )


def test_equal_cells_merge():
    axes = ["edit=none,delete,splice", "edit.span=5,9", "edit_rate=range(0.1,0.35,0.1)", "temperature=1,1.0"]
    planned = plan(*SYNTHETIC, *axes)
    assert len(planned.cells) == 1 + 3 + 6
    assert {cell.params["edit_rate"] for cell in planned.cells} == {"0.0", "0.1", "0.2", "0.3"}
    assert sum(stage.kind == "generate" for stage in planned.stages) == 4  # corpus, twin, reference and filler


def test_the_types_have_the_defaults_of_the_configs():
    expanded = grid(multirun=False)
    config = expanded.points[0].config
    assert CellSettings.read(config) == CellSettings.read({key: config[key] for key in ("model", "estimator")})
    assert expanded.options == SweepOptions()


@pytest.mark.parametrize("kind", plugins.PACKAGES)
def test_every_plugin_has_a_config_with_its_own_defaults(kind):
    for name in plugins.names(kind):
        config = OmegaConf.to_container(OmegaConf.load(CONF / kind / f"{name}.yaml"))
        options = config[name] if kind == "estimator" else without(config, "name", "path", "column")
        assert plugins.build(kind, name, options) == plugins.build(kind, name, {})
