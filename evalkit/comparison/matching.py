"""Line up the rows and classes of several runs, or say why they cannot be compared."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalkit.errors import Advice, InputError, listing
from evalkit.metrics.label_sets import set_text
from evalkit.metrics.rows import relabelled
from evalkit.runs import arrow
from evalkit.runs.ledger import SetAside
from evalkit.runs.run import VALIDATION_SPLITS, Rows, Run
from evalkit.tasks.task import Task


@dataclass(frozen=True)
class Matched:
    """A run cut to the rows that all runs have. They keep their own order and class positions."""

    run: Run
    order: np.ndarray | None  # for each row of the base, this run's row; None when they line up as they are
    has_ids: bool


def match(runs: Sequence[Run], task: Task, common: bool = False) -> tuple[tuple[str, ...], list[Matched]]:
    """The classes of all runs, and each run lined up with the first.

    Rows join by id where both runs have ids, else by position. With `common`, rows that some run lacks are
    left out; otherwise they are an error. Runs that disagree on a row's truth are always an error.
    """
    base = runs[0]
    classes = tuple(dict.fromkeys(name for run in runs for name in run.classes))
    places = [None, *(_places(base, run, common) for run in runs[1:])]
    shared = np.ones(len(base.rows), bool)
    for place in places:
        shared &= True if place is None else place >= 0
    if not shared.any():
        raise InputError(f"No row is in all of {listing(run.name for run in runs)}. Compare fewer at a time.")
    matched = []
    for run, place in zip(runs, places, strict=True):
        rows, order = _cut(run.rows, place, shared)
        lacking = (
            (SetAside(len(run.rows) - len(rows), "that another run lacks"),)
            if len(rows) < len(run.rows)
            else ()
        )
        cut = replace(run, rows=rows, references=(), set_aside=run.set_aside + lacking)
        matched.append(Matched(cut, order, run.rows.ids is not None))
    return classes, [matched[0], *(_same_truth(matched[0], other, classes, task) for other in matched[1:])]


def _places(base: Run, new: Run, common: bool) -> np.ndarray | None:
    """For each row of the base, where it is in the new run, or -1. None when they line up as they are."""
    _check_alike(base, new)
    if base.rows.ids is None or new.rows.ids is None:
        if len(base.rows) != len(new.rows):
            raise InputError(
                f"{base.name} has {len(base.rows):,} rows and {new.name} has {len(new.rows):,}. They cannot "
                f"be matched, as {(base if base.rows.ids is None else new).name} has no ids. Give both an id "
                "column (--id names it), or score both on the same rows in the same order."
            )
        return None
    places = _join(base.rows.ids, new.rows.ids)
    if places is not None:
        found = np.count_nonzero(places >= 0)
        if not found or (not common and found < max(len(base.rows), len(new.rows))):
            raise _different_rows(base, new, places)
    return places


def _check_alike(base: Run, new: Run) -> None:
    if base.task != new.task:
        raise InputError(
            f"{base.name} is a {base.task} and {new.name} is a {new.task}, so they cannot be compared. "
            "If one was misread, set --task."
        )
    splits = {run.rows.split.lower() for run in (base, new) if run.rows.split}
    if len(splits) > 1 and not splits <= set(VALIDATION_SPLITS):
        raise InputError(
            f"{base.name} is scored on the split {base.rows.split!r} and {new.name} on {new.rows.split!r}, "
            "which are different rows. Choose a split that both have with --split."
        )


def _join(base: pa.ChunkedArray, new: pa.ChunkedArray) -> np.ndarray | None:
    if base.type != new.type:  # one format keeps 17 a number, and another makes it text
        base, new = base.cast(pa.large_string()), new.cast(pa.large_string())
    if base.equals(new):
        return None
    return arrow.to_numpy(pc.index_in(base, value_set=new), -1)


def _different_rows(base: Run, new: Run, places: np.ndarray) -> InputError:
    found = places[places >= 0]
    unmatched = np.ones(len(new.rows), bool)
    unmatched[found] = False
    alone = "; ".join(
        f"only {run.name} has {listing(map(repr, run.rows.names(rows[:3])), len(rows), 3)}"
        for run, rows in ((base, np.flatnonzero(places < 0)), (new, np.flatnonzero(unmatched)))
        if len(rows)
    )
    remedy = (
        t"To compare the {len(found):,} that they share, add {Advice(common_rows=True)}."
        if len(found)
        else "They share no id: check that both name their rows in the same way (--id picks the column)."
    )
    return InputError(t"{base.name} and {new.name} were scored on different rows: {alone}. {remedy}")


def _cut(rows: Rows, places: np.ndarray | None, shared: np.ndarray) -> tuple[Rows, np.ndarray | None]:
    """The shared rows, and the order that lines them up with the base."""
    if places is None:
        return (rows if shared.all() else rows.subset(np.flatnonzero(shared))), None
    wanted = places[shared]
    if len(wanted) == len(rows):
        return rows, wanted
    kept = np.zeros(len(rows), bool)
    kept[wanted] = True
    return rows.subset(np.flatnonzero(kept)), (np.cumsum(kept) - 1)[wanted]


def _same_truth(base: Matched, new: Matched, classes: tuple[str, ...], task: Task) -> Matched:
    """The new run, once its targets are known to be those of the base."""
    order = slice(None) if new.order is None else new.order
    ours, theirs = base.run.rows.target, new.run.rows.target[order]
    has_sets = base.run.rows.label_sets is not None  # whose fingerprints go by the labels' names
    agree = task.same_truth(ours, theirs if has_sets else relabelled(theirs, new.run.classes, classes))
    if not agree.all():
        raise _different_truths(base.run, new, theirs, np.flatnonzero(~agree))
    if classes:
        return new
    target = np.empty_like(ours)  # rounding in the truth must not count as a change in the model
    target[order] = ours
    return replace(new, run=replace(new.run, rows=replace(new.run.rows, target=target)))


def _truth(run: Run, row: int) -> object:
    if run.rows.label_sets is not None:
        return set_text(run.rows.label_sets.true.row(row), run.classes)
    return run.classes[run.rows.target[row]] if run.classes else run.rows.target[row].item()


def _different_truths(base: Run, new: Matched, theirs: np.ndarray, rows: np.ndarray) -> InputError:
    first, second = (
        _truth(base, rows[0]),
        _truth(new.run, rows[0] if new.order is None else new.order[rows[0]]),
    )
    if base.classes and set(base.classes).isdisjoint(new.run.classes):
        remedy = "They share no class name: give both the same names with --classes."
    elif new.has_ids and base.rows.ids is not None:
        remedy = "Check that an id means the same row in both, or score both against one file with --truth."
    else:
        remedy = "Without ids in both, rows are matched by position: add an id column, or keep one order."
    return InputError(
        f"{base.name} and {new.run.name} disagree on the truth of {len(rows):,} of {len(theirs):,} rows. "
        f"Row {base.rows.names(rows[:1])[0]} is {first!r} in the first and {second!r} in the second. {remedy}"
    )
