"""The figures of a split: metrics, per-class rates, ranking and calibration."""

import math
from dataclasses import replace

import numpy as np

from evalkit.analysis.calibration import calibration
from evalkit.analysis.confusions import class_results, confused_pairs
from evalkit.analysis.facts import Facts
from evalkit.analysis.privacy import public
from evalkit.analysis.ranking import rank
from evalkit.analysis.results import Results
from evalkit.metrics import rates
from evalkit.metrics.counts import Cells
from evalkit.metrics.intervals import Estimate, mean, proportion
from evalkit.metrics.regression import regression_metrics
from evalkit.runs.run import Run

# With one label a row, each of these equals the accuracy.
REDUNDANT = ("micro_precision", "micro_recall", "micro_f1", "weighted_recall")


def figures(run: Run, facts: Facts, bins: int) -> Results:
    results = Results(
        name=public(run.name),
        task=run.task,
        split=run.rows.split,
        n=len(run.rows),
        ledger=run.ledger,
        metrics={},
        baseline=math.nan,
        on_training_rows=run.rows.is_training,
        complete=run.complete,
        roles=run.roles,
        notes=run.notes + facts.notes,
        score_kind=facts.kind,
        classes=run.classes,
    )
    if run.task == "regression":
        metrics = regression_metrics(facts.predicted, facts.target)
        return replace(results, metrics=metrics, baseline=float(facts.target.std()))
    return _classification(run, facts, bins, results)


def _classification(run: Run, facts: Facts, bins: int, results: Results) -> Results:
    cells = Cells.of(facts.target, facts.predicted, len(run.classes))
    metrics = {
        name: value for name, value in rates.overall(cells, run.no_answer).items() if name not in REDUNDANT
    }
    if run.no_answer is not None:
        blank = int(cells.margins[2][run.no_answer])
        metrics["no_answer_rate"] = proportion(blank, results.n)
        metrics["answered_accuracy"] = proportion(int(cells.margins[0].sum()), results.n - blank)
    ranked = rank(run, facts)
    if ranked:
        metrics |= ranked.metrics
    if facts.log_loss is not None and facts.brier is not None:
        metrics |= {"log_loss": mean(facts.log_loss, floor=0), "brier": mean(facts.brier, floor=0)}
    calibrated = None
    if facts.confidence is not None and facts.kind != "ranking":
        calibrated = calibration(facts.confidence, ~facts.loss, bins)
        metrics["ece"] = Estimate(calibrated.ece)  # biased upwards, so no interval around it is sound
    support = cells.margins[1]
    return replace(
        results,
        metrics=metrics,
        baseline=float(support.max() / results.n),
        baseline_class=int(np.argmax(support)),
        cells=cells,
        per_class=class_results(run.classes, cells, ranked.per_class if ranked else None, run.no_answer),
        pairs=confused_pairs(cells),
        ranking=ranked.ranking if ranked else None,
        calibration=calibrated,
    )
