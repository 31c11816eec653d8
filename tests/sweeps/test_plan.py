"""From the command line to the plan, without Ray."""

import json
import shutil
import signal
from contextlib import suppress
from itertools import product

import hydra
import numpy as np
import pytest
from helpers import MODEL
from omegaconf import OmegaConf
from tiny_models import tiny

from sweeps import grid, signals, work
from sweeps.cache import Cache
from sweeps.plan import make_plan
from sweeps.stages import VERSIONS, digest
from wmprop import InputError, load_model, plugins

SMALL = ["experiment=none", "documents=3", "length=16"]
TEXTS = [f"Prompt number {index} is about 東京, with a comma" for index in range(8)]


@pytest.fixture(autouse=True)
def in_a_fresh_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def plan(*overrides, key=None, config_dir=None):
    return make_plan(grid.expand(list(overrides), True, config_dir), Cache("cache"), key)


def keys(*overrides, kind="generate", **options):
    return {stage.key for stage in plan(*overrides, **options).stages if stage.job.kind == kind}


def compute(planned):
    """Every stage's result, in this process."""
    results = {}
    for stage in planned.to_run:
        parents = {parent.key: parent.data or results[parent.key] for parent in stage.parents}
        source = stage.model and load_model(stage.model.name, **dict(stage.model.options))
        (results[stage.key],) = work.run([stage.job], parents, "here", source)
    return results


def metrics(*overrides):
    planned = plan(*overrides)
    results = compute(planned)
    return [results[cell.stage.key].notes["metrics"] for cell in planned.cells]


def test_patching_equals_full_composition():
    axes = {
        "method": ["gumbel", "greenred"],
        "edit": ["splice"],
        "edit.span": [5, 9],
        "reference.temperature": ["null", "[0.7,1]"],
        "seed": ["${length}"],
    }
    points = grid.expand(
        [
            "experiment=paper_binary",
            *(f"{key}={','.join(map(str, values))}" for key, values in axes.items()),
            "length=99",
            "corpus.gamma=0.2",
            "epsilon=1",
        ],
        True,
    ).points
    with hydra.initialize_config_dir(str(grid.CONF), version_base="1.3"):
        for point, values in zip(points, product(*axes.values()), strict=True):
            lines = [f"{key}={value}" for key, value in zip(axes, values, strict=True)]
            composed = hydra.compose(
                "config", ["experiment=paper_binary", *lines, "length=99", "corpus.gamma=0.2", "epsilon=1"]
            )
            assert point.config == OmegaConf.to_container(composed, resolve=True)


def test_equal_work_merges():
    planned = plan(
        *SMALL,
        "model=synthetic",
        "edit=none,delete,splice",
        "edit.span=5,9",
        "edit_rate=range(0.1,0.35,0.1)",
        "temperature=1,1.0",
    )
    assert len(planned.cells) == 1 + 3 + 6
    assert {cell.params["edit_rate"] for cell in planned.cells} == {"0.0", "0.1", "0.2", "0.3"}
    assert sum(stage.job.kind == "generate" for stage in planned.stages) == 3  # corpus, reference and filler
    assert len(keys(*SMALL, "model=synthetic", "epsilon=0.2,0.4,0.6")) == 3 + 1


def test_keys_follow_content_and_not_paths(tmp_path):
    tiny("gpt2").save_pretrained("a")
    shutil.copytree("a", "b")
    tiny("gpt2", seed=1).save_pretrained("c")
    assert (
        keys(*SMALL, "model.name=a") == keys(*SMALL, "model.name=b", "cluster.cpus=1") != keys(*SMALL, "model.name=c")
    )
    assert not keys(*SMALL, "model=synthetic", key=1) & keys(*SMALL, "model=synthetic", key=2)
    (tmp_path / "p.txt").write_text("\n".join(TEXTS), "utf-8")
    before = keys(*SMALL, "prompts=file", "prompts.path=p.txt")
    (tmp_path / "p.txt").write_text("\n".join(TEXTS).replace("comma", "colon"), "utf-8")
    assert not before & keys(*SMALL, "prompts=file", "prompts.path=p.txt")


def test_prompt_files_in_any_ordinary_form_give_the_same_prompts(tmp_path):
    forms = {
        "clean.txt": "\n".join(TEXTS),
        "windows.TXT": "\ufeff" + "\r\n\r\n".join(TEXTS) + "\r\n",
        "a.jsonl": "\ufeff" + "\r\n\r\n".join(json.dumps({"Text": text}) for text in TEXTS),
        "a.json": json.dumps(TEXTS, indent=2),
        "a.csv": "\ufeffid;TEXT\r\n" + "\r\n".join(f"1;{text}" for text in TEXTS),
    }
    found = set()
    for name, content in forms.items():
        (tmp_path / name).write_bytes(content.encode())
        found.add(frozenset(keys(*SMALL, "prompts=file", f"prompts.path={name}")))
    assert len(found) == 1


