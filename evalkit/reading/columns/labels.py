"""A column of labels as its distinct names and a code a row, with one spelling for each label."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from unicodedata import normalize

import numpy as np
import pyarrow as pa

from evalkit.errors import InputError, counted, listing
from evalkit.metrics.classes import distinct_names
from evalkit.metrics.labels import not_hot
from evalkit.reading import limits
from evalkit.reading.tables import cells
from evalkit.reading.tables.table import Table, data_rows
from evalkit.runs import arrow

BOOLEANS = {"false": "0", "true": "1"}
MULTI_LABEL = "multi-label input is not supported"

_WHOLE = re.compile(r"([-+]?)(0|[1-9][0-9]*)(?:[.,]0{1,2}|\.0+|\.)?")
_EXPONENT = re.compile(r"[-+]?[0-9](\.[0-9]+)?[eE]\+[0-9]{1,2}")  # 1E5, with no sign, may be a code
_FULL_WIDTH = re.compile("[０-９Ａ-Ｚａ-ｚ\u3000 ]+")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_WRAPPED = re.compile(cells.WRAPPER)
_BRACKETED = re.compile(r"""\[\s*([-+\d.e]+|True|False)\s*\]|(?:\[|b)'([^']*)'\]?|\["([^"]*)"\]""")
_LIST = re.compile(r"""\[\s*(\d+|'[^']*'|"[^"]*")([,\s]+(\d+|'[^']*'|"[^"]*"))+\s*\]""")
_SHEET_ERROR = re.compile(r"#(VALUE!|DIV/0!|REF!|NAME\?|NUM!|NULL!)")


def spelling(value: object) -> str:
    """One name for a label however it was saved: 1, 1.0, " 1" and tensor(1) are all "1"; "01" is not."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    name = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    name = normalize("NFC", name).strip().strip("\ufeff\u200b")
    if _FULL_WIDTH.fullmatch(name):
        name = normalize("NFKC", name)
    if match := _WRAPPED.fullmatch(name):
        name = match[1].strip().strip("'")
    if match := _BRACKETED.fullmatch(name):
        name = match[match.lastindex or 0]
    if match := _WHOLE.fullmatch(name):
        return ("-" if match[1] == "-" and match[2] != "0" else "") + match[2]
    return str(int(float(name))) if _EXPONENT.fullmatch(name) and float(name).is_integer() else name


def is_integer(name: str) -> bool:
    return bool(_INTEGER.fullmatch(name))


def as_position(name: str) -> int | None:
    """The number that a label stands for, if it is an integer or a boolean."""
    name = BOOLEANS.get(name.lower(), name)
    return int(name) if is_integer(name) else None


def folded(name: str) -> str:
    """What respellings of a label share: all but case, width, spacing and a closing full stop."""
    if as_position(name) is not None:
        return str(as_position(name))
    return re.sub(r"(?<=\w)[\s_.-]+", "", normalize("NFKC", name).casefold())


@dataclass(frozen=True)
class Labels:
    column: str
    names: list[str]  # distinct, each in use
    codes: np.ndarray  # int32 places in `names`; -1 for a row without a label

    def renamed(self, renames: Mapping[str, str | None]) -> Labels:
        """With other names for some labels, which may merge. None takes a label away."""
        if not renames:
            return self
        return _merged(self.column, [renames.get(name, name) for name in self.names], self.codes)

    def positions(self, places: Sequence[int]) -> np.ndarray:
        """Each row's entry in `places`, which has one for each name; -1 stays."""
        return np.array([*places, -1], np.int32)[self.codes]

    def counts(self) -> dict[str, int]:
        totals = np.bincount(self.codes + 1, minlength=len(self.names) + 1)
        return dict(zip(self.names, totals[1:].tolist(), strict=True))

    def first_row(self, name: str) -> str:
        return data_rows([int((self.codes == self.names.index(name)).argmax())])


def _merged(column: str, names: Sequence[str | None], codes: np.ndarray) -> Labels:
    places: dict[str, int] = {}
    moves = [places.setdefault(name, len(places)) if name else -1 for name in names]
    is_same = len(places) == len(names)
    return Labels(column, list(places), codes if is_same else np.array([*moves, -1], np.int32)[codes])


def labels_of(name: str, column: arrow.Column) -> Labels:
    """Blank cells, nulls and floating-point NaN have no label."""
    if pa.types.is_nested(column.type):
        raise InputError(f"column {name} has several values a row; {MULTI_LABEL}. Give one label a row.")
    if pa.types.is_float16(column.type):
        column = arrow.from_numpy(cells.numbers(column).astype(np.float32))
    values, codes = arrow.encode(column)
    limits.hold(
        len(values),
        limits.CLASSES,
        f"different labels in {name}",
        "If they are measurements, use --task regression; if they are ids, name another column.",
    )
    values = values.cast(pa.string()) if pa.types.is_float32(values.type) else values  # 0.1, not 0.100000001
    found = values.to_pylist()
    if arrow.is_text(values.type):
        limits.hold(
            max(map(len, found), default=0),
            limits.LABEL_LENGTH,
            f"characters in a label of {name}",
            "Name another column.",
        )
    is_float = pa.types.is_floating(column.type)
    spelled = [str(value) for value in found] if pa.types.is_integer(column.type) else map(spelling, found)
    return _merged(name, [None if is_float and label == "nan" else label for label in spelled], codes)


