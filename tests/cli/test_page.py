"""The HTML page, in a real browser."""

import datetime
import hashlib
import json
from pathlib import Path

import pypdfium2
import pytest
from essays import GPT2, PLAIN, covered, marked, written

import wmprop

HEBREW = "שלום עולם, זהו משפט קצר."
TEXT = f"{PLAIN}{marked()}\n{HEBREW}\n{written(seed=3)} <b>&amp;</b>\n{marked(seed=1)}\n{PLAIN}"
STYLE = "one => [getComputedStyle(one).textDecorationStyle, getComputedStyle(one).textDecorationLine]"


@pytest.fixture
def show(browser, estimate):
    """Writes the page for these texts, and opens it."""
    with browser.new_context(viewport={"width": 360, "height": 700}) as context:

        def show(*paths, code=0):
            results, page = estimate(*paths, "--html", "page.html", code=code), context.new_page()
            page.goto(Path("page.html").resolve().as_uri())
            assert page.evaluate("document.documentElement.scrollWidth") <= 360
            return page, results

        Path("essay.txt").write_text(TEXT, "utf-8")
        yield show


def test_the_result_comes_first_and_then_links_to_the_marked_passages(show):
    page, (result,) = show("essay.txt")
    first_line = page.inner_text("body").splitlines()[0]
    assert first_line.startswith(f"{result['passage_share']:.0%} of this text lies in watermarked passages (")
    assert page.text_content(".text") == TEXT
    assert page.locator("mark").all_text_contents() == [TEXT[start:end] for start, end in result["spans"]]
    assert page.locator(".passages a").count() == len(result["spans"]) == 2
    page.locator(".passages a").last.click()
    assert page.text_content("mark:target") == TEXT[slice(*result["spans"][1])]
    facts = page.inner_text("dl")
    for fact in (hashlib.sha256(TEXT.encode()).hexdigest(), GPT2, wmprop.__version__, str(datetime.date.today().year)):
        assert fact in facts


def test_passages_and_unassessed_text_differ_by_more_than_colour(show):
    page, (result,) = show("essay.txt")
    assert covered(result["unassessed"], len(TEXT) - len(PLAIN), len(TEXT)) > 0.85  # it is a repeat
    for media in ({"media": "screen"}, {"media": "print"}, {"media": "screen", "forced_colors": "active"}):
        page.emulate_media(**media)
        styles = [page.locator(kind).first.evaluate(STYLE) for kind in ("mark", ".text .unassessed", ".text")]
        assert styles == [["solid", "underline"], ["dashed", "underline"], ["solid", "none"]]
    ink, ground = page.locator("mark").first.evaluate(
        "m => [getComputedStyle(m).color, getComputedStyle(m).backgroundColor]"
    )
    assert len({ink, ground, page.evaluate("getComputedStyle(document.documentElement).backgroundColor")}) == 3


def test_a_screen_reader_hears_where_passages_begin_and_end(show):
    page, _ = show("essay.txt")
    nodes = page.context.new_cdp_session(page).send("Accessibility.getFullAXTree")["nodes"]
    heard = " ".join(node["name"]["value"] for node in nodes if "name" in node and not node["ignored"])
    for words in ("Watermarked passage 2 begins", "Watermarked passage ends", "Text that was not assessed begins"):
        assert words in heard


def test_passages_are_highlighted_on_paper_without_background_graphics(show):
    page, _ = show("essay.txt")
    sheets = pypdfium2.PdfDocument(page.pdf(print_background=False))
    highlighted = [
        (sheet.render(rev_byteorder=True).to_numpy()[..., :3] == (255, 223, 158)).all(-1) for sheet in sheets
    ]
    assert sum(pixels.sum() for pixels in highlighted) > 50_000
    assert "lies in watermarked passages" in " ".join(sheets[0].get_textpage().get_text_range().split())


def test_each_paragraph_keeps_its_own_direction(show):
    Path("mixed.txt").write_text(f"A short line.\n{HEBREW}\nAnother.", "utf-8")
    page, _ = show("mixed.txt")
    lefts = page.locator(".text").evaluate(
        """text => {
            const node = document.createTreeWalker(text, NodeFilter.SHOW_TEXT).nextNode(), range = new Range();
            return ["A short", "ש", "Another"].map(start => {
                range.setStart(node, node.data.indexOf(start));
                range.setEnd(node, node.data.indexOf(start) + 1);
                return range.getBoundingClientRect().left;
            });
        }"""
    )
    assert max(lefts[0], lefts[2]) < 30 < 320 < lefts[1]


def test_many_documents_stand_in_a_table_sorted_by_share(show):
    texts = {"human": PLAIN, "part": written() + marked(), "short": "Too short.", "whole": marked(seed=2), "none": ""}
    Path("a.jsonl").write_text("\n".join(json.dumps({"id": id, "text": text}) for id, text in texts.items()))
    page, _ = show("a.jsonl", code=1)
    assert "of the text lies in watermarked passages" in page.inner_text("h1")
    assert page.locator(".counts li").all_inner_texts() == ["2 found", "1 not found", "1 cannot tell", "1 not read"]
    names = [name.removesuffix(")").split()[-1] for name in page.locator("tbody th").all_inner_texts()]
    assert names == ["whole", "part", "human", "short", "none"]
    page.locator("tbody a").nth(3).click()
    assert page.text_content("section:target .text .unassessed") == "Too short."
    assert page.locator("#document-1 .text *").count() == 0


def test_users_text_stays_text(show):
    hostile = f"<script>document.title = 'run'</script>{marked()}</div></mark><img src=x>{{{{ 7 * 7 }}}}"
    Path("a.jsonl").write_text(json.dumps({"id": "</title><img src=x>", "text": hostile}))
    page, _ = show("a.jsonl")
    assert page.locator("script, img").count() == 0
    assert page.text_content(".text") == hostile
    assert "</title><img src=x>" in page.title()
