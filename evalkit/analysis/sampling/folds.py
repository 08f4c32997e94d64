"""Cross-validation: each fold's figures, beside the pooled ones."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from evalkit.analysis.base import Analysis, Columns, Finding, Section, Skipped
from evalkit.analysis.context import Context
from evalkit.analysis.privacy import public
from evalkit.analysis.recorded import written
from evalkit.analysis.results import Results
from evalkit.analysis.sampling.columns import sorted_codes
from evalkit.metrics.metric import measure

MOST_FOLDS = 100


@dataclass(frozen=True)
class FoldValues:
    values: tuple[float, ...]
    mean: float  # this and the next are over the folds in which it is defined
    sd: float

    @classmethod
    def of(cls, values: list[float]) -> FoldValues:
        defined = np.array([value for value in values if not math.isnan(value)])
        mean = float(defined.mean()) if len(defined) else math.nan
        return cls(tuple(values), mean, float(defined.std(ddof=1)) if len(defined) > 1 else math.nan)


@dataclass(frozen=True)
class Folds:
    column: str
    names: tuple[str, ...]
    sizes: tuple[int, ...]
    metrics: Mapping[str, FoldValues]


def _run(context: Context) -> Folds | Skipped | None:
    column = context.design.fold
    if column is None:
        return None
    values, codes = sorted_codes(context.run.rows.metadata[column])
    names = {code: public(written(value)) for code, value in enumerate(values[: MOST_FOLDS + 1].to_pylist())}
    if len(names) > MOST_FOLDS:
        return Skipped(
            "Folds", f"{column} has more than {MOST_FOLDS} values, so the figures are only pooled."
        )
    if codes.min() < 0:
        names[-1] = "(missing)"
    if len(names) < 2:
        return None
    members = [np.flatnonzero(codes == code) for code in names]
    measured = [measure(context.task.metrics, context.rows.take(rows, with_scores=True)) for rows in members]
    metrics = {
        name: FoldValues.of([fold[name].value if name in fold else math.nan for fold in measured])
        for name in context.results.metrics
    }
    return Folds(column, tuple(names.values()), tuple(map(len, members)), metrics)


def _findings(folds: Folds, context: Context) -> Iterator[Finding]:
    """The first leading metric whose mean over the folds lies outside the pooled figure's interval."""
    for name in context.results.leading:
        pooled, mean, metric = (
            context.results.metrics[name],
            folds.metrics[name].mean,
            context.task.all_metrics[name],
        )
        # ECE grows as the rows get fewer, so it always differs.
        if name != "ece" and (mean < pooled.low or mean > pooled.high):
            text = (
                f"{metric.title} is {metric.format(pooled.value)} with the folds pooled, but averages "
                f"{metric.format(mean)} within them: the folds differ in size, in make-up or in the scale of "
                "their outputs."
            )
            yield Finding("folds-disagree", text, "folds", priority=15)
            return


def _table(folds: Folds, _: Results) -> Columns:
    return {"fold": folds.names, "n": folds.sizes} | {name: one.values for name, one in folds.metrics.items()}


def _to_json(folds: Folds | None, _: Results) -> dict[str, Any]:
    if folds is None:
        return {}
    return {
        "folds": folds.metrics,
        "fold_rows": {"column": folds.column, "names": folds.names, "n": folds.sizes},
    }


FOLDS = Analysis(
    "folds",
    _run,
    section=Section("folds", "Folds"),
    findings=_findings,
    to_json=_to_json,
    tables={"folds": _table},
)