def read_labels(table: Table, name: str) -> Labels:
    labels = labels_of(name, table.column(name))
    for label in labels.names:
        if label[0] == "[" and _LIST.fullmatch(label):
            raise InputError(
                f"column {name}, {labels.first_row(label)}: {cells.quoted(label)} lists several labels; "
                f"{MULTI_LABEL}. Give one label a row."
            )
        if label[0] == "#" and _SHEET_ERROR.fullmatch(label):
            raise InputError(
                f"column {name}, {labels.first_row(label)}: {label} is a spreadsheet error. Mend it."
            )
        if label in ("inf", "-inf") and all(is_integer(n) for n in labels.names if n != label):
            raise InputError(
                f"column {name}, {labels.first_row(label)}: {label} is no class number. Mend it."
            )
    return labels


def refuse_label_sets(labels: Labels, others: Sequence[str]) -> None:
    """Refuse labels such as "cat;dog" that join other labels."""
    known = {*labels.names, *others}
    pieces = {name: re.split(r"\s*[;|,]\s*|\s+", name) for name in labels.names}
    sets = [name for name, own in pieces.items() if len(set(own)) > 1 and known.issuperset(own)]
    if sets and 5 * len(sets) >= len(labels.names) and (len(sets) > 1 or re.search("[;|,]", sets[0])):
        raise InputError(
            f"column {labels.column} joins several labels in one cell, as in {cells.quoted(sets[0])}; "
            f"{MULTI_LABEL}. If each is one class, list the classes with --classes."
        )


def respellings(target: Labels, predicted: Labels | None) -> list[str]:
    """A note on labels that seem to be stray spellings of another. They stay separate classes."""
    totals = Counter(target.counts()) + Counter(predicted.counts() if predicted else {})
    true, guessed = set(target.names), set(predicted.names if predicted else target.names)
    usual: dict[str, str] = {}
    strays = []
    for name, count in totals.most_common():
        first = usual.setdefault(folded(name), name)
        is_rare = count == 1 or 5 * count <= totals[first]
        if name == first or (not is_rare and name in true and name in guessed):
            continue
        pair = {name, first}
        if (
            not is_rare
            and predicted
            and len(pair & true) == len(pair & guessed) == 1
            and not pair & true & guessed
        ):
            raise InputError(
                f"{target.column} and {predicted.column} spell a label differently: {cells.quoted(name)} "
                f"and {cells.quoted(first)}. List the classes with --classes to make them one, or two."
            )
        strays.append(f"{cells.quoted(name)} ({counted(count, 'time')}) beside {cells.quoted(first)}")
    note = f"Some labels look like stray spellings, and count as classes of their own: {listing(strays)}."
    return [note] if strays else []


def legend_of(numbers: Labels, names: Labels) -> dict[str, str] | None:
    """The name of each class number, if two columns say the same thing in these two ways."""
    if not all(map(is_integer, numbers.names)) or all(as_position(name) is not None for name in names.names):
        return None
    both = (numbers.codes >= 0) & (names.codes >= 0)
    named = np.full(len(numbers.names), -1)
    named[numbers.codes[both]] = names.codes[both]
    # A few classes may share a name, as ImageNet's two cranes do; a coarser grouping may not.
    if (named[numbers.codes[both]] != names.codes[both]).any() or len(names.names) < 0.9 * (named >= 0).sum():
        return None
    pairs = sorted(
        (int(number), names.names[i]) for number, i in zip(numbers.names, named, strict=True) if i >= 0
    )
    return {str(number): name for number, name in pairs} or None


def hot_labels(table: Table, columns: Sequence[str], classes: Sequence[str] | None = None) -> pa.ChunkedArray:
    """One-hot rows as labels: names in `classes`, or else positions. A row of blanks has no label."""

    def winners(block: np.ndarray) -> list[np.ndarray]:
        return [np.where(np.isnan(block).all(axis=1), -1, np.where(not_hot(block), -2, block.argmax(axis=1)))]

    places = np.concatenate(table.matrix(columns).sum(winners, description="Reading labels"))
    if (bad := np.flatnonzero(places == -2)).size:
        raise InputError(
            f"expected a single 1 among zeros in {listing(columns)}, but not so in {data_rows(bad)}. "
            f"Soft targets and top-k lists have no one class, and {MULTI_LABEL}. Give one label a row."
        )
    if classes is None:
        return arrow.chunked(arrow.from_numpy(places, places < 0))
    return arrow.chunked(arrow.take(arrow.from_strings(distinct_names(classes)), places))
