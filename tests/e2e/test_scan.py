"""scripts/scan.py on a real Ray: Parquet in and out, with the results and the total of `estimate_many`."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pyarrow as pa
import pytest
from essays import GPT2, KEY, marked, tokenizer, written
from helpers import ROOT
from pyarrow import parquet

import wmprop
from sweeps.execution.cluster.scan import ROWS_PER_TASK
from wmprop.documents.parquet import ParquetFiles, ResultFile
from wmprop.documents.records import Columns


def write(path, /, **columns):
    path.parent.mkdir(exist_ok=True)
    parquet.write_table(pa.table(columns), path, row_group_size=300)


def test_a_corpus_is_scanned_in_order_and_the_key_is_written_nowhere(tmp_path):
    texts = [written(None, 30, seed % 700) for seed in range(ROWS_PER_TASK + 20)]
    texts[5], texts[7], texts[-2] = marked(), None, marked(seed=1)
    write(tmp_path / "in/a.parquet", ID=range(len(texts) - 10), Text=texts[:-10], path=texts[:-10])
    write(tmp_path / "in/b.parquet", Text=texts[-10:], ID=range(len(texts) - 10, len(texts)))
    estimator = wmprop.TextEstimator(tokenizer(), key=KEY)
    expected = [json.loads(json.dumps(one.to_json())) for one in estimator.estimate_many(filter(None, texts), 1)]
    with tempfile.TemporaryDirectory(dir="/tmp") as logs:  # a short path, because Ray's sockets lie under it
        command = [sys.executable, ROOT / "scripts/scan.py", "in", "-o", "out.parquet", "--tokenizer", GPT2, "--cpus=1"]
        env = os.environ | {"WMPROP_KEY": str(KEY), "RAY_TMPDIR": logs}
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=300, check=False)
        recorded = [path.read_bytes() for path in Path(logs).rglob("*") if path.is_file()]
    assert (done.returncode, "1 of 1,020 documents could not be read" in done.stderr) == (1, True), done.stderr
    assert "found in 2 of 1,019 documents" in done.stdout
    assert not any(noise in done.stderr for noise in ("INFO", "Warning", "pid="))
    rows = parquet.read_table(tmp_path / "out.parquet").to_pylist()
    assert [(Path(row["source"]).stem, row["row"], row["id"]) for row in rows] == [
        *(("a", index, index) for index in range(1010)),
        *(("b", index, 1010 + index) for index in range(10)),
    ]
    assert rows.pop(7)["error"] == "it is empty"
    assert [
        {name: row[name] for name in expected[0] if name != "unit"} | {"unit": "characters"} for row in rows
    ] == expected
    total, whole = json.loads(parquet.read_metadata(tmp_path / "out.parquet").metadata[b"total"]), estimator.whole()
    for name in ("passage_share", "passage_interval", "proportion", "interval", "p_value", "documents_found"):
        assert total[name] == pytest.approx(getattr(whole, name), rel=1e-9, abs=0)
    assert len(recorded) > 20
    everything = b"".join([*recorded, (tmp_path / "out.parquet").read_bytes(), (done.stdout + done.stderr).encode()])
    assert not any(form in everything for form in (str(KEY).encode(), f"{KEY:x}".encode(), KEY.to_bytes(5, "little")))


def test_bad_files_are_refused_before_ray_starts(tmp_path):
    write(tmp_path / "good.parquet", text=["a"])
    write(tmp_path / "other.parquet", body=["a"], id=[1])
    write(tmp_path / "more.parquet", text=["a"], id=[1])
    write(tmp_path / "none.parquet", text=pa.array([], pa.string()))
    write(tmp_path / "folder/_unfinished.parquet", text=["a"])
    (tmp_path / "broken.parquet").write_text("text\na\n")
    for names, message in (
        ("missing", "neither a file nor a folder"),
        ("folder", "neither a file nor a folder"),
        ("good.parquet broken.parquet", "broken.parquet is damaged"),
        ("other.parquet", "no column named 'text'"),
        ("good.parquet more.parquet", "has the columns"),
        ("none.parquet", "no row"),
    ):
        with pytest.raises(wmprop.InputError, match=message):
            ParquetFiles.find([str(tmp_path / name) for name in names.split()], Columns())


def test_a_scan_that_stops_leaves_the_earlier_results(tmp_path):
    write(tmp_path / "in.parquet", text=["a"])
    (tmp_path / "out.parquet").write_text("earlier")
    ResultFile(tmp_path / "out.parquet", ParquetFiles.find([str(tmp_path / "in.parquet")], Columns())).close()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.parquet", "out.parquet"]
    assert (tmp_path / "out.parquet").read_text() == "earlier"
