"""A comparison's changed rows, for its gallery and for changes.csv."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from evalkit.analysis.base import RowSet
from evalkit.analysis.example_table import LONGEST_TEXT, ExampleTable
from evalkit.analysis.gallery import Example
from evalkit.comparison.changes import ChangedRow, ChangedRows, ComparisonResults
from evalkit.formatting import number, percent
from evalkit.metrics.label_sets import LabelSets, MultiLabels
from evalkit.metrics.rows import RowTable
from evalkit.metrics.scores import floats
from evalkit.render.album import Album, pack_sets, single_precision
from evalkit.render.data import csv_text
from evalkit.render.explorer import set_data
from evalkit.render.packing import pack_floats, pack_integers
from evalkit.runs import arrow
from evalkit.runs.masking import masked_ids
from evalkit.tasks import TASKS

OUTCOME_KEYS = ("broken", "fixed", "other")  # by the values of `ChangedRows.outcome`


class ChangesGallery:
    """The changed rows of each detailed run, one run after another, in one album."""

    def __init__(self, results: ComparisonResults) -> None:
        self._results, self._task = results, TASKS[results.task]
        self._runs = {one.run.name: one.rows for one in results.detailed if one.rows is not None}
        parts = list(self._runs.values())
        self._starts = np.cumsum([0, *(len(part.outcome) for part in parts)]).tolist()
        shown = [row for part in parts for row in part.shown]
        self._places = {
            id(row): start + row.place
            for part, start in zip(parts, self._starts, strict=False)
            for row in part.shown
        }
        table = _table(parts, self._starts) if parts else None
        self.album = Album(
            self._task,
            results.classes,
            table,
            pictures=any(row.picture for row in shown),
            text=bool(table and table.details.get("text")),
            is_sortable=False,
        )
        for example in self.examples(shown)[0]:
            self.album.add(example)

    def examples(self, rows: Iterable[ChangedRow]) -> tuple[list[Example], list[str]]:
        """The rows as the new run sees them, and for each a note of what the base predicted."""
        examples, notes, classes = [], [], self._results.classes
        for row in rows:
            errors = [math.nan if classes else abs(value - row.true) for value in (row.base, row.new)]
            note = self._task.format_label(row.base, classes, errors[0])
            if not classes:
                note += f" (error {number(errors[0])})"
            elif not math.isnan(row.base_confidence):
                note += f" ({percent(row.base_confidence, most=2)})"
            notes.append(note)
            examples.append(
                Example(
                    row.id,
                    row.true,
                    row.new,
                    row.new_confidence,
                    loss=errors[1],
                    text=row.text,
                    picture=row.picture,
                    row=self._places[id(row)],
                )
            )
        return examples, notes

    def data(self) -> dict[str, Any]:
        """What scripts read besides the album."""
        parts, wording = list(self._runs.values()), self._task.wording
        if not parts:
            return {}
        titles = wording.broken.label, wording.fixed.label, "Other changes"
        headings = [*(side.meaning.removesuffix(".") for side in (wording.broken, wording.fixed)), titles[2]]
        sets = [
            RowSet(f"run-{i}", name, (), stop - start, np.arange(start, stop), kind="Run")
            for i, (name, start, stop) in enumerate(
                zip(self._runs, self._starts, self._starts[1:], strict=False)
            )
        ]
        base = _stacked([part.base.take(part.held) for part in parts])
        columns = {"outcome": pack_integers(np.concatenate([part.outcome[part.held] for part in parts]))}
        if base.label_sets is None:
            columns["base"] = (pack_integers if base.classes else pack_floats)(base.predicted)
        if "confidence" in base.columns:
            columns["baseConfidence"] = pack_floats(single_precision(base.columns["confidence"]))
        return {
            "n": self._starts[-1],
            "changes": columns,
            "baseSets": base.label_sets and pack_sets(base.label_sets.side("predicted")),
            "outcomes": [
                {"key": key, "title": title, "heading": heading}
                for key, title, heading in zip(OUTCOME_KEYS, titles, headings, strict=True)
            ][: 3 if base.classes else 2],
            "sets": {rows.key: set_data(rows, self.album) for rows in sets} if len(sets) > 1 else {},
            "longestText": LONGEST_TEXT,
        }


def _table(parts: Sequence[ChangedRows], starts: Sequence[int]) -> ExampleTable:
    placed = list(zip(parts, starts, strict=False))
    ids = [arrow.chunked(masked_ids(arrow.take(part.ids, part.held))) for part in parts]
    ids = ids if len(parts) == 1 else [column.cast(pa.large_string()) for column in ids]
    details: dict[str, dict[int, Any]] = {}
    for part, start in placed:
        for name, values in part.details.items():
            details.setdefault(name, {}).update((start + place, value) for place, value in values.items())
    return ExampleTable(
        np.concatenate([start + part.held for part, start in placed]),
        pa.chunked_array([chunk for column in ids for chunk in column.chunks], ids[0].type),
        _stacked([part.new.take(part.held) for part in parts]),
        details,
    )


def _stacked(tables: Sequence[RowTable]) -> RowTable:
    """One table after another, with no column but the confidence."""
    target, predicted, loss = (
        np.concatenate([getattr(table, name) for table in tables]) for name in ("target", "predicted", "loss")
    )
    columns = {}
    if any("confidence" in table.columns for table in tables):
        parts = [table.columns.get("confidence", np.full(len(table), np.nan)) for table in tables]
        columns["confidence"] = np.concatenate(parts)
    classes = max((table.classes for table in tables), key=len)
    sets = None
    if own := [table.label_sets for table in tables if table.label_sets is not None]:
        sides = (
            LabelSets.stacked([one.side(side) for one in own]) for side in ("true", "unknown", "predicted")
        )
        sets = MultiLabels(*sides)
    return RowTable(target, predicted, loss, columns, classes, label_sets=sets)


def changes_csv(results: ComparisonResults) -> str:
    """Every row whose prediction changed, for each run that the page details; the broken rows come first."""
    runs = [_csv_columns(one.run.name, one.rows) for one in results.detailed if one.rows is not None]
    names = ("run", "id", "change", "true", "base", "new", "base_confidence", "new_confidence")
    return csv_text(
        {
            name: pa.chunked_array([chunk for run in runs for chunk in _as_text(run[i]).chunks], pa.string())
            for i, name in enumerate(names)
        }
    )


def _as_text(column: arrow.Column) -> pa.ChunkedArray:
    return arrow.chunked(column).cast(pa.string())


def _csv_columns(name: str, rows: ChangedRows) -> list[arrow.Column]:
    return [
        arrow.take(arrow.from_strings([name]), np.zeros(len(rows.outcome), int)),
        rows.ids,
        arrow.take(arrow.from_strings(OUTCOME_KEYS), rows.outcome),
        _labels(rows.new, "true"),
        *(_labels(table, "predicted") for table in (rows.base, rows.new)),
        *(
            arrow.from_numpy(floats(table.columns["confidence"]))
            if "confidence" in table.columns
            else pa.nulls(len(table))
            for table in (rows.base, rows.new)
        ),
    ]


def _labels(table: RowTable, side: str) -> arrow.Column:
    if table.label_sets is not None:
        return arrow.from_strings(table.label_sets.side(side).texts(table.classes))
    values = table.target if side == "true" else table.predicted
    return (
        arrow.take(arrow.from_strings(table.classes), values) if table.classes else arrow.from_numpy(values)
    )
