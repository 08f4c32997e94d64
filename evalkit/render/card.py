"""The model card. Its wording lives in templates/card/, and the report shows the same Markdown as HTML."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from markupsafe import Markup

from evalkit.analysis.classes import ClassResult, weakest_first
from evalkit.analysis.privacy import published_columns
from evalkit.analysis.recorded import flattened, written
from evalkit.analysis.results import Results
from evalkit.analysis.slices import Slice
from evalkit.render.card_answers import QUESTIONS, Answers, read_answers
from evalkit.render.card_metadata import front_matter
from evalkit.render.environment import environment
from evalkit.render.markdown import one_line, render_markdown, to_html
from evalkit.render.plots import standalone_charts
from evalkit.render.words import true_classes
from evalkit.runs.run import TRAINING_SPLITS
from evalkit.tasks import TASKS

ALL_CLASSES = 20  # with more classes than this, the card lists only the weakest
WEAKEST = 10
SLICES = 5


def card_files(results: Results, templates: Path | None = None) -> dict[str, str]:
    """model_card.md and the SVG figures that it shows, as text by file name."""
    figures = standalone_charts(results, templates)
    metadata = front_matter(results, _answers(results).given, _slices(results))
    return {"model_card.md": f"{metadata}\n{_body(results, templates, list(figures))}", **figures}


def card_html(results: Results, templates: Path | None = None) -> Markup:
    """The card as a fragment for the report: headings from h3 down, and no figures."""
    return to_html(_body(results, templates, []))


def card_form(results: Results) -> str:
    """A commented card.yaml in which nothing is answered yet."""
    return (
        environment().get_template("card/form.yaml").render(name=one_line(results.name), questions=QUESTIONS)
    )


def _answers(results: Results) -> Answers:
    return read_answers(results.card, written(results.about.get("dataset") or ""))


def _body(results: Results, templates: Path | None, figures: list[str]) -> str:
    answers = _answers(results)
    task = TASKS[results.task]
    published = published_columns(results.card, results.breakdowns)
    return render_markdown(
        "card/card.md",
        templates,
        results=results,
        task=task,
        card=answers.given,
        missing=answers.missing,
        unknown=answers.unknown,
        figures=figures,
        facts={part: _facts(results.about.get(part)) for part in ("settings", "preprocessing", "versions")},
        metrics=_metrics(results, results.headline),
        listed_metrics=_metrics(results, results.leading),
        classes=_classes(results),
        findings=[found for found in results.findings if found.shareable and found.code != "weak-cluster"],
        training_rows=[part for part in results.balance if (part.split or "").lower() in TRAINING_SPLITS],
        probes=_probes(results.about.get("probes")),
        slices=_slices(results),
        breakdowns=[breakdown for breakdown in results.breakdowns if breakdown.column in published],
    )


def _metrics(results: Results, first: tuple[str, ...]) -> list[str]:
    """With two classes, the positive one's own metrics take the place of their macro averages."""
    others = TASKS[results.task].card_metrics
    if results.decision:
        others = ("specificity", *(name.removeprefix("macro_") for name in others))
    return [name for name in dict.fromkeys([*first, *others]) if name in results.metrics]


def _classes(results: Results) -> list[ClassResult]:
    classes = true_classes(results)
    if len(classes) <= ALL_CLASSES:
        return list(classes)
    return [entry for _, entry in weakest_first(classes)[:WEAKEST] if entry.support]


def _slices(results: Results) -> list[Slice]:
    """A cluster's number means nothing without its pictures, so the card has no clusters."""
    found = results.slices.found if results.slices else ()
    return [part for part in found if part.shareable and not part.is_cluster][:SLICES]


def _facts(recorded: Any) -> list[str]:
    """``["batch size 128", ...]``"""
    return [
        f"{name.replace('_', ' ')} {written(value)}".strip() for name, value in flattened(recorded).items()
    ]


def _probes(recorded: Any) -> list[tuple[str, str]]:
    probes = [probe for probe in recorded if isinstance(probe, Mapping)] if isinstance(recorded, list) else []
    return [(written(probe.get("input", "")), written(probe.get("output", ""), 4)) for probe in probes]
