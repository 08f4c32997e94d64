"""Results to one self-contained HTML page."""

import base64
import hashlib
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from jinja2.utils import htmlsafe_json_dumps
from markupsafe import Markup

from evalkit.analysis.results import Gallery, Results
from evalkit.render import explorer, matrices, plots, words
from evalkit.render.album import Album
from evalkit.render.card import card_html
from evalkit.render.overrides import rendering


def render_page(results: Results, templates: Path | None = None) -> str:
    """The report. A file in the `templates` folder takes the place of the built-in one of its name."""
    illustrated = results.mistakes is not None
    if not illustrated:
        results = replace(results, gallery=_empty_gallery(results))
    gallery = results.gallery
    album = Album(
        results.classes, pictures=gallery.pictures, text=gallery.text, score_kind=results.score_kind
    )
    weakest = explorer.weakest(results)
    return render_document(
        "report.html",
        templates,
        album,
        results=results,
        analysed=bool(results.balance),  # every depth but "metrics" counts the splits
        illustrated=illustrated,
        sections=_sections(results),
        headline=words.headline(results),
        weakest=weakest,
        data=explorer.explorer_data(results, album, [position for position, _ in weakest]),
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
        return Markup("\n".join(env.loader.get_source(env, name)[0] for name in names))

    with rendering(templates) as env:
        return env.get_template(name).render(
            album=album, inline=inline, digest=_digest, as_json=_json, **context
        )


def _empty_gallery(results: Results) -> Gallery:
    """For a depth that gathers no examples: it still says how many there are to choose from."""
    if results.cells is None:
        return Gallery(total=results.n)
    hits, _, _ = results.cells.margins
    return Gallery(total=results.n - int(hits.sum()))


def _sections(results: Results) -> dict[str, str]:
    """The sections that this run has, in order: each one's template and anchor, and its name in the menu."""
    sections = (
        ("overview", "Overview", True),
        ("confusions", "Mistakes", results.cells),
        ("regression", "Fit", results.regression),
        ("errors", "Largest errors", results.task == "regression"),
        ("classes", "Classes", results.per_class),
        ("scores", "Scores", results.ranking or results.coverage),
        ("calibration", "Calibration", results.calibration),
        ("suspects", "Labels", results.suspects),
        ("slices", "Slices", results.slices or results.breakdowns),
        ("leaks", "Leaks", results.leaks),
        ("data", "Data", results.balance if results.classes else results.balance[1:]),
        ("training", "Training", results.training),
        ("card", "Model card", True),
        ("about", "Details", True),
    )
    return {anchor: label for anchor, label, present in sections if present}


def _digest(script: str) -> str:
    """How a Content-Security-Policy names an inline script."""
    return "sha256-" + base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()


def _json(data: Any) -> Markup:
    return htmlsafe_json_dumps(data, separators=(",", ":"), ensure_ascii=False, allow_nan=False)
