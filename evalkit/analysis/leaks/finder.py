"""Look for copies of the reported pictures, and say what they mean."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from evalkit.analysis.base import Analysis, Columns, Finding, RowSet, Section, Skipped, not_in_json
from evalkit.analysis.context import Context
from evalkit.analysis.leaks.copies import Copies, find_copies
from evalkit.analysis.leaks.twins import Duplicate, Twin, twins_of
from evalkit.errors import counted
from evalkit.formatting import percent
from evalkit.runs.images.survey import WIDTH, Survey, costly, survey
from evalkit.runs.masking import masked
from evalkit.runs.run import Reference, Rows, Run

EXAMPLES = 12  # pairs of each kind in the section
PICTURED = 60  # and with pictures in the gallery
DESCRIBED = 5_000  # pairs whose other side the gallery names


@dataclass(frozen=True)
class Leaks:
    checked: tuple[str | None, ...]  # splits, the reported one first
    shared: tuple[tuple[str | None, int], ...]  # another split, and how many reported rows are in it too
    conflicts: int  # reported rows that have a duplicate under another label
    shared_examples: tuple[Duplicate, ...] = not_in_json()
    conflict_examples: tuple[Duplicate, ...] = not_in_json()
    unreadable: int = 0  # rows of the checked splits that had no readable picture to compare
    unchecked: tuple[str | None, ...] = not_in_json(())  # splits whose pictures were not looked at
    shared_rows: Mapping[str | None, np.ndarray] = not_in_json(frozendict())  # by the other split
    conflict_rows: np.ndarray | None = not_in_json(None)
    pairs: tuple[Duplicate, ...] = not_in_json(())  # each reported row's copy in each split, and its conflict


def find_leaks(
    run: Run, surveys: Mapping[str | None, Survey], pictures: bool = True, tolerance: float = 0
) -> Leaks:
    """Look for copies of the reported split's pictures, in it and in every split that has fingerprints.

    `surveys` holds the reported split's, and any of `run.others`. Blank pictures match nothing. The
    labels of two copies conflict when they differ by more than `tolerance`.
    """
    pool = _PooledSplits(run, surveys)
    copies = find_copies(pool.fingerprints, len(run.rows))
    others = list(dict.fromkeys(source.split for source in pool.sources if source.split != run.rows.split))
    shared = [_partners(copies, pool.rows_of(split), len(run.rows)) for split in others]
    conflicts = _conflicts(copies, pool.target, len(run.rows), tolerance)
    kinds = [*shared, conflicts]
    leading = np.hstack([pairs[:, :PICTURED] for pairs in kinds])
    found = pool.duplicates(np.hstack(kinds), copies, leading if pictures else leading[:, :0])
    quota = max(EXAMPLES // max(sum(pairs.size > 0 for pairs in shared), 1), 1)

    def examples(pairs: np.ndarray, most: int) -> list[Duplicate]:
        return [found[first, second] for first, second in pairs[:, :most].T.tolist()]

    return Leaks(
        checked=(run.rows.split, *others),
        shared=tuple(
            (split, pairs.shape[1]) for split, pairs in zip(others, shared, strict=True) if pairs.size
        ),
        conflicts=conflicts.shape[1],
        shared_examples=tuple(pair for pairs in shared for pair in examples(pairs, quota)),
        conflict_examples=tuple(examples(_each_once(conflicts[:, :PICTURED]), EXAMPLES)),
        unreadable=int(np.count_nonzero(~pool.fingerprints.any(1))),
        shared_rows={split: pairs[0] for split, pairs in zip(others, shared, strict=True) if pairs.size},
        conflict_rows=conflicts[0],
        pairs=tuple(found.values()),
    )


class _PooledSplits:
    """The rows of all the splits that can be checked, end to end, the reported split first."""

    def __init__(self, run: Run, surveys: Mapping[str | None, Survey]) -> None:
        surveyed = [rows for rows in (run.rows, *run.others) if rows.split in surveys]
        # A reference of the reported split would only repeat its rows.
        known = [
            (reference, reference.hashes)
            for reference in run.references
            if reference.hashes is not None and reference.hashes.shape[1:] == (WIDTH,)
            if reference.split != run.rows.split and reference.hashes.any()
        ]
        self.classes = run.classes
        self.sources: Sequence[Rows | Reference] = [*surveyed, *(reference for reference, _ in known)]
        self.fingerprints = np.concatenate(
            [surveys[rows.split].hashes for rows in surveyed] + [h for _, h in known]
        )
        self.target = np.concatenate([source.target for source in self.sources])
        self.starts = np.cumsum([0, *(len(source.target) for source in self.sources)])

    def rows_of(self, split: str | None) -> np.ndarray:
        spans = zip(self.sources, self.starts, self.starts[1:], strict=False)
        return np.concatenate(
            [np.arange(start, stop) for source, start, stop in spans if source.split == split]
        )

    def duplicates(
        self, pairs: np.ndarray, copies: Copies, pictured: np.ndarray
    ) -> dict[tuple[int, int], Duplicate]:
        """The (2, M) `pairs` of pooled rows. Only the rows in `pictured` get their pictures."""
        twins: dict[int, Twin] = {}
        for source, start, stop in zip(self.sources, self.starts, self.starts[1:], strict=False):
            rows = np.unique(pairs[(pairs >= start) & (pairs < stop)])
            if len(rows):
                found = twins_of(source, rows - start, np.isin(rows, pictured), self.classes)
                twins |= zip(rows.tolist(), found, strict=True)
        duplicates = {}
        for a, b in pairs.T.tolist():
            first, second, is_identical = twins[a], twins[b], bool(copies.group[a] == copies.group[b])
            if is_identical and second.is_sketch and first.picture:
                second = replace(second, picture=first.picture, is_sketch=False)
            duplicates[a, b] = Duplicate(first, second, is_identical, a)
        return duplicates


def _partners(copies: Copies, candidates: np.ndarray, n: int, exact_first: bool = True) -> np.ndarray:
    """(2, M): each of the first `n` rows that has a copy among `candidates`, and the earliest such candidate."""
    none = len(candidates)
    own = np.full(len(copies.group) + 1, none)  # by group, with the last place for the group -1
    np.minimum.at(own, copies.group[candidates], np.arange(none))
    own[-1] = none
    best = own.copy()
    np.minimum.at(best, copies.near[0], own[copies.near[1]])
    places = (np.where(own < none, own, best) if exact_first else best)[copies.group[:n]]
    rows = np.flatnonzero(places < none)
    return np.array([rows, candidates[places[rows]]])


def _conflicts(copies: Copies, target: np.ndarray, n: int, tolerance: float) -> np.ndarray:
    """(2, M): each reported row that has a copy under another label, and that copy.

    If any copy's label differs from the row's, the lowest or the highest of their labels does.
    """
    order = np.argsort(target, kind="stable")
    lowest, highest = (_partners(copies, rows, n, exact_first=False) for rows in (order, order[::-1]))
    gaps = [np.abs(target[rows] - target[partners]) for rows, partners in (lowest, highest)]
    return np.where(gaps[0] >= gaps[1], lowest, highest)[:, np.maximum(*gaps) > tolerance]


def _each_once(pairs: np.ndarray) -> np.ndarray:
    """Two reported rows find each other, and one of the two pairs is enough to show."""
    return pairs[:, np.sort(np.unique(np.sort(pairs, axis=0), axis=1, return_index=True)[1])]


def _run(context: Context) -> Leaks | Skipped:
    run, settings = context.run, context.settings
    pictures = run.rows.pictures
    if pictures is None:
        return Skipped("Pictures and leaks", "Needs a column of picture paths, or the pictures themselves.")
    if context.surveys:
        with_pictures = settings.images and settings.depth == "gallery"
        run = replace(
            run, references=tuple(_fingerprinted(one, settings.check_pictures) for one in run.references)
        )
        leaks = find_leaks(run, context.surveys, with_pictures, context.task.conflict_gap(run.rows.target))
        left_out = [one.split for one in run.references if one.hashes is None and one.pictures is not None]
        left_out += [
            one.split or ""
            for one in run.others
            if one.pictures is not None and one.split not in context.surveys
        ]
        return replace(leaks, unchecked=tuple(left_out))
    if costly(pictures):
        return Skipped("Leaks and picture traits", "Would decode every picture; add --check-pictures.")
    return Skipped(
        "Pictures and leaks", "No picture could be read; --images names the folder that they are in."
    )


def _fingerprinted(reference: Reference, at_any_cost: bool) -> Reference:
    """Rows of a table that have a picture and no prediction come without fingerprints."""
    pictures = reference.pictures
    if reference.hashes is not None or pictures is None or (costly(pictures) and not at_any_cost):
        return reference
    return replace(reference, hashes=survey(pictures, sketched=False).hashes)


def _findings(leaks: Leaks, context: Context) -> Iterator[Finding]:
    for split, rows in sorted(leaks.shared_rows.items(), key=lambda shared: -len(shared[1])):
        share = len(rows) / len(context.rows)
        text = (
            f"{counted(len(rows), 'picture')} ({percent(share)} of rows) {'has' if len(rows) == 1 else 'have'} "
            f"a copy or near-copy in the {split} split"
        )
        if share >= 0.01:
            yield Finding("leak", f"{text}, so the figures may be too good.", "leaks", priority=0, rows=rows)
        else:
            yield Finding("shared-pictures", f"{text}.", "leaks", priority=120, rows=rows)
    if leaks.conflicts:
        text = f"{counted(leaks.conflicts, 'picture has', 'pictures have')} a duplicate under another label."
        yield Finding("conflicting-labels", text, "leaks", priority=130, rows=leaks.conflict_rows)


def _row_sets(leaks: Leaks, _: Context) -> Iterator[RowSet]:
    sets = {
        f"shared-{i}": (f"Also in {split}", rows) for i, (split, rows) in enumerate(leaks.shared_rows.items())
    }
    if leaks.conflicts and leaks.conflict_rows is not None:
        sets["conflicts"] = "Under two labels", leaks.conflict_rows
    for key, (title, rows) in sets.items():
        pictured = rows[:PICTURED].tolist()
        yield RowSet(
            key,
            title,
            pictured,
            len(rows),
            rows,
            kind="Duplicates",
            ranking="In file order",
            extra={"twins": True},
        )


def _details(leaks: Leaks, _: object) -> dict[str, dict[int, list[dict[str, Any]]]]:
    by_row: dict[int, list[dict[str, Any]]] = {}
    for pair in sorted(leaks.pairs, key=lambda pair: pair.second.picture is None)[:DESCRIBED]:
        twin = asdict(pair.second) | {"id": masked(pair.second.id), "identical": pair.identical}
        by_row.setdefault(pair.row, []).append(twin)
    return {"twins": by_row}


def duplicates_table(leaks: Leaks, _: object = None) -> Columns:
    """Each reported row that has a copy, beside that copy."""
    return {
        "id": [pair.first.id for pair in leaks.pairs],
        "label": [pair.first.label for pair in leaks.pairs],
        "copy_split": [pair.second.split for pair in leaks.pairs],
        "copy_id": [pair.second.id for pair in leaks.pairs],
        "copy_label": [pair.second.label for pair in leaks.pairs],
        "match": ["identical" if pair.identical else "near" for pair in leaks.pairs],
    }


LEAKS = Analysis(
    "leaks",
    _run,
    section=Section("leaks", "Leaks"),
    findings=_findings,
    row_sets=_row_sets,
    details=_details,
    tables={"duplicates": duplicates_table},
)
