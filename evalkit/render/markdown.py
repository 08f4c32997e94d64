"""Markdown templates, in which every value is shown as typed, and their HTML form."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from markupsafe import Markup
lazy from markdown_it import MarkdownIt
lazy from markdown_it.token import Token

from evalkit.metrics.estimate import Estimate
from evalkit.render.overrides import rendering
from evalkit.render.words import metric
from evalkit.text import escape_controls

_SYNTAX = re.compile(
    r"""
      (?P<address>\bhttps?://[\w\-./%?=&#+:@~]*[\w/])  # GitHub links these itself, backslashes and all
    | [\\`*\[\]|$~#]
    | (?<![^\W_])_ | _(?![^\W_])  # inside a word, an underscore is no emphasis
    | <(?!\s) | &(?=\#|\w+;)
    | ^[>=] | ^[-+](?![\d.]) | (?P<number>^\d+)[.)](?=\s|$)  # these would open a block
    """,
    re.VERBOSE,
)
# As in [our paper](https://example.org/a_(b)). One level of brackets may be in the address.
_LINK = re.compile(r"(?<!!)\[([^\[\]]+)\]\(((?:https?://|mailto:)(?:[^\s()<>\\]|\([^\s()<>\\]*\))+)\)")
_ENTITIES = {"<": "&lt;", "&": "&amp;"}


def escape(value: object) -> str:
    """`value` as one line of Markdown that reads as typed, in a paragraph, heading or table cell."""
    if isinstance(value, Markup):
        return value
    return _SYNTAX.sub(_escaped, one_line(str(value)))


def one_line(text: str) -> str:
    """`text` with each run of white space as one space, and other control characters spelt out."""
    return escape_controls(" ".join(text.split()))


def _escaped(found: re.Match[str]) -> str:
    if found["address"]:
        return f"<{found[0]}>"
    return _ENTITIES.get(found[0], f"{found[0][:-1]}\\{found[0][-1]}")


def _with_links(text: str) -> str:
    def escaped(part: str) -> str:
        return _SYNTAX.sub(_escaped, part)

    parts = _LINK.split(one_line(text))
    links = zip(parts[1::3], parts[2::3], parts[3::3], strict=True)
    return escaped(parts[0]) + "".join(
        f"[{escaped(label)}](<{address}>){escaped(after)}" for label, address, after in links
    )


def prose(text: str | list[str]) -> Markup:
    """Text as paragraphs with its line breaks kept, or a list of texts as bullets. Markdown's links work."""
    if not isinstance(text, str):
        return Markup("\n".join(f"- {_with_links(item)}" for item in text))
    paragraphs = re.split(r"\n\s*\n", text.strip())
    return Markup("\n\n".join("  \n".join(map(_with_links, part.splitlines())) for part in paragraphs))


def verbatim(text: str) -> Markup:
    """A code block, fenced with more backticks than any run of them in `text`."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    lines = map(escape_controls, text.strip().expandtabs(4).splitlines())
    return Markup("\n".join([fence, *lines, fence]))


def with_range(estimate: Estimate, name: str) -> str:
    """``"92.0% (91.5 to 92.5)"``: short enough for a table with several such columns."""
    value, reach = (
        metric(name).format(estimate.value),
        metric(name).format_interval(estimate).replace("%", ""),
    )
    return f"{value} ({reach})" if reach else value


def span(counts: Sequence[int]) -> str:
    """``"35 to 37"``, or one number when all are alike."""
    return " to ".join(f"{count:,}" for count in sorted({min(counts), max(counts)}))


def render_markdown(template: str, templates: Path | None, **context: Any) -> str:
    """Render a template, escaping every ``{{ value }}`` that is not marked ``| safe``."""
    with rendering(templates) as jinja:
        jinja.finalize = escape
        jinja.filters |= {"prose": prose, "verbatim": verbatim, "with_range": with_range, "span": span}
        text = jinja.get_template(template).render(context)
    # Sections that have nothing to say leave their blank lines behind.
    return re.sub(r"\n{3,}", "\n\n", text).strip() + "\n"


def to_html(markdown: str) -> Markup:
    """A fragment for a page: headings start at h3, and there are no ids, styles, links or pictures."""
    parser = MarkdownIt("commonmark", {"html": False}).enable("table").disable("image")
    tokens = parser.parse(markdown)
    for token in tokens:
        if token.type.startswith("heading"):
            token.tag = f"h{min(int(token.tag[1]) + 2, 6)}"
        if token.attrs.pop("style", None) == "text-align:right":
            token.attrs["class"] = "number"
        if token.children:
            token.children = list(_without_links(token.children))
    return Markup(parser.renderer.render(tokens, parser.options, {}))


def _without_links(tokens: list[Token]) -> Iterator[Token]:
    """A link's words are followed by its address."""
    address = None
    for token in tokens:
        if token.type == "link_open":
            address = token.attrs["href"]
        elif token.type != "link_close":
            yield token
        elif token.markup != "autolink":
            yield Token("text", "", 0, content=f" ({address})")
