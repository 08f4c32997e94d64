"""A classifier's table of rows: one pass over its scores reduces them to a few values a row."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from evalkit.analysis.decisions import with_positive
from evalkit.analysis.settings import Settings
from evalkit.errors import Advice, InputError, counted, listing
from evalkit.metrics.ordinal import distances
from evalkit.metrics.rows import ClassScores, RowTable
from evalkit.metrics.scores import Keys, behave_as_logits, kind_of, score_rows, widest
from evalkit.runs.blocks import Matrix
from evalkit.runs.run import Run

type Columns = dict[str, np.ndarray]


@dataclass(frozen=True)
class _ScannedBlock:
    columns: Columns  # none if a row is faulty
    kind: str  # what its scores look like
    faulty: np.ndarray  # whether each row cannot be scored


def class_rows(run: Run, settings: Settings) -> RowTable:
    """The reported split's table. With scores, its columns are those of `score_rows`."""
    run = with_positive(run)
    given = run.rows
    scores, notes = None, []
    columns: Columns = {}
    predicted = given.predicted
    if given.scores is not None:
        keys, columns = _scan(run, given.scores, run.score_kind or kind_of(given.scores.head()))
        lead = columns.pop("lead")
        if keys.kind == "logits" and not run.score_kind and not behave_as_logits(lead, columns["rank"]):
            keys = _keys(run, "ranking")
            columns, _ = _score(run, given.scores, keys)
            notes.append(
                "The scores are neither probabilities nor on the scale of logits, so they only rank the classes. "
                f"If they are logits, add {Advice(score_kind='logits')}."
            )
        notes += _disagreements(run, columns)
        scores, top = ClassScores(given.scores, keys), columns.pop("top")
        predicted = top if predicted is None else predicted
    if given.confidence is not None:
        columns["confidence"] = given.confidence
    assert predicted is not None
    if given.answers is not None or run.no_answer is not None:
        columns["answered"] = np.asarray(predicted != run.no_answer)
    table = RowTable(
        given.target,
        predicted,
        predicted != given.target,
        columns,
        classes=run.classes,
        no_answer=run.no_answer,
        positive=run.positive,
        scores=scores,
        bins=settings.bins,
        notes=tuple(notes),
        grades=run.grades,
        hierarchy=run.hierarchy,
    )
    if run.grades is not None:
        return replace(table, columns=columns | {"distance": distances(table)})
    if run.hierarchy is not None:
        return replace(
            table, columns=columns | {"distance": run.hierarchy.distances(given.target, predicted)}
        )
    return table


def _scan(run: Run, scores: Matrix, kind: str) -> tuple[Keys, Columns]:
    """The first rows suggest the `kind` of score. In the rare case that later ones differ, scan again."""
    keys = _keys(run, kind)
    columns, seen = _score(run, scores, keys)
    if run.score_kind == "probs" and seen != "probs":
        raise InputError(
            t"{run.source}: the scores are declared as probabilities, but not every row lies in 0..1 and sums "
            t"to 1. Give {Advice(score_kind='logits')}, or {Advice(score_kind='ranking')} for scores that only "
            t"rank the classes."
        )
    return _scan(run, scores, seen) if seen != kind and run.score_kind is None else (keys, columns)


def _keys(run: Run, kind: str) -> Keys:
    share_one_score = len(run.classes) == 2 and (kind == "probs" or run.threshold is not None)
    return Keys(kind, run.positive_class if share_one_score else None)


def _score(run: Run, scores: Matrix, keys: Keys) -> tuple[Columns, str]:
    """Every row's columns, and the kind of score that the rows look like."""
    labels = [column for column in (run.rows.target, run.rows.predicted) if column is not None]
    blocks = scores.sum(partial(_scan_block, keys), *labels)
    faulty = np.flatnonzero(np.concatenate([block.faulty for block in blocks]))
    if len(faulty):
        raise _unscorable(run, scores, faulty)
    columns = {
        name: np.concatenate([block.columns.pop(name) for block in blocks])
        for name in list(blocks[0].columns)
    }
    return columns, widest([block.kind for block in blocks])


def _scan_block(
    keys: Keys, block: np.ndarray, target: np.ndarray, predicted: np.ndarray | None = None
) -> list[_ScannedBlock]:
    top = block.argmax(axis=1)  # the first NaN, where a row has one
    faulty = ~np.isfinite(block[np.arange(len(block)), top])
    if faulty.any():
        return [_ScannedBlock({}, keys.kind, faulty)]
    kind = "logits" if keys.kind == "logits" else kind_of(block)
    with np.errstate(over="ignore", invalid="ignore"):  # only where `kind` shows that a second scan is due
        columns = score_rows(block, top, target, top if predicted is None else predicted, keys)
    return [_ScannedBlock(columns, kind, faulty)]


def _unscorable(run: Run, scores: Matrix, faulty: np.ndarray) -> InputError:
    columns = list(run.score_columns) or ["the scores"]
    if len(columns) == scores.width:
        columns = [columns[i] for i in np.flatnonzero(~np.isfinite(scores.take(faulty[:1])[0]))]
    where = "id" if run.rows.ids is not None else "position (from 0)"
    return InputError(
        f"{run.source}: {counted(len(faulty), 'row has', 'rows have')} a missing, NaN or infinite score in "
        f"{listing(columns)}; by {where}: {listing(run.rows.names(faulty[:5]), len(faulty))}. "
        "Fix the scores of those rows."
    )


def _disagreements(run: Run, columns: Columns) -> Iterator[str]:
    given = run.rows
    if given.predicted is not None and run.threshold is None:
        differ = np.count_nonzero(given.predicted != columns["top"])
        if differ:
            yield (
                f"The prediction column disagrees with the highest score in {differ:,} of "
                f"{counted(len(given), 'row')}. The column stands."
            )
    if given.confidence is not None and "confidence" in columns:
        differ = np.count_nonzero(np.abs(given.confidence - columns["confidence"]) > 0.01)
        if differ:
            yield (
                f"The confidence column differs from the predicted class's score in {counted(int(differ), 'row')}. "
                "The column stands."
            )
