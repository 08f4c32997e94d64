"""The rows and pictures of one page, each stored once however often it is shown."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from markupsafe import Markup

from evalkit.analysis.example_table import ORDERS, Details, ExampleTable
from evalkit.analysis.gallery import Example
from evalkit.formatting import number, percent
from evalkit.metrics.label_sets import LabelSets
from evalkit.metrics.multilabel_metrics import LabelOutcomes
from evalkit.metrics.rows import RowTable
from evalkit.render.packing import Packed, pack_floats, pack_ids, pack_integers, pack_keys
from evalkit.tasks.task import Task

LISTED_COLUMNS = 3  # beside a matrix; twice as many fit across a page


class Album:
    """Collects what a page shows while it renders; `data` then hands it to the page's scripts.

    The page knows a row by its *key*, which is its position in `table`. `pictures` chooses a grid of pictures
    over a list, and `text` gives that list a column of text.
    """

    def __init__(
        self,
        task: Task,
        classes: tuple[str, ...],
        table: ExampleTable | None = None,
        *,
        pictures: bool = False,
        text: bool = False,
        score_kind: str | None = None,
        is_sortable: bool = True,
        columns: Sequence[str] = (),
    ) -> None:
        self.task, self.classes, self.table, self.pictures, self.text = task, classes, table, pictures, text
        self.is_sortable = is_sortable
        # A row that has neither picture nor text is listed with its first metadata.
        self.columns = (
            () if pictures or text else tuple(columns[: LISTED_COLUMNS if classes else 2 * LISTED_COLUMNS])
        )
        self.ranking = score_kind == "ranking"
        self.figure = "score" if self.ranking else task.wording.figure  # what the number under a picture is
        self.has_figure = not classes or table is None or "confidence" in table.facts.columns
        self.short_names = task.labels != "multilabel" and all(
            len(name) <= 5 for name in classes
        )  # so that a caption has room for a figure
        rows = np.empty(0, int) if table is None else table.rows
        self._keys = np.full(rows.max(initial=0) + 2, -1, np.int32)  # the last stands for all later rows
        self._keys[rows] = np.arange(len(rows))
        self._details: dict[str, dict[int, Any]] = {}
        self._uris: dict[str, int] = {}
        self._written: set[int] = set()

    def keys(self, rows: Any) -> np.ndarray:
        """The key of each of these rows, or -1 for one that the page does not hold."""
        return self._keys.take(np.asarray(rows, int), mode="clip")

    def pack_rows(self, rows: np.ndarray, keep_order: bool = False) -> Packed:
        """Those of these rows that the page holds."""
        keys = self.keys(rows)
        return pack_keys(keys[keys >= 0], len(self.table or ()), keep_order)

    def pack_column(self, values: np.ndarray | None) -> Packed | list[int]:
        """(N,) integers, one for each row of the split, as a column of the table."""
        return [] if values is None or self.table is None else pack_integers(values[self.table.rows])

    def add(self, example: Example) -> int:
        """Keep this example's picture and best scores, and give its key."""
        if self.pictures:
            self._details.setdefault("picture", {})[example.row] = self._picture_index(example.picture)
        if example.top:
            scores = [(position, self._score(score)) for position, score in example.top]
            self._details.setdefault("top", {})[example.row] = scores
        return int(self._keys[example.row])

    def add_details(self, details: Details) -> None:
        """Values for scripts to read as ``detail(name, key)``.

        They must be JSON data. Within one, a data URI under the key "picture" becomes that picture's number.
        """
        for name, values in details.items():
            self._details[name] = {row: self._with_picture_numbers(value) for row, value in values.items()}

    def source(self, uri: str, hold: bool = True) -> Markup:
        """An image's attributes. The first image that may `hold` a picture does; scripts copy it to the rest."""
        index = self._uris.setdefault(uri, len(self._uris))
        if index in self._written or not hold:
            return Markup('data-picture="{}"').format(index)
        self._written.add(index)
        return Markup('data-picture="{}" src="{}"').format(index, uri)

    def record(self, example: Example) -> dict[str, Any]:
        """An example as a template shows it: text by field name, without the fields that it lacks."""
        fields = {
            "id": example.id,
            "true": self.task.format_label(example.true, self.classes, example.loss),
            "predicted": self.task.format_label(example.predicted, self.classes, example.loss),
            "figure": self._figure(example),
            "file": example.file,
            "text": example.text,
            **{f"metadata-{i}": example.metadata.get(column) for i, column in enumerate(self.columns)},
        }
        return {name: value for name, value in fields.items() if value is not None}

    def orders(self) -> dict[str, str]:
        """The title of each order that the rows allow. The first is that of the table itself."""
        facts = self.table.facts if self.table else None
        known = {name: ORDERS[name] for name in self.task.orders if self.is_sortable}
        return {name: one.title for name, one in known.items() if facts and one.values(facts) is not None}

    def data(self) -> dict[str, Any]:
        """The table, the details added so far, and the pictures that no image on the page holds."""
        details = {**(self.table.details if self.table else {}), **self._details}
        return {
            "classes": self.classes,
            "table": self._columns(self.table) if self.table else {},
            "details": {name: self._packed_detail(values) for name, values in details.items()},
            "pictures": [None if index in self._written else uri for uri, index in self._uris.items()],
        }

    def _columns(self, table: ExampleTable) -> dict[str, Any]:
        facts = table.facts
        columns = {
            "id": pack_ids(table.ids),
            **_packed_labels(facts),
            "wrong": pack_integers(facts.wrong),
            "scoresOnlyRank": self.ranking,
        }
        if "confidence" in facts.columns:
            columns["confidence"] = pack_floats(single_precision(facts.columns["confidence"]))
        others = list(self.orders())[1:]
        orders = {name: ORDERS[name].values(facts) for name in others}
        return columns | {
            "orders": {
                name: pack_integers(np.argsort(values, kind="stable"))
                for name, values in orders.items()
                if values is not None
            }
        }

    def _packed_detail(self, values: Mapping[int, Any]) -> dict[str, Any]:
        keys, items = self.keys(list(values)), list(values.values())
        order = np.argsort(keys)[np.count_nonzero(keys < 0) :]
        return {"keys": pack_keys(keys[order], len(self.table or ())), "values": [items[i] for i in order]}

    def _with_picture_numbers(self, value: Any) -> Any:
        if isinstance(value, Mapping):
            return {
                name: self._picture_index(item) if name == "picture" else self._with_picture_numbers(item)
                for name, item in value.items()
            }
        return list(map(self._with_picture_numbers, value)) if isinstance(value, list | tuple) else value

    def _picture_index(self, uri: str | None) -> int | None:
        return None if uri is None else self._uris.setdefault(uri, len(self._uris))

    def _score(self, score: float) -> str:
        return number(score) if self.ranking else percent(score, most=2)  # a caption has no room for more

    def _figure(self, example: Example) -> str | None:
        """The one number under a picture: the confidence, or else the size of the error."""
        if not math.isnan(example.confidence):
            return self._score(example.confidence)
        return None if math.isnan(example.loss) else number(example.loss)


def _packed_labels(facts: RowTable) -> dict[str, Any]:
    if facts.label_sets is None:
        pack = pack_integers if facts.classes else pack_floats
        return {"true": pack(facts.target), "predicted": pack(facts.predicted)}
    found = LabelOutcomes.of(facts.label_sets)
    parts = {"hits": found.hits, "true": found.misses, "predicted": found.alarms}
    return {"sets": {name: pack_sets(sets) for name, sets in parts.items()}}


def pack_sets(sets: LabelSets) -> list[Packed]:
    return [pack_integers(sets.sizes), pack_integers(sets.labels)]


def single_precision(confidence: np.ndarray) -> np.ndarray:
    """Half the bytes, without rounding a confidence that `percent` tells from 1 up to it."""
    narrow = confidence.astype(np.float32)
    return np.where((narrow == 1) & (confidence < 1 - 1e-9), np.nextafter(np.float32(1), 0), narrow)
