"""One pass over a split's scores, reducing them to the per-row facts that every analysis works from."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from evalkit.errors import Advice, InputError, counted, listing
from evalkit.metrics.scores import Keys, RowScores, behave_as_logits, kind_of, score_rows, widest
from evalkit.runs.blocks import Matrix
from evalkit.runs.run import Rows, Run


@dataclass(frozen=True)
class Facts:
    """One value a row. What the input cannot give is None."""

    target: np.ndarray
    predicted: np.ndarray
    loss: np.ndarray  # whether the row is wrong; for regression, its squared error
    confidence: np.ndarray | None = None
    margin: np.ndarray | None = None
    log_loss: np.ndarray | None = None
    brier: np.ndarray | None = None
    rank: np.ndarray | None = None  # of the true class among the scores, from 0
    kind: str | None = None  # of the scores
    keys: Keys | None = None
    key: np.ndarray | None = None  # what the true class is ranked by
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Scanned:
    """One block's outcome: its facts, or else the rows that cannot be scored."""

    scores: RowScores | None
    kind: str
    faulty: np.ndarray  # one flag a row


def gather(run: Run, rows: Rows | None = None) -> Facts:
    """The facts of one of the run's splits, by default the reported one."""
    rows = run.rows if rows is None else rows
    if rows.scores is None:
        assert rows.predicted is not None
        loss = (
            (rows.predicted - rows.target) ** 2 if run.task == "regression" else rows.predicted != rows.target
        )
        return Facts(rows.target, rows.predicted, loss, rows.confidence)
    keys, scored = _scan(run, rows, rows.scores)
    notes: tuple[str, ...] = ()
    if run.score_kind is None and keys.kind == "logits" and not behave_as_logits(scored.lead, scored.rank):
        keys, scored = _scan(replace(run, score_kind="ranking"), rows, rows.scores)
        notes = (
            "The scores are neither probabilities nor on the scale of logits, so they only rank the classes. "
            f"If they are logits, add {Advice(score_kind='logits')}.",
        )
    predicted = scored.top if rows.predicted is None else rows.predicted
    return Facts(
        rows.target,
        predicted,
        predicted != rows.target,
        scored.confidence if rows.confidence is None else rows.confidence,
        scored.margin,
        scored.log_loss,
        scored.brier,
        scored.rank,
        keys.kind,
        keys,
        scored.key,
        notes + _disagreements(run, rows, scored),
    )


def _scan(run: Run, rows: Rows, scores: Matrix) -> tuple[Keys, RowScores]:
    """The first rows suggest the kind of score. In the rare case that later ones differ, scan again."""
    kind = run.score_kind or kind_of(scores.head())
    columns = [rows.target] if rows.predicted is None else [rows.target, rows.predicted]
    keys = _keys(run, kind)
    blocks = scores.sum(partial(_scan_block, keys), *columns)
    faulty = np.flatnonzero(np.concatenate([block.faulty for block in blocks]))
    if len(faulty):
        raise _unscorable(run, rows, scores, faulty)
    seen = widest([block.kind for block in blocks])
    if run.score_kind == "probs" and seen != "probs":
        raise InputError(
            t"{run.source}: the scores are declared as probabilities, but not every row lies in 0..1 and sums "
            t"to 1. Give {Advice(score_kind='logits')}, or {Advice(score_kind='ranking')} for scores that only "
            t"rank the classes."
        )
    if seen != kind and run.score_kind is None:
        return _scan(replace(run, score_kind=seen), rows, scores)  # type: ignore[arg-type]
    scored = RowScores.join([block.scores for block in blocks if block.scores])
    return keys, scored


def _keys(run: Run, kind: str) -> Keys:
    shared = len(run.classes) == 2 and (kind == "probs" or run.threshold is not None)
    return Keys(kind, positive_class(run) if shared else None)


def positive_class(run: Run) -> int:
    return 1 if run.positive is None else run.positive


def _scan_block(
    keys: Keys, block: np.ndarray, target: np.ndarray, predicted: np.ndarray | None = None
) -> list[_Scanned]:
    top = block.argmax(axis=1)  # the first NaN, where a row has one
    faulty = ~np.isfinite(block[np.arange(len(block)), top])
    if faulty.any():
        return [_Scanned(None, keys.kind, faulty)]
    kind = "logits" if keys.kind == "logits" else kind_of(block)
    with np.errstate(over="ignore", invalid="ignore"):  # only where `kind` shows that a second scan is due
        scored = score_rows(block, top, target, top if predicted is None else predicted, keys)
    return [_Scanned(scored, kind, faulty)]


def _unscorable(run: Run, rows: Rows, scores: Matrix, faulty: np.ndarray) -> InputError:
    columns = list(run.score_columns) or ["the scores"]
    if len(columns) == scores.width:
        columns = [columns[i] for i in np.flatnonzero(~np.isfinite(scores.take(faulty[:1])[0]))]
    where = "id" if rows.ids is not None else "position (from 0)"
    return InputError(
        f"{run.source}: {counted(len(faulty), 'row has', 'rows have')} a missing, NaN or infinite score in "
        f"{listing(columns)}; by {where}: {listing(rows.names(faulty[:5]), len(faulty))}. "
        "Fix the scores of those rows."
    )


def _disagreements(run: Run, rows: Rows, scored: RowScores) -> tuple[str, ...]:
    notes = []
    if rows.predicted is not None and run.threshold is None:
        differ = np.count_nonzero(rows.predicted != scored.top)
        if differ:
            notes.append(
                f"The prediction column disagrees with the highest score in {differ:,} of "
                f"{counted(len(rows), 'row')}. The column stands."
            )
    if rows.confidence is not None and scored.confidence is not None:
        differ = np.count_nonzero(np.abs(rows.confidence - scored.confidence) > 0.01)
        if differ:
            notes.append(
                f"The confidence column differs from the predicted class's score in {counted(int(differ), 'row')}. "
                "The column stands."
            )
    return tuple(notes)
