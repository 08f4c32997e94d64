"""The metadata columns that hold weights, folds and groups, going by flags and headers."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalkit.analysis.privacy import name_words, word_set
from evalkit.analysis.settings import Settings
from evalkit.errors import InputError, listing
from evalkit.reading.tables.table import loose
from evalkit.runs import arrow, layout
from evalkit.runs.run import Rows, Run

MANY = 20  # values, from which a column may be a sampling unit though its header does not prove it

_PEOPLE = word_set("patient subject participant person speaker")
_CERTAIN = _PEOPLE | word_set("video recording")
# With a few values, these are as likely to name kinds: a client is iOS or Android.
_LIKELY_PEOPLE = word_set(
    "user customer client student employee author writer artist driver player donor individual applicant "
    "member account pid uid subj"
)
_LIKELY = _LIKELY_PEOPLE | word_set(
    "household animal clip track session study series exam scan slide lesion case visit admission encounter "
    "record document doc article conversation dialogue episode trip sequence source group cluster"
)
_CODES = word_set("id ids idx index no nr num number code name key")
_WEIGHT = re.compile("sampleweights?")
_FOLD = re.compile("(cv|k)?fold(id|idx|index|no|num|number)?")


@dataclass(frozen=True)
class GroupColumn:
    name: str
    codes: np.ndarray  # each row's group, from 0 without gaps
    is_stated: bool  # by a flag or by the run

    @property
    def holds_people(self) -> bool:
        return _unit_word(self.name) in _PEOPLE | _LIKELY_PEOPLE

    @property
    def noun(self) -> str | None:
        """What its header calls one group, such as "patient"."""
        word = _unit_word(self.name)
        return word if word in (_CERTAIN | _LIKELY) - word_set("pid uid subj series study") else None


def find_column(rows: Rows, name: str, flag: str) -> str:
    """The metadata column that a flag names, whatever its case and punctuation."""
    alike = [column for column in rows.metadata if loose(column) == loose(name)]
    if name in rows.metadata or len(alike) == 1:
        return name if name in rows.metadata else alike[0]
    known = (
        f"Its metadata columns are {listing(rows.metadata, most=20)}." if rows.metadata else "It has none."
    )
    raise InputError(f"{flag} {name}: the run has no such metadata column. {known}")


def weight_column(rows: Rows, settings: Settings) -> str | None:
    if settings.weight is not None:
        return find_column(rows, settings.weight, "--weight")
    return _first(rows.metadata, _WEIGHT)


def fold_column(rows: Rows, settings: Settings) -> str | None:
    if settings.fold is not None:
        return find_column(rows, settings.fold, "--fold")
    return _first(rows.metadata, _FOLD)


def _first(names: Iterable[str], pattern: re.Pattern[str]) -> str | None:
    return next((name for name in names if pattern.fullmatch(loose(name))), None)


def stated_group(run: Run, settings: Settings) -> str | None:
    """The column that --group names, or else the one that the run declares."""
    if settings.no_group:
        return None
    if settings.group is not None:
        return find_column(run.rows, settings.group, "--group")
    declared = layout.declared_group(run.about)
    return declared if declared in run.rows.metadata else None


def named_groups(run: Run, settings: Settings) -> list[GroupColumn]:
    """The stated column, or else those that are named for a person, recording or source, whether they repeat or not."""
    if stated := stated_group(run, settings):
        return [GroupColumn(stated, group_codes(run.rows.metadata[stated]), is_stated=True)]
    found = []
    for name, column in {} if settings.no_group else run.rows.metadata.items():
        if _unit_word(name) in _CERTAIN | _LIKELY and is_discrete(column) and _holds_units(name, column):
            codes = group_codes(column)
            if run.task != "classification" or not _are_the_labels(codes, run.rows.target):
                found.append(GroupColumn(name, codes, is_stated=False))
    return found


def _unit_word(name: str) -> str | None:
    """The noun of a header such as "patient", "PatientID" or "anon_patient_id", but not of "patient_age"."""
    words = name_words(re.sub(r"(?i)^(patient|subject|speaker|user|video)(id)$", r"\1_\2", name))
    nouns = [word for word in words if word not in _CODES]
    is_code = bool(words) and words[-1] in ("id", "ids")
    return nouns[-1] if len(nouns) == 1 or (nouns and is_code) else None


def _holds_units(name: str, column: pa.ChunkedArray) -> bool:
    values = pc.unique(column).drop_null()
    if len(values) >= MANY:
        return True
    if name.lower() == "subject" and arrow.is_text(column.type) and not arrow.matches(values, r"\d").any():
        return False  # of an exam or a message
    is_flag = len(values) == 2 and _CODES.isdisjoint(name_words(name))
    return _unit_word(name) in _CERTAIN and len(values) > 1 and not is_flag


def _are_the_labels(codes: np.ndarray, target: np.ndarray) -> bool:
    """Whether each class is one group, as when the task is to tell speakers apart."""
    labels = np.empty(codes.max() + 1, target.dtype)
    labels[codes] = target
    return len(np.unique(labels)) == len(labels) and np.array_equal(labels[codes], target)


def is_discrete(column: pa.ChunkedArray) -> bool:
    """Whether it holds text or whole numbers."""
    if pa.types.is_floating(column.type):
        return bool((np.nan_to_num(arrow.to_numpy(column[:1000])) % 1 == 0).all())
    return arrow.is_text(column.type) or pa.types.is_integer(column.type)


def sorted_codes(column: arrow.Column) -> tuple[pa.Array, np.ndarray]:
    """A column's distinct values in order, and each row's place among them; -1 where it is blank."""
    if pa.types.is_floating(column.type):
        column = arrow.blank(column, np.isnan(arrow.to_numpy(column)))
    elif arrow.is_text(column.type):
        column = arrow.blank(column, arrow.to_numpy(pc.binary_length(column), 1) == 0)
    values, codes = arrow.encode(column)
    order = arrow.to_numpy(pc.sort_indices(values)).astype(np.intp)
    places = np.full(len(order) + 1, -1)
    places[order] = np.arange(len(order))
    return arrow.take(values, order), places[codes]


def group_codes(column: arrow.Column) -> np.ndarray:
    """Each row's group, numbered in the order of the values. A row without a value is a group by itself."""
    values, codes = sorted_codes(column)
    blank = np.flatnonzero(codes < 0)
    codes[blank] = len(values) + np.arange(len(blank))
    return codes
