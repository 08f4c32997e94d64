"""Results to one self-contained HTML page."""

import base64
import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from jinja2.utils import htmlsafe_json_dumps
from markupsafe import Markup

from evalkit import matrices
from evalkit.analysis.classes import weakest_first
from evalkit.analysis.gallery import Example
from evalkit.analysis.results import Results
from evalkit.render import explorer, plots
from evalkit.render.album import Album
from evalkit.render.bundling import bundle
from evalkit.render.card import card_html
from evalkit.render.environment import environment
from evalkit.render.overrides import rendering
from evalkit.render.words import true_classes
from evalkit.tasks import TASKS

CLASS_ROWS = 1_000  # in the per-class table


def render_page(results: Results, templates: Path | None = None) -> str:
    """The report. A file in the `templates` folder takes the place of the built-in one of its name."""
    task, gallery = TASKS[results.task], results.gallery
    album = Album(
        task,
        results.classes,
        gallery.table,
        pictures=gallery.pictures,
        text=gallery.text,
        score_kind=results.score_kind,
        columns=gallery.columns,
    )
    weakest = weakest_first(true_classes(results))[:CLASS_ROWS]
    return render_document(
        "report.html",
        templates,
        album,
        results=results,
        sections=_sections(results),
        headline=list(results.headline),
        weakest=weakest,
        data=explorer.explorer_data(results, album),
        card=card_html(results, templates),
        explorer=explorer,
        matrices=matrices,
        plots=plots,
    )


def render_document(name: str, templates: Path | None, album: Album, **context: Any) -> str:
    """Render a template that extends base.html. `album` collects the examples that it shows."""

    def inline(names: Iterable[str]) -> Markup:
        # Read, not rendered: styles and scripts hold no data, and compiling them would cost time.
        assert env.loader is not None
        loader = env.loader
        return Markup(bundle(names, lambda name: loader.get_source(env, name)[0]))

    with rendering(templates) as env:
        return env.get_template(name).render(
            album=album, task=album.task, inline=inline, digest=_digest, as_json=_json, **context
        )


def render_examples(results: Results, examples: Sequence[Example], total: int) -> str:
    """A few of `total` rows, as a fragment for a notebook."""
    album = Album(TASKS[results.task], results.classes, score_kind=results.score_kind)
    return environment().get_template("show.html").render(examples=examples, total=total, album=album)


def _sections(results: Results) -> dict[str, str]:
    """The sections that this run has, in order: each one's template and anchor, and its name in the menu."""
    present = [
        analysis.section for analysis in TASKS[results.task].analyses if results.analyses[analysis.key]
    ]
    middle = {section.anchor: section.label for section in present if section}
    return {"overview": "Overview", **middle, "card": "Model card", "about": "Details"}


def _digest(script: str) -> str:
    """How a Content-Security-Policy names an inline script."""
    return "sha256-" + base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()


def _json(data: Any) -> Markup:
    return htmlsafe_json_dumps(data, separators=(",", ":"), ensure_ascii=False, allow_nan=False)