def test_hub_prompts_stream_from_local_files_and_are_held_out(tmp_path):
    (tmp_path / "set").mkdir()
    (tmp_path / "set/train.jsonl").write_text("\n".join(json.dumps({"article": text}) for text in TEXTS + TEXTS))
    options = [*SMALL, "prompts=arxiv", "prompts.dataset=set", "prompts.subset=null"]
    corpus, reference = (
        stage.parents[0].data.arrays for stage in plan(*options).stages if stage.job.kind == "generate"
    )
    assert len({tuple(row) for arrays in (corpus, reference) for row in arrays["tokens"].reshape(3, -1)}) == 6
    with pytest.raises(InputError, match="no column 'body'"):
        plan(*options, "prompts.column=body")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("epsilon=0.5,1.5", r"epsilon must be a number in \[0, 1\], not 1.5"),
        ("temperature=abc", "temperature must be a number"),
        ("temprature=1", "did you mean 'temperature'"),
        ("model=gpt9", "unknown model 'gpt9'; choose from"),
        ("model.name=./nowhere", "neither a folder nor a model"),
        ("estimator=[opt,best]", "unknown estimator 'best'"),
        ("estimator.opt.bins=1", "bins must be"),
        ("estimator=replay method=inverse", "replay needs method=gumbel"),
        ("length=1010", "context of 1024"),
        ("method=glob(zz*)", "the grid is empty"),
        ("seed=range(3,3)", "the grid is empty"),
        ("epsilon=(", "epsilon|parse|no viable|extraneous|token recognition|mismatched"),
        ("prompts=file", "prompts.path needs a value"),
        ("prompts=file prompts.path=missing.txt", "No such file"),
        ("prompts=file prompts.path=few.txt", "too few prompts: few.txt has 2 distinct"),
        ("keying=paper", "corpus=file"),
        ("corpus=file corpus.path=few.txt", "not a .npz"),
        ("cache_dir=a,b", "one value"),
        ("documents=1000000 length=500", "limited to"),
        ("case=nothing", "unknown case"),
    ],
)
def test_a_bad_grid_is_refused_with_its_cause(tmp_path, overrides, message):
    (tmp_path / "few.txt").write_text("one\ntwo\none\n")
    with pytest.raises(InputError, match=message):
        plan("experiment=none", *overrides.split())


def test_a_huge_grid_is_refused_before_it_is_expanded(monkeypatch):
    monkeypatch.setattr(grid._Expander, "points", None)
    for overrides in (["seed=range(1000000000000)"], ["experiment=none", "seed=range(1000)", "length=range(100,200)"]):
        with pytest.raises(InputError, match="fewer than 100,000"):
            plan(*overrides)


@pytest.mark.parametrize("kind", plugins.PACKAGES)
def test_every_plugin_has_a_config_with_its_own_defaults(kind):
    for name in plugins.names(kind):
        config = OmegaConf.to_container(OmegaConf.load(grid.CONF / kind / f"{name}.yaml"))
        options = (
            config[name]
            if kind == "estimator"
            else {key: config[key] for key in config.keys() - {"name", "path", "column"}}
        )
        assert plugins.build(kind, name, options) == plugins.build(kind, name, {})


SMOKE = {
    "none": "model=synthetic documents=4",
    "quickstart": "model=synthetic documents=4 length=32 seed=0",
    "paper_simulation": "documents=10 model.dominance=0.2 epsilon=0.1,0.9",
    "paper_binary": "length=1000 corpus.gamma=0.3 epsilon=0.2,0.8",
    "paper_mixture": "model=synthetic prompts=sampled documents=4 length=64 epsilon=0.5,1 temperature=1",
    "paper_edits": "model=synthetic prompts=sampled documents=4 length=64 edit_rate=0.03",
    "beyond_paper": "model.name=tiny documents=4 length=48 prompts.length=8 epsilon=0.5 edit_rate=0.1 public_key=1",
}


@pytest.mark.parametrize("name", [path.stem for path in (grid.CONF / "experiment").iterdir()])
def test_every_experiment_runs_at_a_small_size_and_draws_its_report(name, tmp_path):
    from sweeps.report import figures, results, tables

    tiny("gpt2").save_pretrained("tiny")
    expanded = grid.expand([f"experiment={name}", *SMOKE[name].split()], True)
    planned = make_plan(expanded, Cache("cache"), None)
    outcomes = compute(planned)
    outcomes = [outcomes[cell.stage.key] for cell in planned.cells]
    rows = [cell.params | outcome.notes["metrics"] for cell, outcome in zip(planned.cells, outcomes, strict=True)]
    assert all(row["adaptive/abs_error"] < 0.6 for row in rows)
    table = results.Results(rows, planned.axes, [outcome.arrays["cdf"] for outcome in outcomes])
    figures.write_figures(table, expanded.options["figures"], tmp_path / "figures")
    tables.write_tables(table, tmp_path / "tables")
    assert {path.stem for path in (tmp_path / "figures").glob("*.pdf")} == set(expanded.options["figures"])
    assert ("tuned on truth" in (tmp_path / "tables/summary.tex").read_text("utf-8")) == (
        name in ("paper_mixture", "paper_edits", "beyond_paper")
    )


