"""The text of web pages, Word documents and PDFs."""

import io
import re
import subprocess
import sys
import zipfile
from pathlib import Path
from typing import Any

from wmprop.documents import records
from wmprop.documents.records import UnreadableError

MAX_FILE_BYTES = 2**29
MAX_MARKUP_BYTES = 2**27
PDF_SECONDS = 120
PDF_READER = Path(__file__).with_name("pdf_reader.py")
# Runs that were moved away under tracked changes, and the second copy that a text box keeps for old programs.
STALE = "ancestor::*[local-name()='moveFrom' or local-name()='Fallback']"


def from_html(content: bytes) -> str:
    """What a browser shows: paragraphs apart by a blank line, and a table's cells one below the other."""
    from inscriptis import Inscriptis
    from lxml import etree, html

    if len(content) > MAX_MARKUP_BYTES:
        raise UnreadableError(f"its markup passes the limit of {MAX_MARKUP_BYTES // 2**20} MiB")
    if problem := records.not_text(content.decode(errors="surrogateescape")):
        raise UnreadableError(problem)
    parser = html.HTMLParser(encoding="utf-8", huge_tree=True)
    try:
        tree = html.document_fromstring(content, parser)
        if parser.error_log.filter_from_fatals():  # the parser has dropped the rest
            raise RecursionError
        for unseen in tree.xpath("//body//*[@hidden or self::template or self::noscript or self::svg]"):
            unseen.drop_tree()
        for styled in tree.xpath("//*[@style]"):  # margins would become blank lines and spaces, without limit
            styled.set("style", ";".join(re.findall(r"(?i)(?:display|white-space)\s*:[^;]*", styled.get("style"))))
        return Inscriptis(tree, _plain_layout()).get_text().strip("\n")
    except etree.ParserError:
        return ""
    except RecursionError:
        raise UnreadableError("its elements are nested too deeply") from None


def _plain_layout() -> Any:
    """As a model writes: lists with hyphens, no indentation, and no text set side by side."""
    from inscriptis.css_profiles import CSS_PROFILES
    from inscriptis.model.config import ParserConfig
    from inscriptis.model.tag import CustomHtmlTagHandlerMapping

    css, cells = CSS_PROFILES["strict"], ("table", "tr", "td", "th")
    blocks = dict.fromkeys(
        (*cells, "ul", "ol", "section", "dt", "dd", "caption", "summary", "details", "hr"), css["div"]
    )
    starts: Any = dict.fromkeys(cells) | {"ul": lambda state, _: state.li_counter.append("- ")}
    ends: Any = dict.fromkeys(cells)
    return ParserConfig(
        css=css | blocks,
        custom_html_tag_handler_mapping=CustomHtmlTagHandlerMapping(starts, ends),
    )


def from_docx(content: bytes) -> str:
    """The body's paragraphs, one to a line, with tables, text boxes and tracked insertions."""
    import docx

    try:
        entries = zipfile.ZipFile(io.BytesIO(content)).infolist()
        markup = sum(entry.file_size for entry in entries if entry.filename.endswith((".xml", ".rels")))
        if markup > MAX_MARKUP_BYTES or sum(entry.file_size for entry in entries) > MAX_FILE_BYTES:
            limits = f"{MAX_MARKUP_BYTES // 2**20} MiB of markup or {MAX_FILE_BYTES // 2**20} MiB in all"
            raise UnreadableError(f"it would inflate past the limit of {limits}")
        body = docx.Document(io.BytesIO(content)).element.body
    except UnreadableError:
        raise
    except Exception:  # of the zip, the XML or the package: each has errors of its own
        raise UnreadableError("it is damaged, locked with a password, or not a Word document") from None
    paragraphs: dict[Any, list[str]] = {paragraph: [] for paragraph in body.xpath(f".//w:p[not({STALE})]")}
    for run in body.xpath(f".//w:p//w:r[not({STALE})]"):
        paragraphs[next(run.iterancestors("{*}p"))].append(run.text)
    return "\n".join(map("".join, paragraphs.values()))


def from_pdf(content: bytes) -> str:
    """Line by line as it is typeset. A PDF does not declare how far it inflates, so another process reads it."""
    command = [sys.executable, "-P", str(PDF_READER), str(records.MAX_CHARACTERS)]
    try:
        reader = subprocess.run(command, input=content, capture_output=True, timeout=PDF_SECONDS)
    except subprocess.TimeoutExpired:
        raise UnreadableError(f"reading it takes longer than the limit of {PDF_SECONDS} s") from None
    if reader.returncode:
        raise UnreadableError(reader.stdout.decode() or "it is damaged, or inflates past the limit of memory")
    if not (text := reader.stdout.decode()).strip():
        raise UnreadableError("it has no text; if it is a scan, run OCR on it first")
    return text


EXTRACTORS = {".html": from_html, ".htm": from_html, ".xhtml": from_html, ".docx": from_docx, ".pdf": from_pdf}
