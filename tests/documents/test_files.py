"""Files of records, as people and their programs save them."""

import csv
import gzip
import io
import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wmprop.documents import files, records
from wmprop.documents.records import Columns

TEXTS = ['"Well," she said; it rained.', "Two lines,\nthe second | with a\ttab", 'It ends in a quote: "so"']
FRAME = pd.DataFrame({"id": [7, 8, 9], "Text": TEXTS})


def read(content, name, **columns):
    stream = io.BytesIO(content.encode() if isinstance(content, str) else content)
    return list(files.read_stream(stream, name, name[name.index(".") :], Columns(**columns)))


def texts(content, name):
    return [record.error or record.text for record in read(content, name)]


@given(
    st.lists(st.text('ab ,;|"\n\r\té', min_size=1).filter(str.strip), min_size=1, max_size=7),
    st.sampled_from(",;\t|"),
    st.sampled_from(["", "Essays 2026\r\n\r\n", "Export of id, text, label, date\n", "Text\n"]),
)
def test_a_quoted_table_gives_back_its_texts(written, separator, title):
    table = io.StringIO()
    csv.writer(table, delimiter=separator).writerows(
        [["ID", " Text", "x"], *([7, text, ""] for text in written), [""] * 3]
    )
    assert texts(f"\ufeff{title}{table.getvalue()}", "a.csv") == written


def test_a_cell_that_holds_the_columns_name_is_no_header():
    assert texts("kind,text\ntext,one\nimage,two, unquoted\ntext,three\n", "a.csv")[::2] == ["one", "three"]
    assert texts("id,text\n1,one\nid,text\n2,two\n", "a.csv") == ["one", "two"]


@pytest.mark.parametrize("separator", "\t;")
def test_a_table_that_quotes_nothing_keeps_its_rows_apart(separator):
    rows = ['"It opens a quote', "A plain row", 'It closes one"', '"Hello," she said', '"Never closed']
    content = "".join(f"{id}{separator}{text}\n" for id, text in [("id", "text"), *enumerate(rows)])
    assert texts(content, "a.tsv") == rows


@pytest.mark.parametrize(
    ("content", "name"),
    [("text,text\na,b\n", "a.csv"), ("Text,TEXT \na,b\n", "a.csv"), ('{"text": "a", "text": "b"}', "a.jsonl")],
)
def test_two_text_fields_are_called_ambiguous(content, name):
    assert "ambiguous" in read(content, name)[0].error


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("orient", ["columns", "records", "split", "table", "index"])
def test_every_json_table_of_pandas_gives_its_rows(orient, indent):
    found = read(FRAME.to_json(orient=orient, indent=indent), "a.json")
    assert [(record.id, record.text) for record in found] == list(zip([7, 8, 9], TEXTS, strict=True))


def test_other_shapes_of_json():
    as_lines = FRAME.to_json(orient="records", lines=True)
    for content in (
        as_lines,
        "\ufeff\r\n" + as_lines.replace("\n", "\r\n\r\n"),
        json.dumps(TEXTS),
        json.dumps({"text": TEXTS}),
    ):
        assert texts(content, "a.json") == TEXTS
    assert texts('{"text": "cut\n' + as_lines, "a.json")[1:] == TEXTS
    (broken,) = texts('[\n {"text": "a"},\n {"text": "b"\n]', "a.json")
    assert "line 4" in broken


@pytest.mark.parametrize("name", ["a.parquet", "a.jsonl.gz", "a.JSON.GZ", "a.csv.gz"])
def test_compressed_and_columnar_files(tmp_path, name):
    path = tmp_path / name
    if name.endswith("parquet"):
        FRAME.assign(unused=b"\xff").to_parquet(path, row_group_size=2)
    else:
        content = FRAME.to_csv(index=False) if "csv" in name else FRAME.to_json(orient="records", lines=True)
        path.write_bytes(gzip.compress(content.encode()))
    found = list(files.read_records(path, Columns()))
    assert [(str(record.id), record.text) for record in found] == list(zip("789", TEXTS, strict=True))


def test_a_chat_gives_the_models_turns():
    turns = [
        {"role": "system", "content": "Be brief"},
        {"role": "assistant", "content": None, "tool_calls": []},
        {"role": "assistant", "content": [{"type": "text", "text": "One"}, {"type": "image"}]},
        {"role": "user", "content": "More"},
        {"role": "Assistant", "content": "Two"},
    ]
    simple = [{"role": "user", "content": "Hi"}, *({"role": "assistant", "content": text} for text in ("One", "Two"))]
    for content, name in (
        (json.dumps({"messages": turns}), "a.jsonl"),
        (json.dumps(turns), "a.json"),
        (pd.DataFrame({"messages": [simple]}).to_parquet(), "a.parquet"),
    ):
        assert [(record.text, record.extracted) for record in read(content, name)] == [("One\n\nTwo", True)]
    assert "no text by the assistant" in texts(json.dumps({"messages": turns[:2]}), "a.jsonl")[0]


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        (" \n", "a.txt", "empty"),
        ("", "a.jsonl", "empty"),
        (b"PK\0\1", "a.txt", "binary"),
        ("text".encode("utf-16"), "a.txt", "UTF-8"),
        (b'{"text": "\xff"}', "a.jsonl", "UTF-8"),
        ("a " * 3000, "a.txt", "limit of 5,000"),
        ('{"body": "x"}', "a.jsonl", "no text under 'text'"),
        ('{"text": 5}', "a.jsonl", "not text but int"),
        ("id,text\n1,one, two\n", "a.csv", "more fields"),
        ('id,text\nx,"one" two\n', "a.csv", "quoting"),
        ("id,body\n1,one\n", "a.csv", "no header"),
        (pd.DataFrame({"body": ["x"]}).to_parquet(), "a.parquet", "no column"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_a_fault_is_named(monkeypatch, content, name, cause):
    monkeypatch.setattr(records, "MAX_CHARACTERS", 5000)
    assert cause in read(content, name)[0].error


@pytest.mark.parametrize(
    ("name", "start", "filler", "cause"),
    [
        ("a.jsonl.gz", b"", b"a", "limit of 80,000,000"),
        ("a.jsonl.gz", b"", b"\n", "blank lines"),
        ("a.json.gz", b"[\n", b" \n", "limit of 256 MiB"),
        ("a.csv.gz", b'text\n"', b"a\n", "quote is still open"),
        ("a.txt.gz", b"", b"a", "limit of 10,000,000"),
    ],
)
def test_a_gzip_file_that_inflates_to_gigabytes_is_left_early(tmp_path, name, start, filler, cause):
    (tmp_path / name).write_bytes(gzip.compress(start) + gzip.compress(filler * 2**23) * 1000)
    (record,) = files.read_records(tmp_path / name, Columns())
    assert cause in record.error
