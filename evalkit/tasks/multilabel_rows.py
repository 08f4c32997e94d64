"""A multi-label table of rows: one pass over the scores checks them and gives each row its labels."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from evalkit.analysis.multilabel.thresholds import common_threshold
from evalkit.analysis.settings import Settings
from evalkit.errors import Advice, InputError, counted, listing
from evalkit.metrics.label_sets import LabelSets, MultiLabels
from evalkit.metrics.multilabel_metrics import LabelOutcomes
from evalkit.metrics.rows import ClassScores, RowTable
from evalkit.metrics.scores import SLACK, Keys
from evalkit.runs.blocks import Matrix
from evalkit.runs.run import Run


@dataclass(frozen=True)
class _Scanned:
    given: LabelSets | None
    low: float
    high: float
    faulty: LabelSets  # the known cells that cannot be scored


def multilabel_rows(run: Run, settings: Settings) -> RowTable:
    """The reported split's table. A row's loss is how many of its labels are wrong."""
    source, sets = run.rows, run.rows.label_sets
    assert sets is not None
    if not len(sets.true.labels):
        raise InputError(f"{run.source or 'The table'}: no row has any label. Check --split and --target.")
    scores = None
    if source.scores is not None:
        kind, given = _decide(run, source.scores, sets, settings)
        scores, sets = ClassScores(source.scores, Keys(kind)), replace(sets, predicted=given)
    assert sets.predicted is not None
    outcomes = LabelOutcomes.of(sets)
    columns = {
        "missed": outcomes.misses.sizes.astype(np.int32),
        "extra": outcomes.alarms.sizes.astype(np.int32),
    }
    return RowTable(
        source.target,
        sets.predicted.fingerprints(run.classes),
        (columns["missed"] + columns["extra"]).astype(float),
        columns,
        classes=run.classes,
        label_sets=sets,
        scores=scores,
        notes=tuple(_notes(sets, run.classes)),
    )


def _decide(run: Run, scores: Matrix, sets: MultiLabels, settings: Settings) -> tuple[str, LabelSets]:
    """The kind of score, and the predicted labels. The first rows suggest the kind; later ones may differ."""
    head = scores.head()
    kind = run.score_kind or _kind(np.fmin.reduce(head, axis=None), np.fmax.reduce(head, axis=None))
    blocks = _scan(run, scores, sets, kind)
    low, high = min(block.low for block in blocks), max(block.high for block in blocks)
    seen = _kind(low, high)
    if run.score_kind == "probs" and seen != "probs":
        raise InputError(
            t"{run.source}: the scores are declared as probabilities, but run from {low:g} to {high:g}. "
            t"Give {Advice(score_kind='logits')}, or {Advice(score_kind='ranking')} with a --threshold."
        )
    if run.score_kind is None and seen != kind:
        kind, blocks = seen, _scan(run, scores, sets, seen)
    if sets.predicted is not None:
        return kind, sets.predicted
    given = [block.given for block in blocks if block.given is not None]
    if not given and settings.choose_threshold:
        return kind, LabelSets.empty(len(scores), scores.width)
    if not given:
        middle = Advice(threshold=round(max(low, 0) / 2 + high / 2))
        raise InputError(
            t"{run.source}: the scores run from {low:g} to {high:g}, and are neither probabilities nor logits. "
            t"Say above which a label is given, as with {middle}, or use {Advice(choose_threshold='f1')}."
        )
    return kind, LabelSets.stacked(given)


def _kind(low: float, high: float) -> str:
    if low >= -SLACK:
        return "probs" if high <= 1 + SLACK else "ranking"
    return "logits"


def _scan(run: Run, scores: Matrix, sets: MultiLabels, kind: str) -> list[_Scanned]:
    threshold = common_threshold(run, kind) if sets.predicted is None else None
    blocks = scores.sum(partial(_scan_block, threshold), sets.unknown)
    faulty = LabelSets.stacked([block.faulty for block in blocks])
    if len(faulty.labels):
        rows, labels = np.unique(faulty.rows), [run.classes[k] for k in np.unique(faulty.labels)]
        where = "id" if run.rows.ids is not None else "position (from 0)"
        raise InputError(
            f"{run.source}: {counted(len(rows), 'row has', 'rows have')} a missing, NaN or infinite score for "
            f"{listing(labels)}; by {where}: {listing(run.rows.names(rows[:5]), len(rows))}. Fix those scores."
        )
    return blocks


def _scan_block(threshold: float | None, block: np.ndarray, unknown: LabelSets) -> list[_Scanned]:
    low, high = float(block.min()), float(block.max())
    faulty = LabelSets.empty(*block.shape)
    if not high < np.inf:
        faulty = LabelSets.of_mask(~(block < np.inf)) - unknown
        usable = block[block < np.inf]
        low, high = float(usable.min(initial=np.inf)), float(usable.max(initial=-np.inf))
    with np.errstate(over="ignore"):  # a threshold beyond half precision
        given = None if threshold is None else LabelSets.of_mask(block > threshold) - unknown
    return [_Scanned(given, low, high, faulty)]


def _notes(sets: MultiLabels, names: tuple[str, ...]) -> list[str]:
    notes = []
    if unknown := len(sets.unknown.labels):
        cells = len(sets.true) * len(names)
        notes.append(
            f"{unknown:,} of the {cells:,} true values are unknown. Only those are left out, not their rows."
        )
    is_scored = sets.unknown.by_label() < len(sets.true)
    if absent := [names[k] for k in np.flatnonzero((sets.true.by_label() == 0) & is_scored)]:
        notes.append(
            f"No row has {listing(absent)}. In macro precision, recall and F1, such a label counts as 0; "
            "it is left out of the macro ROC AUC and average precision."
        )
    return notes
