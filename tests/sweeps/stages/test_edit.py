"""Edits as stages, on a corpus of known sentences."""

import shutil

import numpy as np
import pytest
from helpers import EXAMPLES, MODEL, write
from planning import SMALL, SYNTHETIC, compute, keys, plan

from sweeps.stages.base import Given
from sweeps.stages.rewrite import SHARD_DOCUMENTS
from wmprop import InputError, hub
from wmprop.edits.text.api import edit_texts

MASKED = "distilbert/distilroberta-base"
QUICK = ["estimator=ini", "reference.documents=0", "per_document=false"]
TEXTS = [
    f"Shop {n} opened {n + 1} stores.\nPrices rose {n} times quickly. Then {n} clients left. All {n} knew why."
    for n in range(SHARD_DOCUMENTS + 2)
]


@pytest.fixture(scope="module")
def tokenizer():
    return hub.load_tokenizer(MODEL)


@pytest.fixture
def corpus(tokenizer):
    documents = [tokenizer.encode(text).ids for text in TEXTS]
    tokens, offsets = np.concatenate(documents), np.cumsum([0, *map(len, documents)])
    np.savez("texts.npz", tokens=tokens, offsets=offsets, watermarked=np.ones(len(tokens), bool))
    return ["experiment=none", "corpus=file", "corpus.path=texts.npz", "corpus.vocabulary=50257", *QUICK]


def edited(*overrides, **options):
    planned, results = compute(*overrides, **options)
    return Given(results), [stage for stage in planned.stages if stage.kind == "edit"]


@pytest.mark.parametrize(("edit", "options"), [("typo", {}), ("synonym", {"model": MASKED})])
def test_a_sweep_edits_text_as_the_library_does(corpus, edit, options):
    given, stages = edited(*corpus, f"edit={edit}", "edit_rate=0.1", *(f"edit.{k}={v}" for k, v in options.items()))
    strings = given.strings(stages)
    assert len(stages) == 2 and all(old != new for old, new in zip(TEXTS, strings, strict=True))
    # A model's floats depend on its batch, so only the first shard is the same to the last bit.
    same = SHARD_DOCUMENTS if options else len(TEXTS)
    assert strings[:same] == edit_texts(TEXTS[:same], edit, 0.1, **options)


def test_a_models_work_serves_every_rate_and_seed(corpus):
    assert (
        len(keys(*corpus, "edit=synonym", f"edit.model={MASKED}", "edit_rate=0.1,0.2", "seed=0,1", kind="propose")) == 2
    )


def test_a_users_edit_need_only_map_text_to_text(corpus):
    shutil.copy(EXAMPLES / "my_module.py", ".")
    planned, results = compute(*corpus, "edit=none,shuffle", "edit_rate=1", config_dir=str(EXAMPLES / "myconf"))
    before, after = (results[cell.stage.key].notes["metrics"]["truth"] for cell in planned.cells)
    assert 0.5 < after < before == 1


def test_a_splice_of_sentences_leaves_whole_sentences_and_their_line_breaks(corpus, tokenizer):
    write({"filler.txt": "cut off here. The moon is far from here.\n" * 30})
    overrides = ["edit=splice", "edit.sentences=true", "edit.span=8", "edit.path=filler.txt", "edit_rate=0.4"]
    given, stages = edited(*corpus, *overrides)
    for text, tokens, passage in zip(TEXTS, given.documents(stages), given.passages(stages), strict=True):
        kept, pasted = (tokenizer.decode(tokens[flags].tolist()) for flags in (passage, ~passage))
        assert not pasted.replace("The moon is far from here.", "").strip()
        assert all(sentence + "." in text for sentence in kept.split(".")) and ".The" not in tokenizer.decode(
            tokens.tolist()
        )
    assert np.mean(~np.concatenate(given.passages(stages))) == pytest.approx(0.4, abs=0.1)


@pytest.mark.parametrize(("edit", "inside"), [(["edit=substitute"], 1), (["edit=splice", "edit.span=3"], 0.75)])
def test_scattered_tokens_lie_inside_the_passage_and_pasted_ones_outside(edit, inside):
    given, stages = edited(*SYNTHETIC, *QUICK, *edit, "length=100", "edit_rate=0.25")
    assert np.concatenate(given.passages(stages)).mean() == inside


def test_a_chat_splice_pastes_answers_to_other_instructions():
    planned = plan(*SMALL, "model=smollm2-135m-instruct", "prompts=chat", "edit=splice", "negatives=0")
    (stage,) = (stage for stage in planned.stages if stage.kind == "edit")
    (text,), (filler,) = stage.text, stage.filler
    assert filler.keyed is None and filler.ends and filler.prompts.key != text.prompts.key


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["edit=synonym", f"edit.model={MODEL}"], "needs a masked language model"),
        (["edit=paraphrase", f"edit.model={MASKED}"], "needs a chat model or a T5 model"),
        (["edit=translate", "edit.model=./missing"], "neither a folder nor a model"),
        (["edit=typo", "model=synthetic"], "has no tokenizer"),
        (["edit=splice", "edit.sentences=true", "model=synthetic"], "has no tokenizer"),
    ],
)
def test_a_wrong_model_is_refused_by_the_plan(overrides, message):
    with pytest.raises(InputError, match=message):
        plan(*SMALL, *overrides)


def test_an_edit_with_no_method_is_refused():
    write({"mine/edit/idle.yaml": "_target_: wmprop.Edit"})
    with pytest.raises(InputError, match="must define rewrite"):
        plan(*SYNTHETIC, "edit=idle", config_dir="mine")
