"""The slice search as an analysis: what it searches, and how its findings are worded."""

from collections.abc import Iterator
from typing import Any

from evalkit.analysis.base import Analysis, Columns, Finding, RowSet, Section, Skipped, as_records
from evalkit.analysis.context import Context
from evalkit.analysis.privacy import published_columns
from evalkit.analysis.results import Results
from evalkit.analysis.slices.finder import MISSES, Slice, Slices, search_slices
from evalkit.analysis.slices.units import readable, readable_metric
from evalkit.errors import counted
from evalkit.formatting import percent
lazy from evalkit.analysis.slices.portraits import with_portraits
lazy from evalkit.analysis.slices.word_slices import TEXT, with_words

MOST_FINDINGS = 2


def _run(context: Context) -> Slices | Skipped:
    source = context.run.rows
    survey = context.surveys.get(source.split)
    has_words = source.text is not None and context.settings.images
    if not (source.metadata or survey or has_words or source.embeddings is not None):
        return Skipped("Weak slices", "Needs metadata columns, text, pictures or embeddings.")
    published = published_columns(context.run.card, context.results.breakdowns)
    traits = survey.traits if survey else None
    design = context.design
    metadata = {name: column for name, column in source.metadata.items() if name != design.weight}
    group = design.group.name if design.group else None
    rows, strata = context.rows, context.task.strata
    slices = search_slices(rows, strata, metadata, traits, source.embeddings, published, group)
    if any(part.is_cluster for part in slices.found):
        slices = with_portraits(slices, source, rows, strata, traits or {}, has_words)
    if has_words:
        slices = with_words(slices, source.text, rows, strata, TEXT in published)
    return slices


def _findings(slices: Slices, context: Context) -> Iterator[Finding]:
    # Clusters are hard to act on, and a model's own often just mark where classes meet: one says enough.
    plain = [part for part in slices.found if not part.is_cluster and not part.phrase]
    missed = [part for part in plain if part.errors == MISSES][:1]
    plain = [*missed, *(part for part in plain if part.errors != MISSES)][:MOST_FINDINGS]
    cluster = [part for part in slices.found if part.is_cluster][:1]
    words = [part for part in slices.found if part.phrase][: max(MOST_FINDINGS - len(plain), 1)]
    for part in (*plain, *words, *cluster):
        yield Finding(
            "weak-cluster" if part.is_cluster else "weak-slice",
            _text(part, context),
            "slices",
            shareable=part.shareable,
            priority=110 if part.is_cluster else 50,
            rows=part.rows,
            examples=part.examples,
        )


def _text(part: Slice, context: Context) -> str:
    tested, wording = context.task.error.name, context.task.wording
    error = context.task.all_metrics[readable_metric(tested)]
    own, rest, expected = (readable(value, tested) for value in (part.error.value, part.rest, part.expected))
    if part.errors:
        return _one_sided_text(part, context)
    if part.true_class is not None:
        return (
            f"The model gets {percent(part.error.value)} of the {part.n:,} “{context.rows.classes[part.true_class]}” "
            f"texts with “{part.phrase}” wrong, against {percent(part.rest)} of those without."
        )
    which = f"where {part.description}"
    if part.is_cluster:
        summary = part.portrait.summary if part.portrait else ""
        which = f"that look alike to the model ({part.description}{summary and ': '}{summary})"
    text = (
        f"The {counted(part.n, 'row')} {which} have {wording.error} of {error.format(own, 3)} "
        f"against {error.format(rest, 3)} elsewhere"
    )
    if error.is_share:
        text += f", and hold {percent(part.share)} of all errors"
    elif part.rest:
        text += f", {own / rest:.1f} times as large"
    # The test is against what was expected, so the other rows alone can overstate or hide the gap.
    if not 0.8 * part.rest <= part.expected <= 1.25 * part.rest:
        text += f". Their mix of {wording.strata} would give {wording.error} of {error.format(expected, 3)}"
    return text + "."


def _one_sided_text(part: Slice, context: Context) -> str:
    name = f"“{context.rows.classes[context.results.decision.positive]}”"
    where, rate, rest = f"Where {part.condition}", percent(part.error.value), percent(part.rest)
    if part.errors == MISSES:
        text = f"{where}, the model misses {rate} of the {counted(part.n, 'row')} of {name}"
    else:
        text = f"{where}, the model calls {rate} of the {counted(part.n, 'negative row')} {name}"
    return f"{text}, against {rest} elsewhere: {percent(part.share)} of all {part.errors}."


def _row_sets(slices: Slices, context: Context) -> Iterator[RowSet]:
    for i, part in enumerate(slices.found):
        wrong = int(context.rows.wrong[part.rows].sum())
        paired = [row for pair in part.portrait.pairs for row in pair] if part.portrait else []
        extra = {"phrase": part.phrase} if part.phrase else {}
        yield RowSet(
            f"slice-{i}",
            part.description,
            [*part.examples, *paired],
            wrong,
            part.rows,
            kind="Slice",
            extra=extra,
        )


def _table(slices: Slices | None, results: Results) -> Columns:
    found = slices.found if slices else ()
    return {
        "description": [part.description for part in found],
        "n": [part.n for part in found],
        **({"errors": [part.errors or "all" for part in found]} if results.decision else {}),
        results.error_metric: [part.error.value for part in found],
        "low": [part.error.low for part in found],
        "high": [part.error.high for part in found],
        "elsewhere": [part.rest for part in found],
        "expected": [part.expected for part in found],
        "share_of_errors": [part.share for part in found],
        "p_adjusted": [part.p_adjusted for part in found],
    }


def _to_json(slices: Slices | None, results: Results) -> dict[str, Any]:
    data: dict[str, Any] = {"slices": as_records(_table(slices, results))}
    if slices:
        data["slice_search"] = {
            key: getattr(slices, key) for key in ("tried", "columns", "derived", "left_out")
        }
        samples = {"slices": slices.sample, "words": slices.text_sample}
        data["samples"] = {name: size for name, size in samples.items() if size}
        for record, part in zip(data["slices"], slices.found, strict=True):
            record |= {"portrait": part.portrait} if part.portrait else {}
    return data


SLICES = Analysis(
    "slices",
    _run,
    section=Section("slices", "Slices"),
    findings=_findings,
    row_sets=_row_sets,
    to_json=_to_json,
    tables={"slices": _table},
)
