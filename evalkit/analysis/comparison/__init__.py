"""Is a new run really better than the base, and what did it break?"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from evalkit.analysis.analyse import examine
from evalkit.analysis.comparison.changes import ClassChange, Comparison, ComparisonResults, MetricChange, Side
from evalkit.analysis.comparison.differences import Scored, cell_changes, changed_rows, metric_changes, sample
from evalkit.analysis.comparison.matching import Matched, match
from evalkit.analysis.comparison.order import confirm_order
from evalkit.analysis.comparison.verdicts import marks, outcome, verdict
from evalkit.analysis.recorded import differing_settings
from evalkit.analysis.results import Results
from evalkit.analysis.settings import Settings
from evalkit.errors import InputError, counted
from evalkit.metrics.counts import Cells
from evalkit.metrics.intervals import Estimate
from evalkit.metrics.paired import holm, mean_change, mid_p, share_change
from evalkit.metrics.rates import ratio
from evalkit.runs.run import Run

EXAMPLES = 600  # on a page, shared among its galleries
A_GALLERY = (12, 300)  # the fewest and the most in one


def compare_runs(
    base: Run, new: Sequence[Run], settings: Settings, common: bool = False
) -> ComparisonResults:
    """Each run of `new` against `base`, on the same rows.

    Runs on different rows are an `InputError` unless `common` asks for the rows that all of them have.
    Example rows are gathered only when `settings.depth` is "gallery".
    """
    if not new:
        raise InputError("A comparison needs a base run and at least one new run.")
    classes, matched = match([base, *new], common)
    tested = "accuracy" if classes else "mse"
    first, scored = _score(matched[0], settings)
    budget = int(np.clip(EXAMPLES // (2 * len(new)), *A_GALLERY)) if settings.depth == "gallery" else 0
    reports, found = [first], []
    for other in matched[1:]:  # one at a time, so that memory does not grow with the number of runs
        results, rival = _score(other, settings)
        if not (settings.same_order or (other.has_ids and matched[0].has_ids)):
            confirm_order(scored, rival)
        reports.append(results)
        found.append(_compare(scored, rival, _side(results), len(classes), budget, settings.images))
    on_training_rows = any(results.on_training_rows for results in reports)
    return ComparisonResults(
        task=base.task,
        split=next((run.rows.split for run in (base, *new) if run.rows.split), None),
        n=first.n,
        classes=classes,
        tested=tested,
        base=_side(first),
        comparisons=tuple(_judged(found, _side(first), tested, on_training_rows)),
        settings=differing_settings([base, *new]),
        by_id=all(run.has_ids for run in matched),
        on_training_rows=on_training_rows,
        notes=tuple(_notes(matched, reports)),
    )


def _score(matched: Matched, settings: Settings) -> tuple[Results, Scored]:
    results, facts = examine(matched.run, replace(settings, depth="metrics"))
    return results, Scored(matched, results.metrics, facts)


def _side(results: Results) -> Side:
    return Side(
        results.name, results.metrics, results.training, results.complete, results.roles, results.ledger
    )


def _compare(base: Scored, new: Scored, run: Side, k: int, budget: int, images: bool) -> Comparison:
    """Everything but the judgement, which must wait for the other runs' tests."""
    fixed, broken = (int(np.count_nonzero(rows)) for rows in (new.loss < base.loss, new.loss > base.loss))
    p = float(mid_p(fixed, broken)) if k else mean_change(new.loss - base.loss).p
    found = Comparison(run, "", "unclear", fixed, broken, p, p, metric_changes(base, new, k))
    if k:
        before, after = (Cells.of(side.target, side.predicted, k) for side in (base, new))
        classes = tuple(_class_changes(before, after, base.target[new.loss < base.loss]))
        found = replace(found, classes=classes, cells=cell_changes(before, after))
    if not budget:
        return found
    return replace(
        found,
        fixed_rows=changed_rows(base, new, sample(new, base, k, budget), images),
        broken_rows=changed_rows(base, new, sample(base, new, k, budget), images),
    )


def _class_changes(before: Cells, after: Cells, fixed_classes: np.ndarray) -> Iterator[ClassChange]:
    """The classes that have rows, with p-values that are not corrected yet."""
    present = np.flatnonzero(before.margins[1])
    hits, support, predicted = (margin[present] for margin in before.margins)
    new_hits, _, new_predicted = (margin[present] for margin in after.margins)
    fixed = np.bincount(fixed_classes, minlength=before.k)[present]
    broken = fixed - (new_hits - hits)
    recall = np.stack([hits / support, new_hits / support, *share_change(fixed, broken, support)], axis=1)
    precision = np.stack([ratio(hits, predicted), ratio(new_hits, new_predicted)], axis=1)
    counts = np.stack([present, support, fixed, broken], axis=1)
    columns = (column.tolist() for column in (counts, recall, precision, mid_p(fixed, broken)))
    for (position, rows, gained, lost), (was, now, *change), (a, b), p in zip(*columns, strict=True):
        changes = MetricChange(was, now, Estimate(*change)), MetricChange(a, b, Estimate(b - a))
        yield ClassChange(position, rows, gained, lost, *changes, p, "unclear")


def _judged(found: list[Comparison], base: Side, tested: str, on_training_rows: bool) -> Iterator[Comparison]:
    """Correct the runs' tests as one family, and the classes' tests of all runs as another."""
    # A class in which no row changed could never be marked, so it is no test and weakens no other.
    tests = [entry.p_adjusted for one in found for entry in one.classes if entry.fixed or entry.broken]
    class_p = iter(holm(tests).tolist())
    for one, p in zip(found, holm([one.p_value for one in found]).tolist(), strict=True):
        change = one.metrics[tested]
        result = outcome(tested, change.change.value, p)
        scope = " on training rows" * on_training_rows
        scope += " as far as an incomplete run shows" * (not (base.complete and one.run.complete))
        yield replace(
            one,
            verdict=verdict(base.name, one.run.name, tested, change, result, p, len(found), scope),
            outcome=result,
            p_adjusted=p,
            marks=marks(one.metrics, base.metrics, one.run.metrics, len(found)) | {tested: result},
            classes=tuple(
                _marked(entry, next(class_p)) if entry.fixed or entry.broken else entry
                for entry in one.classes
            ),
        )


def _marked(entry: ClassChange, p: float) -> ClassChange:
    return replace(entry, p_adjusted=p, outcome=outcome("recall", entry.fixed - entry.broken, p))


def _notes(matched: list[Matched], reports: list[Results]) -> Iterator[str]:
    if any(results.on_training_rows for results in reports):
        yield "These are training rows: they show which model fits them better, not which is better."
    if not all(run.has_ids for run in matched):
        yield "Rows are matched by position, since not every run has ids; their true values agree."
    for run, results in zip(matched, reports, strict=True):
        if run.left_out:
            yield f"Left out, as another run lacks them: {counted(run.left_out, 'row')} of {results.name}."
        yield from (f"{results.name}: {note}" for note in results.notes)
