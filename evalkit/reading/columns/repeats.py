"""Whether a split's examples come more than once, as after appending to a file or tuning a model.

Ids give the evidence where there are any, and otherwise the labels do. A column's name only says where to
look. Nothing here leaves a row out: it reports what it found, and how sure that is.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalkit.errors import Advice, InputError, counted, listing
from evalkit.reading import headers
from evalkit.reading.columns import ids, passes
from evalkit.reading.columns.ids import IdColumn
from evalkit.runs import arrow
from evalkit.runs.run import Rows

# Ids that several rows may share by nature, and columns whose values may each see the same labels by design.
_PERSON = re.compile(r"\b(patient|subject|subj|participant|person|speaker|user|customer|case)\b")
_SOURCE = re.compile(
    r"\b(record|recording|doc|item|video|site|fold|resample|block|session|visit|view|eye|side|slice|frame)\b"
)
_STRAY_SHARE = 0.05  # of the ids; fewer repeats than this get a note and no question
_EPOCH = re.compile(r"epochs?( (num|number|no|idx|index))?")


@dataclass(frozen=True)
class Repeats:
    evidence: str  # a clause, for the question
    last: np.ndarray  # a mask of the last copy of each example
    is_certain: bool = False  # that the other copies are earlier passes of one model
    is_ordered: bool = True  # so that "last" means something
    columns: Mapping[str, str] = field(default_factory=dict)  # that tell copies apart, with one copy's values
    are_copies: bool = True  # False where a stated id repeats with other labels

    def question(self, conditions: list[str]) -> InputError:
        """Ask which rows count. `conditions` are those of --where so far."""
        pool = Advice(repeats="pool")
        if not self.are_copies:
            return InputError(
                t"{self.evidence}, and do not seem to name single examples. Give each example its own id, "
                t"or score every row with {pool}."
            )
        choices = []
        if self.columns:
            choices.append(
                Advice(where=conditions + [f"{name}={value}" for name, value in self.columns.items()])
            )
        if self.is_ordered or not self.columns:
            choices.append(Advice(repeats="last"))
        differences = f" The copies differ in {listing(self.columns)}." if self.columns else ""
        return InputError(
            t"{self.evidence}, so examples may count more than once.{differences} Score one copy with "
            t"{choices}, or every row with {pool}."
        )


def find_repeats(rows: Rows, keys: Sequence[IdColumn], is_logged: bool) -> Repeats | None:
    """How the examples repeat, if they seem to.

    `keys` are the possible ids, best first. `is_logged` says that RunWriter wrote the rows, so they are in
    the order of their evaluation.
    """
    rows = replace(rows, target=np.nan_to_num(rows.target))
    has_serial_number = False  # which, like a saved index, may have been added after the rows were repeated
    for key in keys:
        is_person = not key.is_stated and _PERSON.search(headers.words(key.name))
        if is_person and has_serial_number:
            continue
        if key.first is None:
            if ids.is_index(key.name):
                continue
            if is_logged or not _counts_up(key.values):
                return None
            has_serial_number = True
        elif not is_person and (found := _repeated_ids(rows, key, key.first, has_serial_number)):
            is_picture_again = is_logged and headers.claim(key.name).role == "pictures"
            is_pass = is_picture_again and found.is_ordered and not found.columns
            return replace(found, is_certain=found.is_certain or is_pass)
    if has_serial_number:
        return None
    return _repeated_by_column(rows, is_logged) or _repeated_labels(rows, is_logged)


def _names_group(name: str) -> bool:
    return any(pattern.search(headers.words(name)) for pattern in (_PERSON, _SOURCE))


def _counts_up(key: pa.ChunkedArray) -> bool:
    if not pa.types.is_integer(key.type):
        return False
    values = arrow.to_numpy(key)
    return int(values.max()) - int(values.min()) == len(values) - 1


def _is_same_example(labels: np.ndarray, first: np.ndarray, name: str) -> bool:
    """Whether rows that share an id share their label too, but for a few corrections."""
    is_again = first != np.arange(len(first))
    if ids.is_index(name) and not passes.is_irregular(labels[~is_again]):
        return False  # folds that are each sorted by class and numbered from 0 would agree as well
    if np.count_nonzero(~is_again) < 2:
        return False
    own = labels[is_again]
    by_chance = np.mean(own != np.random.default_rng(0).choice(labels, len(own)))
    return bool(np.mean(own != labels[first[is_again]]) <= by_chance / 10)


def _repeated_ids(rows: Rows, key: IdColumn, first: np.ndarray, has_serial_number: bool) -> Repeats | None:
    sizes = np.bincount(first)
    sizes = sizes[sizes > 0]
    may_be_group = (
        has_serial_number or headers.rank(key.name) == headers.Rank.QUALIFIED or _names_group(key.name)
    )
    if may_be_group and not key.is_stated and (np.ptp(sizes) or not _is_stacked(first, int(sizes.max()))):
        return None
    are_copies = _is_same_example(rows.target, first, key.name)
    if not (are_copies or key.is_stated):
        return None
    evidence = f"the ids {ids.repeated(key.values, first)} repeat in column {key.name or '(unnamed)'}"
    repeats = len(first) - len(sizes)
    if are_copies and (epoch := _epoch_column(rows)) is not None:
        epochs = arrow.to_numpy(rows.metadata[epoch])
        if np.count_nonzero(epochs != epochs[first]) > repeats / 2:
            is_recording = may_be_group or headers.claim(key.name).role != "id" or sizes.max() > len(sizes)
            return _repeated_epochs(rows, first, evidence, epoch, bool(is_recording))
    is_stacked = _is_stacked(first, int(sizes.max()))
    is_even = np.ptp(sizes) <= 1 and np.mean(sizes > 1) >= _STRAY_SHARE
    if not (key.is_stated or is_even or (is_stacked and repeats >= passes.MIN_ROWS)):
        return None
    last = _last_copies(first, np.arange(len(first)))
    columns = _telling_columns(rows, first)
    return Repeats(evidence, last, is_ordered=is_stacked, columns=columns, are_copies=are_copies)


def _repeated_epochs(rows: Rows, first: np.ndarray, evidence: str, epoch: str, is_recording: bool) -> Repeats:
    """The last epoch is certain if it is whole. Where ids may name recordings, and epochs their windows,
    it must also follow the other epochs in the file, as it would in training."""
    epochs = arrow.to_numpy(rows.metadata[epoch])
    in_last = epochs == epochs.max()
    is_whole = np.bincount(first[in_last], minlength=len(first))[first].all()
    if is_whole and (not is_recording or _is_sorted(epochs)):
        columns = {epoch: _text(rows, epoch, epochs.argmax())}
        return Repeats(evidence, in_last, is_certain=True, columns=columns)
    last = _last_copies(first, np.argsort(epochs, kind="stable"))
    return Repeats(evidence, last, columns=_telling_columns(rows, first))


def _epoch_column(rows: Rows) -> str | None:
    for name, column in rows.metadata.items():
        if _EPOCH.fullmatch(headers.words(name)) and arrow.is_number(column.type) and not column.null_count:
            return name
    return None


def _is_sorted(values: np.ndarray) -> bool:
    return bool((values[1:] >= values[:-1]).all())


def _is_stacked(first: np.ndarray, copies: int) -> bool:
    """Whether the rows are `copies` stretches, one after another, that each hold no id twice."""
    order = np.argsort(first, kind="stable")
    is_pair = first[order[1:]] == first[order[:-1]]
    next_copy = np.full(len(first), len(first))
    next_copy[order[:-1][is_pair]] = order[1:][is_pair]
    stretch_end = np.minimum.accumulate(next_copy[::-1])[::-1]
    start = 0
    while copies and start < len(first):
        start, copies = stretch_end[start], copies - 1
    return start == len(first)


def _last_copies(first: np.ndarray, order: np.ndarray) -> np.ndarray:
    backwards = order[::-1]
    last = np.zeros(len(first), bool)
    last[backwards[np.unique(first[backwards], return_index=True)[1]]] = True
    return last


def _telling_columns(rows: Rows, first: np.ndarray) -> dict[str, str]:
    """Values of columns, such as a grid's settings, that together pick each example exactly once."""
    examples, example = np.unique(first, return_inverse=True)
    kept, found = np.ones(len(first), bool), {}
    for name, column in rows.metadata.items():
        if headers.is_outcome(name) and not headers.words(name).endswith("time"):
            continue
        values, codes = arrow.encode(column)
        sizes = np.bincount(codes[kept] + 1, minlength=len(values) + 1)[1:]
        whole = np.flatnonzero((sizes > 0) & (sizes % len(examples) == 0) & (sizes < kept.sum()))
        if not len(whole):
            continue
        narrowed = kept & (codes == whole[-1])
        if np.ptp(np.bincount(example[narrowed], minlength=len(examples))) == 0:
            kept, found[name] = narrowed, _text(rows, name, narrowed.argmax())
    return found if kept.sum() == len(examples) else {}


