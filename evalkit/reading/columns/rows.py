"""One split's rows: each example once, and only those that have a label."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from evalkit.errors import InputError, counted
from evalkit.reading import headers
from evalkit.reading.columns import ids, repeats, splits
from evalkit.reading.columns.context import Context
from evalkit.reading.columns.outputs import Outputs
from evalkit.reading.columns.roles import Roles
from evalkit.reading.tables import cells
from evalkit.reading.tables.table import Table, data_rows
from evalkit.runs import arrow
from evalkit.runs.run import Rows


@dataclass(frozen=True)
class Split:
    rows: Rows
    id: str | None  # the column that gave the ids
    notes: list[str]


@dataclass(frozen=True)
class Reading:
    """Everything that was read, for every row of the table."""

    table: Table
    roles: Roles
    outputs: Outputs
    context: Context
    ranks: tuple[int, ...] | None  # who wrote each part, in a distributed run
    written: bool  # by RunWriter, so the rows are one pass already

    def split(self, name: str | None, places: np.ndarray | None) -> Split:
        """The rows at these places in the table, or all of them."""
        notes: list[str] = []
        places = places if self.written else self._last_pass(places, notes)
        column, places = self._keyed(places, notes)
        rows = self._rows(name, places, column)
        repeats.refuse_pooled(rows, self._keys(places))
        missing = _is_missing(rows.target)
        if missing.all():
            where = (
                f"of the split {name!r} has a label. Choose another with --split" if name else "has a value"
            )
            raise InputError(f"in {self.roles.target}, no row {where}.")
        if missing.any():
            notes.append(_unlabelled_note(rows, places, np.flatnonzero(missing)))
            rows, places = rows.subset(np.flatnonzero(~missing)), _within(places, np.flatnonzero(~missing))
        return Split(self._checked(rows, places), column, notes)

    def _keys(self, places: np.ndarray | None) -> pa.ChunkedArray | None:
        return next((_taken(column, places) for column in self.context.ids.values()), None)

    def _last_pass(self, places: np.ndarray | None, notes: list[str]) -> np.ndarray | None:
        name = next((name for name in self.context.metadata if headers.words(name) == "epoch"), None)
        if name is None or not arrow.is_number(self.context.metadata[name].type):
            return places
        epochs = cells.numbers(_taken(self.context.metadata[name], places))
        last = splits.last_pass(epochs, _taken(self.outputs.target, places), self._keys(places))
        if last is None:
            return places
        notes.append(f"The same rows come in several epochs; only the last, {epochs[last[0]]:g}, is used.")
        return _within(places, last)

    def _keyed(self, places: np.ndarray | None, notes: list[str]) -> tuple[str | None, np.ndarray | None]:
        """The first column whose values tell the rows apart, and the rows without a sampler's padding."""
        for name, column in self.context.ids.items():
            keys = _taken(column, places)
            is_stated = name == self.roles.id or headers.claim(name).rank == 0
            if keys.null_count == len(keys) or (keys.null_count and not is_stated):
                continue
            if (first := ids.first_places(keys)) is None:
                return name, places
            if is_stated:
                return name, self._unpadded(name, keys, first, places, notes)
        if self.ranks is not None:
            notes.append("Several ranks logged rows without ids, so any that a sampler repeated count twice.")
        return None, places

    def _unpadded(
        self, name: str, keys: pa.ChunkedArray, first: np.ndarray, places: np.ndarray | None, notes: list[str]
    ) -> np.ndarray:
        if self.ranks is None:
            raise InputError(
                f"the ids {ids.repeated(keys, first)} repeat in column {name}, so rows would count twice. "
                f"Remove the repeats, name another column with --id, or if {name} is no id, use --drop {name}."
            )
        rows = _within(places, np.arange(len(keys)))
        ranks = np.repeat(self.ranks, self.table.parts)[rows]
        again = ids.padding(keys, first, ranks, np.nan_to_num(self.outputs.target[rows]))
        notes.append(
            f"Left out {counted(again.sum(), 'row')} that the sampler repeated to even out the ranks."
        )
        return rows[~again]

    def _rows(self, split: str | None, places: np.ndarray | None, column: str | None) -> Rows:
        outputs, context, roles = self.outputs, self.context, self.roles
        parts = np.flatnonzero(self.table.parts)
        if places is not None and self.table.covered:
            parts = np.unique(np.cumsum(self.table.parts).searchsorted(places, side="right"))

        def own(values: Any, *names: str | None) -> Any:
            """The split's share of a column; None if no part of it has one, as splits may log different things."""
            having = self.table.covered.get(names[0] or "") if names else None
            return (
                None
                if values is None or (having is not None and not having[parts].any())
                else _taken(values, places)
            )

        metadata = {name: own(values, name) for name, values in context.metadata.items() if name != column}
        return Rows(
            split and ids.public_name(split),
            own(outputs.target),
            own(outputs.predicted, roles.predicted or roles.score),
            own(outputs.confidence, roles.confidence),
            own(outputs.scores, *outputs.score_columns),
            None if column is None else ids.filled(own(context.ids[column])),
            own(context.pictures, *context.columns.get("pictures", ())),
            own(context.text, *context.columns.get("text", ())),
            own(context.embeddings, *context.columns.get("embeddings", ())),
            {ids.public_name(name): values for name, values in metadata.items() if values is not None},
        )

    def _checked(self, rows: Rows, places: np.ndarray | None) -> Rows:
        """Leaving out a labelled row that has no prediction would flatter the model, so that is an error."""
        if rows.predicted is None and rows.scores is None:
            raise InputError(f"the split {rows.split!r} has no predictions. Choose another with --split.")
        roles = self.roles
        for name, values, remedy in (
            (roles.target, rows.target, "Mend or delete"),
            (roles.predicted or roles.score or "the scores", rows.predicted, "Fill in or delete"),
            (roles.confidence, rows.confidence, f"Use --drop {roles.confidence}, or fill in"),
        ):
            if values is not None and (bad := _is_missing(values) | np.isinf(values)).any():
                where = data_rows(_within(places, np.flatnonzero(bad)))
                raise InputError(f"column {name} is blank, NaN or infinite in {where}. {remedy} those rows.")
        return rows


def _unlabelled_note(rows: Rows, places: np.ndarray | None, absent: np.ndarray) -> str:
    which = (
        data_rows(_within(places, absent))
        if rows.ids is None
        else f"ids {ids.shown(arrow.take(rows.ids, absent))}"
    )
    return f"Left out {counted(len(absent), 'row')} without a label, of {len(rows):,}: {which}."


def _is_missing(values: np.ndarray) -> np.ndarray:
    return np.isnan(values) if values.dtype.kind == "f" else values < 0


def _taken(values: Any, places: np.ndarray | None) -> Any:
    if places is None:
        return values
    if isinstance(values, pa.ChunkedArray):
        return arrow.take(values, places)
    return values[places] if isinstance(values, np.ndarray) else values.subset(places)


def _within(places: np.ndarray | None, rows: np.ndarray) -> np.ndarray:
    return rows if places is None else places[rows]
