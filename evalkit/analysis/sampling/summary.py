"""Tell the reader how the rows were drawn, and look for groups that lie on both sides of a split."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalkit.analysis.base import Analysis, Finding
from evalkit.analysis.context import Context
from evalkit.analysis.results import Results
from evalkit.analysis.sampling.columns import GroupColumn, sorted_codes
from evalkit.errors import Advice, counted
from evalkit.formatting import percent
from evalkit.runs import arrow
from evalkit.runs.run import Run


@dataclass(frozen=True)
class SamplingSummary:
    group: str | None  # this and the next are columns
    weight: str | None
    count: int  # of groups; 0 without
    design_effect: float  # the rows that one independent row of equal weight is worth
    has_intervals: bool
    phrase: str  # such as "3,000 rows from 100 patients, worth about 410 independent rows"
    explanation: str  # what that does to the figures, as sentences


def _run(context: Context) -> SamplingSummary | None:
    design, n = context.design, len(context.rows)
    sampling, group = design.sampling, design.group
    if sampling.is_plain:
        return None
    effect, count = sampling.design_effect(context.rows.loss), sampling.groups.count if sampling.groups else 0
    phrase = counted(n, "weighted row" if design.weight else "row")
    phrase += f" from {_counted(count, group)}" if group else ""
    if sampling.has_intervals:
        worth = n if effect < 1.05 else min(round(float(f"{n / effect:.2g}")), n)
        phrase += f", worth about {counted(worth, 'independent row')}"
    explanation = " ".join(_explanation(context))
    name = group.name if group else None
    return SamplingSummary(name, design.weight, count, effect, sampling.has_intervals, phrase, explanation)


def _counted(count: int, group: GroupColumn) -> str:
    if group.noun == "person":
        return counted(count, "person", "people")
    return counted(count, group.noun) if group.noun else f"{counted(count, 'group')} by {group.name}"


def _explanation(context: Context) -> Iterator[str]:
    design = context.design
    if design.group and not design.sampling.has_intervals:
        yield (
            f"The groups in {design.group.name} are too few, or too unequal, for an honest interval or test, so there "
            f"are none. To take the rows as independent, which speaks for these groups alone, add "
            f"{Advice(no_group=True)}."
        )
    elif design.group:
        reason = f"Errors cluster by {design.group.name}, so" if design.is_inferred else "Every"
        subject = " every interval" if design.is_inferred else " interval"
        yield f"{reason}{subject} and test takes the rows that share a value of {design.group.name} as one unit."
    if design.weight:
        yield f"Metrics are weighted by {design.weight}; counts are of rows."


def _to_json(summary: SamplingSummary | None, results: Results) -> dict[str, Any]:
    data: dict[str, Any] = {}
    if summary and summary.group:
        data["groups"] = {
            "column": summary.group,
            "count": summary.count,
            "design_effect": summary.design_effect,
        }
    if summary and summary.weight:
        data["weights"] = {"column": summary.weight, "effective_rows": results.n / summary.design_effect}
    return data


@dataclass(frozen=True)
class Overlap:
    """Groups that the model may have been trained on."""

    text: str
    rows: np.ndarray


def _find_overlaps(context: Context) -> tuple[Overlap, ...]:
    run, fold = context.run, context.design.fold
    found = []
    for group in context.design.named:
        if not (group.is_stated or group.holds_people):
            continue
        places = [(f"also in the {split} split", rows) for split, rows in _in_training(run, group.name)]
        if fold is not None:
            places.append(
                ("in more than one fold", _in_several(group.codes, sorted_codes(run.rows.metadata[fold])[1]))
            )
        for place, rows in places:
            if count := len(np.unique(group.codes[rows])):
                text = (
                    f"{count:,} of the {_counted(int(group.codes.max()) + 1, group)} {'is' if count == 1 else 'are'} "
                    f"{place} ({percent(len(rows) / len(run.rows))} of rows), so the figures may be too good."
                )
                found.append(Overlap(text, rows))
    return tuple(found)


def _in_training(run: Run, column: str) -> Iterator[tuple[str, np.ndarray]]:
    """For each training split, the reported rows whose value of `column` it has too."""
    own = run.rows.metadata[column]
    for other in () if run.rows.is_training else run.training:
        if column in other.metadata:
            theirs = sorted_codes(other.metadata[column])[0]
            pair = (
                (own, theirs)
                if own.type == theirs.type
                else (own.cast(pa.string()), theirs.cast(pa.string()))
            )
            yield other.split or "", np.flatnonzero(arrow.to_numpy(pc.is_in(pair[0], value_set=pair[1])))


def _in_several(codes: np.ndarray, folds: np.ndarray) -> np.ndarray:
    one_fold = np.empty(codes.max() + 1, folds.dtype)
    one_fold[codes] = folds
    return np.flatnonzero(np.bincount(codes, one_fold[codes] != folds)[codes])


def _overlap_findings(overlaps: tuple[Overlap, ...], _: Context) -> Iterator[Finding]:
    for overlap in overlaps:
        yield Finding("leak", overlap.text, "data", priority=0, rows=overlap.rows)


SAMPLING = Analysis("sampling", _run, to_json=_to_json, is_cheap=True)
OVERLAPS = Analysis("overlaps", _find_overlaps, findings=_overlap_findings, to_json=lambda *_: {}, empty=())
