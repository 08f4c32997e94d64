"""One split's rows: each example once, and only those that have a label."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow.compute as pc

from evalkit.errors import Advice, InputError, counted
from evalkit.reading import headers
from evalkit.reading.columns import ids
from evalkit.reading.columns.context import ExtraColumns
from evalkit.reading.columns.ids import IdColumn
from evalkit.reading.columns.outputs import Outputs
from evalkit.reading.columns.repeats import Repeats, find_repeats
from evalkit.reading.columns.roles import Roles
from evalkit.reading.columns.selection import RowSelection
from evalkit.reading.options import ReadOptions
from evalkit.reading.tables.table import Table, data_rows
from evalkit.runs import arrow
from evalkit.runs.paths import public_name
from evalkit.runs.run import Reference, Rows


@dataclass(frozen=True)
class Split:
    rows: Rows
    selection: RowSelection  # where they are in the table, and why its other rows are not among them
    id: str | None  # the column that gave the ids
    passes: list[str]  # the columns that chose among copies of the rows
    notes: list[str]


@dataclass(frozen=True)
class SplitReader:
    """Everything that was read, for every row of the table."""

    table: Table
    roles: Roles
    outputs: Outputs
    context: ExtraColumns
    ranks: tuple[int, ...] | None  # who wrote each part, in a distributed run
    is_logged: bool  # by RunWriter

    def read(self, name: str | None, selection: RowSelection, options: ReadOptions) -> Split:
        """The split of this name, from the rows that `selection` gives it."""
        selection = self._without_padding(selection)
        keys = self._keys(selection)
        passes: list[str] = []
        while options.repeats != "pool" and (found := self._find_repeats(selection, keys)) is not None:
            if not found.is_certain and options.repeats is None:
                hint = " When logging, call end_pass() after each pass." if self.is_logged else ""
                raise InputError(t"{found.question(list(options.where))}{hint}")
            reason = "in earlier epochs or passes" if found.is_certain else "that repeat another row"
            selection = selection.keep(found.last, reason)
            keys = self._keys(selection)
            passes += found.columns
        column = next((key.name for key in keys if key.first is None), None)
        rows = self._rows(name, selection, column)
        _refuse_counts(rows)
        notes = []
        if self.ranks is not None and column is None:
            notes.append("Several ranks logged rows without ids, so any that a sampler repeated count twice.")
        if column is None and options.repeats != "pool":
            notes += _shared_id_notes(keys)
        missing = is_missing(rows.target)
        if missing.all():
            raise self._no_labels(name)
        if missing.any():
            notes.append(_unlabelled_note(rows, selection, missing))
            rows, selection = (
                rows.subset(np.flatnonzero(~missing)),
                selection.keep(~missing, "without a label"),
            )
        self._refuse_blanks(rows, selection)
        return Split(rows, selection, column, passes, notes)

    def reference(self, name: str | None, selection: RowSelection) -> Reference | None:
        """The labelled rows of a split that has no predictions at all; None for any other split."""
        selection = selection.keep(~is_missing(selection.take(self.outputs.target)), "without a label")
        if name is None or not selection.size:
            return None
        column = next((key.name for key in self._keys(selection) if key.first is None), None)
        rows = self._rows(name, selection, column)
        if rows.predicted is not None and not is_missing(rows.predicted).all():
            return None
        if rows.scores is not None and not np.isnan(rows.scores.head()).all():
            return None
        return Reference(
            rows.split or name,
            rows.target,
            rows.ids,
            pictures=rows.pictures,
            metadata=rows.metadata,
            label_sets=rows.label_sets,
        )

    def _keys(self, selection: RowSelection) -> list[IdColumn]:
        """The possible ids of these rows, best first. Only a stated id may have gaps."""
        keys = []
        for name, column in self.context.ids.items():
            values = selection.take(column)
            is_stated = name == self.roles.id or headers.claim(name) == ("id", headers.Rank.OWN)
            if not values.null_count or (is_stated and values.null_count < len(values)):
                keys.append(IdColumn(name, values, is_stated))
        return keys

    def _ranks_of(self, selection: RowSelection) -> np.ndarray:
        return selection.take(np.repeat(self.ranks or (), self.table.parts))

    def _without_padding(self, selection: RowSelection) -> RowSelection:
        if self.ranks is None:
            return selection
        ranks, target = self._ranks_of(selection), np.nan_to_num(selection.take(self.outputs.target))
        for key in self._keys(selection):
            if key.first is None:
                break
            is_file = key.name in self.context.columns.get("pictures", ())
            if key.is_stated or (is_file and np.array_equal(target, target[key.first])):
                padding = ids.padding(key.values, key.first, ranks, target)
                return selection.keep(~padding, "that the sampler repeated to even out the ranks")
        return selection

    def _find_repeats(self, selection: RowSelection, keys: list[IdColumn]) -> Repeats | None:
        found = find_repeats(self._rows(None, selection, None), keys, self.is_logged)
        if self.ranks is None or (found is not None and found.is_certain):
            return found
        ranks = self._ranks_of(selection)  # each rank's passes lie together, before the next rank's
        parts = [selection.keep(ranks == rank, "of other ranks") for rank in np.unique(ranks)]
        searched = [find_repeats(self._rows(None, part, None), self._keys(part), True) for part in parts]
        each = [one for one in searched if one is not None]
        if len(each) < len(searched):
            return found
        last = np.concatenate([one.last for one in each])
        return replace(each[0], last=last, is_certain=all(one.is_certain for one in each))

    def _no_labels(self, split: str | None) -> InputError:
        if split is None or self.roles.split is None:
            return InputError(f"in {self.roles.target}, no row has a value.")
        labelled = np.flatnonzero(~is_missing(self.outputs.target))
        names = pc.unique(arrow.take(self.table.column(self.roles.split), labelled)).drop_null()[:5]
        choices = [Advice(split=name) for name in names.to_pylist() if name != split]
        remedy = t" Choose another with {choices}." if choices else t""
        return InputError(t"in {self.roles.target}, no row of the split {split!r} has a label.{remedy}")

    def _rows(self, split: str | None, selection: RowSelection, column: str | None) -> Rows:
        outputs, context, roles = self.outputs, self.context, self.roles
        parts = np.flatnonzero(self.table.parts)
        if selection.subset is not None and self.table.covered:
            parts = np.unique(np.cumsum(self.table.parts).searchsorted(selection.subset, side="right"))

        def own(values: Any, *names: str | None) -> Any:
            """The split's share of a column; None if no part of it has one, as splits may log different things."""
            having = self.table.covered.get(names[0] or "") if names else None
            if having is not None and not having[parts].any():
                return None
            return selection.take(values)

        metadata = {name: own(values, name) for name, values in context.metadata.items()}
        if column is not None and not self.is_logged:  # what was logged as metadata stays so
            metadata.pop(column, None)
        return Rows(
            split and public_name(split),
            own(outputs.target),
            own(outputs.predicted, roles.predicted or roles.score),
            own(outputs.confidence, roles.confidence),
            own(outputs.scores, *outputs.score_columns),
            None if column is None else ids.filled(own(context.ids[column])),
            own(context.pictures, *context.columns.get("pictures", ())),
            own(context.text, *context.columns.get("text", ())),
            own(context.embeddings, *context.columns.get("embeddings", ())),
            {public_name(name): values for name, values in metadata.items() if values is not None},
            answers=own(outputs.answers),
            label_sets=own(outputs.label_sets),
        )

    def _refuse_blanks(self, rows: Rows, selection: RowSelection) -> None:
        """Leaving out a labelled row that has no prediction would flatter the model, so that is an error."""
        if rows.predicted is None and rows.scores is None:
            raise InputError(f"the split {rows.split!r} has no predictions. Choose another with --split.")
        roles = self.roles
        if roles.predicted and self.outputs.classes and rows.label_sets is None:
            no_prediction = t"Predict those rows again, or count them as wrong with {Advice(free_text=True)}."
        else:
            no_prediction = t"Predict those rows again."
        for name, values, remedy in (
            (roles.target, rows.target, t"Fix those labels, or leave them blank."),
            (roles.predicted or roles.score or "the scores", rows.predicted, no_prediction),
            (roles.confidence, rows.confidence, t"Fill it in, or use {Advice(drop=roles.confidence)}."),
        ):
            if values is not None and (bad := is_missing(values) | np.isinf(values)).any():
                where = data_rows(selection.positions[bad])
                raise InputError(t"column {name} is blank, NaN or infinite in {where}. {remedy}")


