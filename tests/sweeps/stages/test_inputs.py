"""Users' prompts, filler and corpora."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers import MODEL
from planning import SMALL, compute, keys, metrics, plan

import wmprop
from sweeps.config.cell import MAX_CELL_TOKENS
from sweeps.execution.cache import Cache
from wmprop import InputError

TEXTS = [f"Prompt number {index} is about 東京, with a comma" for index in range(8)]
OUTSIDE = ["experiment=none", "corpus=file"]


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
    cache = Cache("cache")
    plan(*options, cache=cache)
    corpus, reference = (result.arrays for result in cache.inputs.values() if "tokens" in result.arrays)
    assert len({tuple(row) for arrays in (corpus, reference) for row in arrays["tokens"].reshape(3, -1)}) == 6
    with pytest.raises(InputError, match="no column 'body'"):
        plan(*options, "prompts.column=body")


def test_the_authors_text_under_our_deletions(data):
    source = [
        *OUTSIDE,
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
    known, unknown = metrics(*OUTSIDE, "corpus.path=known.npz,unknown.npz")
    assert known["opt/abs_error"] < 0.03
    assert "adaptive/estimate" in unknown
    assert not {"truth", "opt/estimate"} & set(unknown)


def test_wholly_watermarked_tokens_get_a_truth_and_hold_out_their_reference():
    np.savez("text.npz", tokens=wmprop.generate("synthetic", 12, key=42, length=200).tokens)
    edits = ["edit=none,substitute", "edit_rate=0.1", "estimator=opt"]
    whole, edited = metrics(*OUTSIDE, "corpus.path=text.npz", "corpus.watermarked=all", *edits)
    assert (whole["truth"], whole["scored_tokens"]) == (1, 6 * 196)
    assert (edited["truth"], edited["opt/estimate"]) == pytest.approx((0.9**5, 0.9**5), abs=0.06)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"other": [1]}, "no array 'tokens', only other"),
        ({"tokens": [1, 2, 3], "offsets": [0, 2]}, "offsets must rise from 0"),
        ({"tokens": [1, 2, 3], "watermarked": [1, 0]}, "for each position"),
        ({"tokens": [1, -2, 3]}, "token ids"),
        ({"pivots": [0.5, 1.5]}, "outside"),
        ({"tokens": np.broadcast_to(np.uint8(0), MAX_CELL_TOKENS + 1)}, f"limited to {MAX_CELL_TOKENS:,}"),
        ({"tokens": np.zeros((500_001, 1), np.uint8)}, "500,001 documents, past the limit"),
    ],
)
def test_a_bad_corpus_is_named(arrays, message):
    np.savez_compressed("bad.npz", **arrays)
    with pytest.raises(InputError, match=f"cannot use the corpus bad.npz: .*{message}"):
        plan(*OUTSIDE, "corpus.path=bad.npz")


def test_splicing_human_text_into_a_real_models_text(model):
    Path("human.txt").write_text("\n".join(TEXTS), "utf-8")
    sizes = ["documents=2", "length=40", "reference.documents=0", "epsilon=1", "estimator=ini"]
    planned, results = compute(
        "experiment=none", f"model.name={MODEL}", *sizes, "edit=splice", "edit_rate=0.5", "edit.path=human.txt"
    )
    assert "with a comma" in model.tokenizer.decode(
        results[planned.cells[0].stage.text[0].key].arrays["tokens"].tolist()
    )
