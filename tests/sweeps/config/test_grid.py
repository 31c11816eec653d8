"""Hydra input does what Hydra does, or is refused with the reason."""

import shlex
from itertools import product
from pathlib import Path

import hydra
import pytest
from helpers import write
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from omegaconf import OmegaConf
from planning import SYNTHETIC, grid, plan

from sweeps.config import grid as grids
from sweeps.config.composer import CONF, read_command_line
from sweeps.config.options import OF_THE_SWEEP
from sweeps.config.schema import without
from wmprop import InputError

AXES = {
    "method": ["gumbel", "greenred"],
    "+estimator": ["wpl"],
    "estimator.opt.bins": ["9", "null"],
    "estimator.opt": ["{bins:5}", "{solver:iterate}"],
    "reference.temperature": ["null", "[0.7,1]"],
    "+model@reference.model": ["gpt2"],
    "seed": ["${length}", "3"],
    "length": ["50", "60"],
    "+note": ["'a, b'", "c"],
    "++top_k": ["1"],
    "~estimator.ini.delta": ["0.1"],
}


def typed(line):
    return grids.expand(read_command_line("sweep.py", shlex.split(line)))


def values(line, key):
    return [OmegaConf.select(OmegaConf.create(point.config), key) for point in typed(line).points]


@settings(max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(list(AXES)), min_size=2, max_size=3, unique=True))
def test_a_grid_is_what_hydra_composes_cell_by_cell(keys):
    points = grid("experiment=none", *(f"{key}={','.join(AXES[key])}" for key in keys)).points
    expected = []
    with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
        for chosen in product(*(AXES[key] for key in keys)):
            composed = hydra.compose("config", ["experiment=none", *map("{}={}".format, keys, chosen)])
            expected.append(without(OmegaConf.to_container(composed, resolve=True), *OF_THE_SWEEP, "cases"))
    assert sorted((point.config for point in points), key=str) == sorted(expected, key=str)


def test_a_model_put_under_the_reference_leaves_the_main_one_alone():
    (cell,) = plan(*SYNTHETIC, "+model@reference.model=synthetic", "reference.model.dominance=0.7").cells
    assert (cell.stage.text[0].model.dominance, cell.references[0].text[0].model.dominance) == (0.3, 0.7)


def test_an_estimator_is_added_to_the_others_or_taken_from_them():
    assert [list(one) for one in values("+estimator=wpl", "estimator")] == [["ini", "ind", "opt", "adaptive", "wpl"]]
    assert [list(one) for one in values("~estimator.ini", "estimator")] == [["ind", "opt", "adaptive"]]


def test_a_removed_setting_takes_its_default_and_is_no_axis():
    planned = plan("model=synthetic", "~seed", "~edit", "~temperature")
    assert (len(planned.cells), planned.axes) == (8, ["method", "epsilon"])
    assert [planned.cells[0].params[key] for key in ("seed", "edit", "temperature")] == ["0", "none", "1.0"]


def test_cells_that_differ_always_differ_in_an_axis():
    assert plan(*SYNTHETIC, "seed=0,1", "estimator.opt={bins:5},{bins:6}").axes == ["seed", "estimator.opt.bins"]


def test_a_note_is_recorded_and_changes_no_stage():
    cells = plan(*SYNTHETIC, "+note=x,y").cells
    assert [cell.params["note"] for cell in cells] == ["x", "y"]
    assert {cell.stage.key for cell in cells} == {plan(*SYNTHETIC).cells[0].stage.key}


def test_glob_sees_the_users_folder():
    write({"mine/method/extra.yaml": "name: greenred\ndelta: 5\n"})
    labels = [point.labels["method"] for point in typed("-m -cd mine experiment=none method=glob(*)").points]
    assert {"extra", "gumbel"} < set(labels)


def test_a_case_runs_without_multirun():
    assert values("experiment=beyond_paper case=spans", "edit.name") == ["splice"]


def test_hydras_mode_makes_a_sweep():
    assert values("hydra.mode=MULTIRUN experiment=none seed=1,2", "seed") == [1, 2]


def test_a_users_own_primary_config():
    write(
        {
            "mine/own.yaml": "defaults: [config, _self_]\nlength: 77\n",
            "bare/config.yaml": "defaults: [{model: synthetic}, {estimator: opt}, _self_]\nlength: 88\n",
        }
    )
    assert values("--config-dir mine --config-name own", "length") == [77]
    assert values("--config-path mine --config-name own.yaml", "length") == [77]
    assert [cell.params["length"] for cell in plan(config_path="bare").cells] == ["88"]


