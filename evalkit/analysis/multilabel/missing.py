"""Labels that are probably missing: a row lacks one, yet scores like the rows that have it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from evalkit.analysis.base import Analysis, Columns, Finding, RowSet, Section, Skipped, as_records
from evalkit.analysis.context import Context
from evalkit.analysis.results import Results
from evalkit.errors import counted
from evalkit.metrics.label_sets import LabelSets
from evalkit.metrics.multilabel_ranking import label_rankings
from evalkit.metrics.ranking import OneVsRest
from evalkit.metrics.scores import floats

LEAST_AUC = 0.9  # under which missing labels cannot be told from the model's own mistakes
TOP = 0.5  # the share of a label's rows, from the highest score, that show how often it is missing
LEAST_ODDS = 2  # rows with the label for each one without it, wherever rows are flagged
FEWEST = 10  # more rows with the label than those odds need, or the label is too rare or too hard to judge
MOST_LISTED = 10_000
MOST_SHOWN = 60


@dataclass(frozen=True, eq=False)
class MissingLabels:
    """The most suspect first, up to `MOST_LISTED`. A row may come once for each of several labels."""

    rows: np.ndarray
    labels: np.ndarray
    share: np.ndarray  # of the rows with that label, those that score no higher
    ids: tuple[str, ...]
    total: int
    unclear: int  # labels that the model is too weak on to dispute

    @property
    def first(self) -> np.ndarray:
        """The place of each row's most suspect label, in order."""
        return np.sort(np.unique(self.rows, return_index=True)[1])


def _floor(standing: OneVsRest) -> float:
    """The score from which a row without the label more likely than not should have it; infinite if there is none.

     At the very top, nearly every row should have the label, so the odds there show how often it is missing
    . Where the odds fall to half of that, as many rows lack it rightly as by a slip.
    """
    if not standing.roc_auc() >= LEAST_AUC:
        return np.inf
    keys, found, alarms = standing.steps()
    unit = standing.positives / len(standing.keys)  # one row's weight
    top = np.count_nonzero(found >= TOP * standing.positives) - 1
    lacking = alarms[top] + unit + np.sqrt(alarms[top] * unit)  # a standard error up, since they are few
    odds = max(found[top] / lacking / 2, LEAST_ODDS)
    gain = (found - odds * alarms) / unit
    return float(keys[gain.argmax()]) if gain.max() >= FEWEST else np.inf


def _flagged(
    floors: np.ndarray, block: np.ndarray, true: LabelSets, unknown: LabelSets
) -> list[tuple[LabelSets, np.ndarray]]:
    cells = LabelSets.of_mask(block >= floors) - true - unknown
    return [(cells, floats(block[cells.rows, cells.labels]))]


def _run(context: Context) -> MissingLabels | Skipped | None:
    rankings = context.rows.cached(label_rankings)
    if rankings is None:
        return None
    if context.run.rows.is_training:
        return Skipped("Missing labels", "Scores on training rows are not held out; report on another split.")
    standings = [one.standing for one in rankings.labels]
    floors = np.array(list(map(_floor, standings)), standings[0].keys.dtype)
    blocks = rankings.scores.sum(partial(_flagged, floors), rankings.sets.true, rankings.sets.unknown)
    cells = LabelSets.stacked([cells for cells, _ in blocks])
    scores, share = np.concatenate([scores for _, scores in blocks]), np.empty(len(cells.labels))
    for k, own in enumerate(np.split(cells.label_order(), cells.transposed.offsets[1:-1])):
        share[own] = standings[k].keys.searchsorted(scores[own], side="right") / max(
            len(standings[k].keys), 1
        )
    order = np.lexsort((-scores, -share))[:MOST_LISTED]
    rows = cells.rows[order]
    ids = tuple(context.run.rows.names(rows))
    return MissingLabels(
        rows, cells.labels[order], share[order], ids, len(share), int(np.isinf(floors).sum())
    )


def _findings(found: MissingLabels, context: Context) -> Iterator[Finding]:
    if found.total:
        rows = found.rows[found.first]
        text = (
            f"{counted(found.total, 'label')} may be missing: the row lacks the label, but scores among rows "
            "that mostly have it."
        )
        yield Finding(
            "missing-labels", text, "suspects", priority=100, rows=rows, examples=tuple(rows[:8].tolist())
        )


def _row_sets(found: MissingLabels, _: Context) -> Iterator[RowSet]:
    rows, title = found.rows[found.first], "Labels that may be missing"
    yield RowSet(
        "suspects",
        title,
        rows[:MOST_SHOWN].tolist(),
        len(rows),
        rows,
        kind="Labels",
        ranking="Most suspect first",
    )


def _details(found: MissingLabels, _: Results) -> dict[str, dict[int, int]]:
    first = found.first
    return {"suggested": dict(zip(found.rows[first].tolist(), found.labels[first].tolist(), strict=True))}


def _table(found: MissingLabels, results: Results) -> Columns:
    names = [results.classes[k] for k in found.labels.tolist()]
    return {"id": found.ids, "label": names, "share": found.share.tolist()}


def _to_json(found: MissingLabels | None, results: Results) -> dict[str, Any]:
    return {"missing_labels": as_records(_table(found, results)) if found else []}


MISSING_LABELS = Analysis(
    "missing_labels",
    _run,
    section=Section("suspects", "Review"),
    findings=_findings,
    row_sets=_row_sets,
    details=_details,
    columns=lambda found, context: {"suspect": np.bincount(found.rows, minlength=len(context.rows)) > 0},
    to_json=_to_json,
    tables={"suspects": _table},
)