def _refuse_counts(rows: Rows) -> None:
    """Refuse rows that are the cells of a confusion matrix, each with its count."""
    if len(rows.metadata) != 1 or not headers.is_only(name := next(iter(rows.metadata)), "COUNT"):
        return
    if rows.predicted is None or rows.scores is not None or rows.target.dtype != np.int32 or len(rows) < 4:
        return
    pairs = rows.target.astype(np.int64) << 32 | rows.predicted
    if len(np.unique(pairs)) == len(pairs):
        raise InputError(
            t"{name} seems to count the examples of each pair of labels. Save one row an example, or "
            t"give the counts to MetricLogger as weights. If it is no count, use {Advice(drop=name)}."
        )


def _shared_id_notes(keys: list[IdColumn]) -> list[str]:
    """Say why a column that usually names single rows is not the id."""
    names = [key.name for key in keys if headers.rank(key.name) <= headers.Rank.PLAIN]
    return [
        f"Some rows have the same {name}, so it is not used as the id. Each row counts." for name in names[:1]
    ]


def _unlabelled_note(rows: Rows, selection: RowSelection, missing: np.ndarray) -> str:
    if rows.ids is None:
        which = data_rows(selection.positions[missing])
    else:
        which = f"ids {ids.shown(arrow.take(rows.ids, np.flatnonzero(missing)))}"
    return f"Left out {counted(missing.sum(), 'row')} without a label, of {len(rows):,}: {which}."


def is_missing(values: np.ndarray) -> np.ndarray:
    """Which of (N,) class positions or values stand for none."""
    return np.isnan(values) if values.dtype.kind == "f" else values < 0
