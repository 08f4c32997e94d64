"""A column of labels as its distinct names and a code a row, with one spelling for each label."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from unicodedata import normalize

import numpy as np
import pyarrow as pa

from evalkit.errors import Advice, InputError, counted, listing
from evalkit.metrics.classes import distinct_names
from evalkit.metrics.labels import not_hot
from evalkit.reading import limits
from evalkit.reading.tables import cells
from evalkit.reading.tables.table import Table, data_rows
from evalkit.runs import arrow

BOOLEANS = {"false": "0", "true": "1"}
MULTILABEL = Advice(task="multilabel")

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
        raise InputError(
            t"column {name} has several values a row. Give one label a row, or use {MULTILABEL}."
        )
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
    if pa.types.is_integer(column.type):
        return _merged(name, [str(value) for value in found], codes)
    labels = _merged(name, [spelling(value) for value in found], codes)
    is_nan_blank = pa.types.is_floating(column.type) and "nan" in labels.names
    return labels.renamed({"nan": None}) if is_nan_blank else labels


def classes_advice(names: Sequence[str]) -> Advice | str:
    """How to list these classes: as an option, or in words if they do not fit on a command line."""
    if 1 < len(names) <= 30 and not any("," in name for name in names):
        return Advice(classes=",".join(names))
    return "--classes and a file with one name a line"


def shared_ends(names: Sequence[str]) -> tuple[str, str]:
    """The longest text that all of `names` start with, and the longest that they end with."""
    start = end = names[0]
    for name in names:
        while not name.startswith(start):
            start = start[:-1]
        while not name.endswith(end):
            end = end[1:]
    return start, end


def without_affix(names: Sequence[str], known: Sequence[str]) -> dict[str, str]:
    """Renames for labels that are all `known` ones with the same words around them, as in "LABEL_0"."""
    if not names or not set(names).isdisjoint(known):
        return {}
    if all(re.fullmatch(r"LABEL_\d+", name) for name in names):  # a Hugging Face model's unnamed classes
        return {name: name.removeprefix("LABEL_") for name in names}
    if len(names) < 2:
        return {}
    start, end = shared_ends(names)
    prefix = re.sub(r"[^\W_]+$", "", start)  # cut back to whole words
    suffix = re.sub(r"^[^\W_]+", "", end)
    if not any(map(str.isalpha, prefix + suffix)):  # such as a minus sign
        return {}
    renames = {name: name.removeprefix(prefix).removesuffix(suffix) for name in names}
    return renames if set(renames.values()) <= set(known) else {}


def read_labels(table: Table, name: str) -> Labels:
    labels = labels_of(name, table.column(name))
    for label in labels.names:
        if label[0] == "[" and _LIST.fullmatch(label):
            raise InputError(
                t"column {name}, {labels.first_row(label)}: {cells.quoted(label)} lists several labels. "
                t"Give one label a row, or use {MULTILABEL}."
            )
        if label[0] == "#" and _SHEET_ERROR.fullmatch(label):
            raise InputError(
                f"column {name}, {labels.first_row(label)}: {label} is a spreadsheet error. Fix it."
            )
        if label in ("inf", "-inf") and all(is_integer(n) for n in labels.names if n != label):
            raise InputError(f"column {name}, {labels.first_row(label)}: {label} is no class number. Fix it.")
    return labels


def are_joined(names: Iterable[str], separator: str) -> bool:
    """Whether these cells join tags: their pieces come both first and later, or make far more cells than a tree can.

    In paths such as "animal|dog", each piece has a place of its own, and there are no more paths than pieces.
    """
    split = [[piece.strip() for piece in name.split(separator) if piece.strip()] for name in names]
    first = {piece for pieces in split for piece in pieces[:1]}
    later = {piece for pieces in split for piece in pieces[1:]}
    distinct = len(first | later)
    return bool(later) and (5 * len(first & later) >= distinct or len(split) > 5 * distinct)


def check_single_labels(labels: Labels, others: Sequence[str]) -> None:
    """Refuse labels such as "cat;dog" that join other labels of this column, or `others`."""
    known = {*labels.names, *others}
    pieces = {name: re.split(r"\s*[;|,]\s*|\s+", name) for name in labels.names}
    joined = [name for name, own in pieces.items() if len(set(own)) > 1 and known.issuperset(own)]
    if 5 * len(joined) < len(labels.names):
        mark = next((mark for mark in ";|," if any(mark in name for name in labels.names)), None)
        joined = [name for name in labels.names if mark in name] if mark and are_joined(known, mark) else []
    if not joined:
        return
    if len(joined) > 1 or re.search("[;|,]", joined[0]):  # a lone "red wine" beside red and wine is a name
        raise InputError(
            t"column {labels.column} joins several labels in one cell, as in {cells.quoted(joined[0])}. "
            t"To score each label, use {MULTILABEL}. If each is one class, list them with "
            t"{classes_advice(sorted(known))}."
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
        has_one_each = len(pair & true) == len(pair & guessed) == 1 and pair & true != pair & guessed
        if predicted and has_one_each and not is_rare:
            raise _respelling_error(target, predicted, name, first)
        strays.append(f"{cells.quoted(name)} ({counted(count, 'time')}) beside {cells.quoted(first)}")
    note = f"Some labels look like stray spellings, and count as classes of their own: {listing(strays)}."
    return [note] if strays else []


def _respelling_error(target: Labels, predicted: Labels, one: str, other: str) -> InputError:
    true = set(map(folded, target.names))
    merged = sorted([*target.names, *(name for name in predicted.names if folded(name) not in true)])
    apart = sorted({*target.names, *predicted.names})
    return InputError(
        t"{target.column} and {predicted.column} spell a label differently: {cells.quoted(one)} and "
        t"{cells.quoted(other)}. Make them one class with {classes_advice(merged)}, or two with "
        t"{classes_advice(apart)}."
    )


def legend_of(numbers: Labels, names: Labels) -> dict[str, str] | None:
    """The name of each class number, if two columns say the same thing in these two ways."""
    if not all(map(is_integer, numbers.names)) or all(as_position(name) is not None for name in names.names):
        return None
    both = (numbers.codes >= 0) & (names.codes >= 0)
    named = np.full(len(numbers.names), -1)
    named[numbers.codes[both]] = names.codes[both]
    if (named[numbers.codes[both]] != names.codes[both]).any():
        return None
    # A few classes may share a name, as ImageNet's two cranes do; a coarser grouping may not.
    if len(names.names) < 0.9 * np.count_nonzero(named >= 0):
        return None
    legend = {
        number: names.names[code] for number, code in zip(numbers.names, named, strict=True) if code >= 0
    }
    return {number: legend[number] for number in sorted(legend, key=int)} or None


def hot_labels(
    table: Table, columns: Sequence[str], classes: Sequence[str] | None = None, may_be_empty: bool = False
) -> pa.ChunkedArray:
    """One-hot rows as labels: names in `classes`, or else positions.

    A row of blanks has no label, and nor has a row of zeros if it `may_be_empty`.
    """

    def winners(block: np.ndarray) -> list[np.ndarray]:
        places = block.argmax(axis=1)
        places[not_hot(block)] = -2
        places[np.isnan(block).all(axis=1) | (may_be_empty & ~block.any(axis=1))] = -1
        return [places]

    places = np.concatenate(table.matrix(columns).sum(winners, description="Reading labels"))
    if (bad := np.flatnonzero(places == -2)).size:
        raise InputError(
            t"expected a single 1 among zeros in {listing(columns)}, but not so in {data_rows(bad)}. "
            t"Soft targets and top-k lists have no one class. Give one label a row; for any number of "
            t"labels, use {MULTILABEL}."
        )
    if classes is None:
        return arrow.chunked(arrow.from_numpy(places, places < 0))
    return arrow.chunked(arrow.take(arrow.from_strings(distinct_names(classes)), places))
