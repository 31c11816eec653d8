"""One watermarked text as a web page, a Word document and a PDF."""

import zipfile
import zlib
from html import escape
from pathlib import Path

import docx
import pypdfium2
import pytest
from docx.oxml import parse_xml
from essays import covered, marked, written

from wmprop.documents import extraction

TEXT = f"{written()}\n\n{marked(400)}"
PAGE = (
    "<!doctype html><meta charset=utf-8><title>Unseen</title><style>p { font-family: serif }</style><body>"
    + "".join(f"\n  <p>{escape(paragraph)}</p>" for paragraph in TEXT.split("\n\n"))
    + "<script>let unseen = 1</script><div hidden>unseen</div>"
)


def test_each_format_gives_the_result_of_plain_text(browser, estimate):
    Path("in").mkdir()
    Path("in/a.txt").write_text(TEXT, "utf-8")
    Path("in/b.html").write_text(PAGE, "utf-8")
    document, page = docx.Document(), browser.new_page()
    for paragraph in TEXT.replace("'", "\u2019").split("\n\n"):
        document.add_paragraph(paragraph)
    document.save("in/c.docx")
    page.set_content(PAGE)
    page.pdf(path="in/d.PDF", format="A5")
    plain, *others = estimate("in")
    assert len(others) == 3
    for result in others:
        assert result["proportion"] == pytest.approx(plain["proportion"], abs=0.05)
        assert result["passage_share"] == pytest.approx(plain["passage_share"], abs=0.03)
        assert covered(result["spans"], result["text"].rindex(marked(400)[:12]), len(result["text"])) > 0.95
    assert others[0]["text"] == TEXT
    assert "wrapped lines" in others[2]["reading"]


def test_a_web_page_is_read_as_a_model_would_have_written_it():
    page = (
        "<h1 style='margin-top: 99999999999em'>Title</h1><ul><li>one<li>t<b>w</b>o</ul><ol><li>first</ol>"
        "<table><tr><td>a<br>b<td>c</table><p style='color: red; display: none'>unseen</p><pre> x\n  y"
    )
    assert extraction.from_html(page.encode()) == "Title\n\n- one\n- two\n1. first\na\nb\nc\n x\n  y"


def test_a_word_document_is_read_with_its_changes_accepted(tmp_path):
    document, namespace = docx.Document(), 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
    paragraph = document.add_paragraph("Kept ")._p
    paragraph.append(parse_xml(f"<w:del {namespace}><w:r><w:delText>deleted</w:delText></w:r></w:del>"))
    paragraph.append(parse_xml(f"<w:moveFrom {namespace}><w:r><w:t>moved</w:t></w:r></w:moveFrom>"))
    paragraph.append(parse_xml(f"<w:ins {namespace}><w:r><w:t>inserted</w:t></w:r></w:ins>"))
    document.add_table(1, 1).cell(0, 0).text = "In a\ncell"
    document.save(tmp_path / "a.docx")
    assert extraction.from_docx((tmp_path / "a.docx").read_bytes()) == "Kept inserted\nIn a\ncell"


def test_files_that_cannot_be_read_say_why(estimate):
    blank = pypdfium2.PdfDocument.new()
    blank.new_page(100, 100)
    blank.save("scan.pdf")
    with zipfile.ZipFile("bomb.docx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as bomb:
        bomb.writestr("word/document.xml", bytes(extraction.MAX_MARKUP_BYTES + 1))
    contents = {
        "broken.pdf": b"%PDF-1.4",
        "broken.docx": b"PK",
        "broken.parquet": b"PAR1",
        "broken.jsonl.gz": b"{}",
        "latin.html": "<p>café</p>".encode("latin-1"),
        "deep.html": b"<div>" * 5000 + b"text",
        "a.rtf": b"{\\rtf1 text}",
    }
    for name, content in contents.items():
        Path(name).write_bytes(content)
    causes = ["OCR", "inflate", "not a PDF", "not a Word", "not a Parquet", "not a gzip", "UTF-8", "nested", ".docx"]
    for cause, result in zip(causes, estimate("scan.pdf", "bomb.docx", *contents, code=1), strict=True):
        assert cause in result["error"]


def test_a_pdf_that_inflates_to_gigabytes_is_refused(estimate):
    deflater = zlib.compressobj()
    piece = deflater.compress(b"BT (a) Tj ET    " * 2**20) + deflater.flush(zlib.Z_FULL_FLUSH)
    stream = piece + piece[2:] * 120  # each piece stands alone, but for the header
    Path("bomb.pdf").write_bytes(
        b"%%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n"
        b"3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 99 99]/Contents 4 0 R>>endobj\n"
        b"4 0 obj<</Filter/FlateDecode/Length %d>>stream\n%s\nendstream endobj\ntrailer<</Root 1 0 R>>"
        % (len(stream), stream)
    )
    assert "limit of memory" in estimate("bomb.pdf", code=1)[0]["error"]
