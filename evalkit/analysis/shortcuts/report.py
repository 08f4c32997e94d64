"""The search for shortcuts as an analysis: what is measured of each, and how its finding is worded."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from evalkit.analysis.base import Analysis, Columns, Finding, RowSet, Skipped, not_in_json
from evalkit.analysis.context import Context
from evalkit.analysis.examined import CAUSES
from evalkit.analysis.gallery import worst_examples
from evalkit.analysis.results import Results
from evalkit.analysis.shortcuts.evidence import EditEffect, TrainingShares, edit_effects, training_shares
from evalkit.analysis.shortcuts.search import Suspect, find_suspects
from evalkit.analysis.shortcuts.traits import Box
from evalkit.formatting import percent
from evalkit.runs.images.survey import costly, survey

MOST_FINDINGS = 2
_COLUMNS = ("description", "predicted", "box", "n", "rate", "elsewhere", "expected", "p_adjusted")


@dataclass(frozen=True)
class Shortcut:
    """Rows of the class `predicted` itself are in none of these figures."""

    description: str  # such as "a bright bottom-right corner"
    predicted: int
    box: Box
    n: int  # pictures that have the trait
    rate: float  # the share of them that are given the class
    elsewhere: float  # the same among those without it
    expected: float  # what the true classes of those with it would give, at the rates of those without
    p_adjusted: float
    training: TrainingShares | None
    painted_out: EditEffect | None
    painted_in: EditEffect | None
    examples: tuple[int, ...]  # a few of the rows that it fooled
    rows: np.ndarray = not_in_json()

    @property
    def confirmed(self) -> bool | None:
        """None unless a model was tried."""
        if self.painted_out is None or self.painted_in is None:
            return None
        return self.painted_out.is_clear and self.painted_in.is_clear


def _run(context: Context) -> tuple[Shortcut, ...] | Skipped | None:
    source, examination = context.run.rows, context.run.examination
    if source.pictures is None:
        return None
    found = context.surveys.get(source.split)
    if found is None and examination and examination.trials:  # what the model was tried on is worth the wait
        found = survey(source.pictures)
    if found is None:
        is_slow = costly(source.pictures)
        return Skipped("Shortcuts", "Would decode every picture; add --check-pictures.") if is_slow else None
    return tuple(
        _measured(suspect, found.readable, context) for suspect in find_suspects(context.rows, found)
    )


def _measured(suspect: Suspect, readable: np.ndarray, context: Context) -> Shortcut:
    table = context.rows
    is_other, is_given = readable & (table.target != suspect.predicted), table.predicted == suspect.predicted
    rows, rest = np.flatnonzero(is_other & suspect.members), np.flatnonzero(is_other & ~suspect.members)
    painted_out, painted_in = edit_effects(suspect, context) or (None, None)
    return Shortcut(
        description=suspect.trait.description,
        predicted=suspect.predicted,
        box=suspect.trait.box,
        n=len(rows),
        rate=table.sampling.take(rows).proportion(is_given[rows]).value,
        elsewhere=table.sampling.take(rest).proportion(is_given[rest]).value,
        expected=_expected(table.target, is_given, rows, rest),
        p_adjusted=suspect.p_adjusted,
        training=training_shares(suspect, context),
        painted_out=painted_out,
        painted_in=painted_in,
        examples=worst_examples(table, rows[is_given[rows]]),
        rows=rows,
    )


def _expected(target: np.ndarray, is_given: np.ndarray, rows: np.ndarray, rest: np.ndarray) -> float:
    """A class that has the trait in every picture has nothing to compare with, and counts at its own rate."""
    size = target.max() + 1
    compared = np.concatenate([rest, rows[~np.isin(target[rows], target[rest])]])
    rates = np.bincount(target[compared], is_given[compared], size) / np.bincount(
        target[compared], minlength=size
    ).clip(1)
    return float(rates[target[rows]].mean())


def _findings(shortcuts: tuple[Shortcut, ...], context: Context) -> Iterator[Finding]:
    standing = [shortcut for shortcut in shortcuts if shortcut.confirmed is not False]
    for shortcut in standing[:MOST_FINDINGS]:
        text = _text(shortcut, context.rows.classes[shortcut.predicted])
        yield Finding(
            "shortcut", text, CAUSES.anchor, priority=1, rows=shortcut.rows, examples=shortcut.examples
        )


def _text(shortcut: Shortcut, name: str) -> str:
    text = (
        f"Pictures with {shortcut.description} are wrongly called “{name}” {percent(shortcut.rate)} of the "
        f"time, against {percent(shortcut.elsewhere)} without it."
    )
    if shortcut.expected > shortcut.elsewhere + 0.1 * shortcut.rate:
        text += f" Their mix of classes would give {percent(shortcut.expected)}."
    if training := shortcut.training:
        text += (
            f" In training, {percent(training.in_class)} of that class's pictures have it, and "
            f"{percent(training.elsewhere)} of the others."
        )
    if shortcut.painted_out and shortcut.painted_in:
        return (
            f"{text} Painting it out fixes {percent(shortcut.painted_out.rate, 0)} of those mistakes, and "
            f"painting it in causes one in {percent(shortcut.painted_in.rate, 0)} of clean pictures."
        )
    return f"{text} This is a lead: it may be a shortcut, or only go with one."


def _row_sets(shortcuts: tuple[Shortcut, ...], context: Context) -> Iterator[RowSet]:
    for i, shortcut in enumerate(shortcuts):
        wrong = int(context.rows.wrong[shortcut.rows].sum())
        title, extra = f"Pictures with {shortcut.description}", {"box": shortcut.box}
        yield RowSet(
            f"shortcut-{i}", title, shortcut.examples, wrong, shortcut.rows, kind="Shortcut", extra=extra
        )


def _record(shortcut: Shortcut, results: Results) -> dict[str, Any]:
    record = {key: getattr(shortcut, key) for key in _COLUMNS}
    return record | {"predicted": results.classes[shortcut.predicted]}


def _table(shortcuts: tuple[Shortcut, ...], results: Results) -> Columns:
    records = [_record(shortcut, results) | {"confirmed": shortcut.confirmed} for shortcut in shortcuts]
    return {key: [record[key] for record in records] for key in (*_COLUMNS, "confirmed")}


def _to_json(shortcuts: tuple[Shortcut, ...], results: Results) -> dict[str, Any]:
    records = []
    for shortcut in shortcuts:
        known = {
            key: getattr(shortcut, key) for key in ("training", "confirmed", "painted_out", "painted_in")
        }
        records.append(
            _record(shortcut, results) | {key: one for key, one in known.items() if one is not None}
        )
    return {"shortcuts": records}


SHORTCUTS = Analysis(
    "shortcuts",
    _run,
    section=CAUSES,
    findings=_findings,
    row_sets=_row_sets,
    to_json=_to_json,
    tables={"shortcuts": _table},
    empty=(),
)