def test_interpolations_reach_hydras_runtime_and_have_one_now():
    assert typed("'cache_dir=${hydra:runtime.cwd}/c'").options.cache_dir == f"{Path.cwd()}/c"
    assert len(set(values("-m experiment=none method=gumbel,inverse seed=0,1 '+note=${now:%f}'", "note"))) == 1


def test_a_callers_own_hydra_is_left_alone():
    with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
        assert len(grid("experiment=none").points) == 1
        assert hydra.compose("config").length == 128


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("model@reference.model=gpt2", r"Could not override 'model@reference.model'"),
        ("-m hydra/launcher=joblib", "hydra/launcher would have no effect: .* Ray runs the cells"),
        ("-m hydra/sweeper=basic", "hydra/sweeper would have no effect"),
        ("-m hydra.sweep.dir=out", "hydra.sweep.dir would have no effect"),
        ("hydra.job.chdir=true", "hydra.job.chdir would have no effect"),
        ("+hydra.job.env_set.A=1", "hydra.job.env_set.A would have no effect"),
        ("-cd mine experiment=moves", "hydra.run.dir, which a config sets, would have no effect"),
        ("-m hydra.mode=RUN", "drop one of them"),
        ("hydra.sweeper.params.seed=1", "no effect without -m"),
        ("'seed=${hydra:job.num}'", "hydra.job.num has no value"),
        ("-m --cfg job", "-m or --cfg, not both"),
        ("--nothing", "unknown flag --nothing"),
        ("--resolve", "go with --cfg"),
        ("--experimental-rerun x.pickle", "--config-path"),
        ("--cfg job nothing=1", "Could not override 'nothing'"),
        ("estimator=[]", "names no estimator"),
        ("+seed=1", "already at 'seed'"),
        ("seed=1,2", "add -m"),
        ("experiment=beyond_paper case=independent", "epsilon has several values: add -m"),
        ("-m cases=3", "cases should be a valid dictionary"),
        ("+recorded.format=2", "recorded.format should be 1"),
        ("-sc", "Expecting one subcommand"),
        ("case=nothing", "unknown case"),
        ("temprature=1", "did you mean 'temperature'"),
        ("~nothing", "unknown option 'nothing'"),
        ("model=gpt9", "unknown model 'gpt9'; choose from"),
        ("estimator=[opt,best]", "unknown estimator 'best'"),
        ("-m method=glob(zz*)", "the grid is empty"),
        ("-m seed=range(3,3)", "the grid is empty"),
        ("-m seed=interval(0,1)", "needs a list or range"),
        ("epsilon=(", "no viable|extraneous|token recognition|mismatched"),
        ("-m cache_dir=a,b", "one value"),
        ("-m 'cache_dir=c${seed}'", "cannot differ between cells"),
        ("cluster.gpus=1.5", "cluster.gpus should be whole when above 1"),
        ("figures=[pie]", "figures should be 'error', "),
        ("+tracking.url=x", "unknown option 'tracking.url'"),
        ("-cd nowhere", "not a folder"),
        ("-cp mine -cn other", "has no other.yaml"),
        ("-cd mine -cn config", "would hide"),
        ("-cn missing", "Cannot find primary config 'missing'"),
    ],
)
def test_the_rest_is_refused_with_its_reason(line, message):
    write({"mine/config.yaml": "", "mine/experiment/moves.yaml": "# @package _global_\nhydra: {run: {dir: out}}\n"})
    with pytest.raises(InputError, match=message):
        typed(line)


def test_a_huge_grid_is_refused_before_it_is_expanded(monkeypatch):
    monkeypatch.setattr(grids._Expander, "_points", None)
    for overrides in (["seed=range(1000000000000)"], ["experiment=none", "seed=range(1000)", "length=range(100,200)"]):
        with pytest.raises(InputError, match="fewer than 100,000"):
            grid(*overrides)


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("--help", "paper_mixture"),
        ("--cfg job epsilon=0.25", "epsilon: 0.25"),
        ("--hydra-help", "--config-dir"),
        ("--cfg job --resolve 'case=${hydra:job.name}'", "case: wmprop-sweep"),
    ],
)
def test_hydra_answers_its_own_flags(line, shown, capsys):
    assert read_command_line("sweep.py", shlex.split(line)) is None
    assert shown in capsys.readouterr().out


def test_an_experiments_option_of_an_edit_gives_way_to_another_edit():
    assert len(grid("experiment=chat", "edit=none").points) == 18
    with pytest.raises(InputError, match=r"unknown option 'edit\.span'"):
        grid("experiment=chat", "edit=none", "edit.span=9")