def test_the_authors_text_under_our_deletions(data):
    source = [
        "experiment=none",
        "corpus=file",
        f"corpus.path={data}/opt1p3b_gumbel.npz",
        "estimator=opt",
        "per_document=false",
    ]
    own = ["corpus.array=raw_tokens", "corpus.watermarked=all", "keying=paper", "public_key=15485863", "protocol=paper"]
    assert metrics(*source, *own, "edit=delete", "edit_rate=0.11")[0]["opt/abs_error"] < 0.005
    (found,) = metrics(
        *source, "corpus.array=delete55_pivots", "corpus.watermarked=delete55_intact", "corpus.reference=raw_pivots"
    )
    assert (found["truth"], found["opt/estimate"]) == pytest.approx((0.63002, 0.6286), abs=0.001)


def test_a_ragged_outside_corpus_with_and_without_truth():
    rng = np.random.default_rng(0)
    marks = rng.random(9000) < 0.4
    arrays = {"pivots": rng.random(9000) ** np.where(marks, 0.1, 1), "offsets": [0, 100, 2000, 2000, 5000, 9000]}
    np.savez("known.npz", **arrays, watermarked=marks)
    np.savez("unknown.npz", **arrays)
    known, unknown = metrics("experiment=none", "corpus=file", "corpus.path=known.npz,unknown.npz")
    assert known["opt/abs_error"] < 0.03
    assert "adaptive/estimate" in unknown
    assert not {"truth", "opt/estimate"} & set(unknown)


def test_splicing_human_text_into_a_real_models_text(tmp_path):
    (tmp_path / "human.txt").write_text("\n".join(TEXTS), "utf-8")
    planned = plan(
        "experiment=none",
        f"model.name={MODEL}",
        "documents=2",
        "length=40",
        "reference.documents=0",
        "epsilon=1",
        "edit=splice",
        "edit_rate=0.5",
        "edit.path=human.txt",
    )
    results = compute(planned)
    tokens = results[planned.cells[0].stage.parents[0].key].arrays["tokens"]
    assert "with a comma" in load_model(MODEL).tokenizer.decode(tokens.tolist())


def test_results_change_only_with_a_stage_version():
    """If this fails, raise the version of the stage that changed, so that no cache serves its old results."""
    small = ["experiment=none", "model=synthetic", "model.vocabulary=50", "documents=4", "length=100"]
    summary = {}
    for overrides in (
        [
            "method=gumbel,inverse,greenred,synthid,dual_key_gumbel",
            "edit=none,substitute,insert,delete,splice",
            "protocol=held_out,paper",
            "estimator=[ini,ind,opt,wpl,adaptive]",
        ],
        ["corpus=binary", "mixing=pooled", "estimator=mle"],
    ):
        planned = plan(*small, *overrides)
        for stage, result in zip(planned.to_run, compute(planned).values(), strict=True):
            values = (
                result.notes["metrics"].values()
                if stage.job.kind == "estimate"
                else map(np.nanmean, (array for name, array in result.arrays.items() if name != "phrases"))
            )
            summary[stage.job.kind] = summary.get(stage.job.kind, 0) + sum(value for value in values)
    golden = {
        "prompts": (1, 217.6146),
        "generate": (1, 2472.62),
        "score": (1, 12405.8058),
        "estimate": (1, 20777.6024),
        "pool": (1, 1005.3392),
        "binary": (1, 202.7046),
    }
    assert {kind: VERSIONS[kind] for kind in summary} == {kind: version for kind, (version, _) in golden.items()}
    assert summary == pytest.approx({kind: total for kind, (_, total) in golden.items()}, rel=1e-7, abs=0.02)
    assert digest(sorted(keys(*small, kind="estimate"))) == "26785c49c637f17699e2e6a474d964d7"


def test_an_interrupt_that_a_library_swallows_is_raised_again(monkeypatch):
    monkeypatch.setattr(signals, "_received", False)
    handlers = [signal.getsignal(number) for number in signals.NUMBERS]
    try:
        signals.catch()
        with suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGTERM)
        with pytest.raises(KeyboardInterrupt):
            signals.check()
    finally:
        for number, handler in zip(signals.NUMBERS, handlers, strict=True):
            signal.signal(number, handler)