def _text(rows: Rows, name: str, row: int | np.integer) -> str:
    return pc.cast(rows.metadata[name][int(row)], pa.string()).as_py() or ""


def _repeated_by_column(rows: Rows, is_logged: bool) -> Repeats | None:
    """Each epoch, or each model, has the same labels. The first or last epoch may have fewer."""
    epoch = None if is_logged else _epoch_column(rows)  # RunWriter keeps its own record of passes
    for name in sorted(rows.metadata, key=lambda name: name != epoch):
        if name != epoch and not headers.is_only(name, "SYSTEM"):
            continue
        column = rows.metadata[name]
        values = arrow.to_numpy(column) if name == epoch else arrow.encode(column)[1]
        _, group, sizes = np.unique(values, return_inverse=True, return_counts=True)
        whole = np.flatnonzero(sizes == sizes.max())
        if len(whole) < 2 or (sizes[1:-1] < sizes.max()).any():
            continue
        in_whole = np.flatnonzero(sizes[group] == sizes.max())
        labels = rows.target[in_whole[np.argsort(group[in_whole], kind="stable")]].reshape(len(whole), -1)
        counts = np.unique(labels[0], return_counts=True)[1]
        if len(counts) < 2 or not (np.sort(labels) == np.sort(labels[0])).all():
            continue
        is_telling = np.ptp(counts) > 0 or (passes.is_irregular(labels[0]) and (labels == labels[0]).all())
        if name != epoch and not (is_telling and labels.shape[1] >= passes.MIN_ROWS):
            continue
        last = group == whole[-1]
        is_final = name == epoch and _is_sorted(values) and last[-1]
        return Repeats(
            f"the same labels come again for each value of {name}",
            last,
            is_certain=bool(is_final) and (rows.text is None or passes.inputs_repeat(rows, last)),
            is_ordered=name == epoch or _is_sorted(values),
            columns={name: _text(rows, name, last.argmax())},
        )
    return None


