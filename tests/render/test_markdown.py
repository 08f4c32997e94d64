import html

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from evalkit.render.markdown import escape, prose, to_html, verbatim

GITHUB = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = [*"\\`*_[]()<>|$~#&!-+=.:;1a猫 \n", "&amp;", "<b>", "1. ", "---", "__"]


@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join).filter(str.strip))
@example("</script>")
@example("$5_to_$10")
@example("_silence_")
@example("a\\|b")
@example("1) x")
@example("-")
def test_any_text_reads_as_typed(text):
    shown = html.escape(" ".join(text.split()), quote=False)
    assert GITHUB.render(escape(text)) == f"<p>{shown}</p>\n"
    assert GITHUB.render(f"# {escape(text)}") == f"<h1>{shown}</h1>\n"
    assert f"<td>{shown}</td>\n<td>z</td>" in GITHUB.render(f"|x|y|\n|-|-|\n| {escape(text)} | z |")


@pytest.mark.parametrize("text", ["imagenet_resnet34", "R&D", "width < 64", "-0.5 to +1.25", "T-shirt/top"])
def test_harmless_text_is_left_readable(text):
    assert escape(text) == text


def test_dollars_open_no_formula_and_addresses_stay_whole():
    assert escape("$5 or $6") == r"\$5 or \$6"
    assert escape("See https://example.org/_a_#b.") == "See <https://example.org/_a_#b>."


def test_prose_keeps_paragraphs_lines_and_lists():
    assert GITHUB.render(prose("a\n# b\n\n    c")) == "<p>a<br />\n# b</p>\n<p>c</p>\n"
    assert GITHUB.render(prose(["a\nb", "*c*"])) == "<ul>\n<li>a b</li>\n<li>*c*</li>\n</ul>\n"


def test_a_fence_cannot_be_closed_from_inside():
    assert GITHUB.render(verbatim("```\n<b>")) == "<pre><code>```\n&lt;b&gt;\n</code></pre>\n"


def test_html_fragment_holds_nothing_active():
    fragment = to_html("# T\n\n<script>x</script> ![a](b.png) <https://example.org>\n\n|a|\n|--:|\n|1|")
    assert fragment.startswith("<h3>T</h3>") and "https://example.org" in fragment
    assert not any(part in fragment for part in ("<script", "<img", "<a", "style=", "id="))