def _repeated_labels(rows: Rows, is_logged: bool) -> Repeats | None:
    """The rows are passes that follow each other, with nothing to mark them."""
    starts = passes.passes_in_order(rows.target)
    if starts is not None:
        return _ordered_passes(rows, starts, is_logged)
    if not is_logged:
        return None
    starts = passes.lead_in(rows)
    found = None if starts is None else _ordered_passes(rows, starts, is_logged)
    return found or _shuffled_passes(rows)


def _ordered_passes(rows: Rows, starts: np.ndarray, is_logged: bool) -> Repeats | None:
    lengths = np.diff(starts, append=len(rows))
    if lengths.max() < passes.MIN_ROWS:
        return None
    turn = np.repeat(np.arange(len(starts)), lengths)
    chosen = np.flatnonzero(lengths == lengths.max())[-1]
    twins = np.arange(len(rows)) - starts[turn] + starts[chosen]
    last = turn == chosen
    columns = _telling_columns(rows, twins)
    evidence = f"the labels come in {counted(len(starts), 'pass', 'passes')} with the same order"
    if passes.inputs_repeat(rows, last, twins):
        return Repeats(evidence, last, is_certain=bool(last[-1]) and not columns, columns=columns)
    repeated = rows.target[starts[chosen] :][: np.sort(lengths)[-2]]
    changes = np.count_nonzero(np.diff(repeated))
    is_sorted_pass = is_logged and np.ptp(lengths) == 0 and 0 < changes < len(repeated) / 4
    is_by_design = any(map(_names_group, columns))
    if (passes.is_irregular(repeated) or is_sorted_pass) and not is_by_design:
        return Repeats(evidence, last, columns=columns)
    return None


def _shuffled_passes(rows: Rows) -> Repeats | None:
    starts = passes.shuffled_passes(rows.target)
    if starts is None:
        return None
    last = np.arange(len(rows)) >= starts[-1]
    evidence = f"the same labels come in {counted(len(starts), 'pass', 'passes')}"
    is_described = any(
        len(pc.unique(column)) > len(pc.unique(column[starts[-1] :])) for column in rows.metadata.values()
    )
    if passes.inputs_repeat(rows, last):
        return Repeats(evidence, last, is_certain=not is_described)
    if not is_described and passes.is_beyond_chance(rows.target[last], len(starts)):
        return Repeats(evidence, last)
    return None
