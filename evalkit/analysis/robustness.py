"""Accuracy on pictures that were blurred, darkened and so on, against that on the same pictures as they are."""

from dataclasses import dataclass

from evalkit.analysis.base import Analysis, Columns, Skipped, as_columns, not_in_json
from evalkit.analysis.context import Context
from evalkit.analysis.examined import CAUSES, rows_with_ids
from evalkit.analysis.results import Results
from evalkit.metrics.estimate import Estimate

# models/perturbations.py makes these changes.
DESCRIPTIONS = frozendict(
    blur="Slight blur",
    noise="Gaussian noise, 5% of white",
    jpeg="JPEG at quality 30",
    brightness="Brightness at 60%",
    shift="Shift by a sixteenth, down and right",
    flip="Left-right flip",
)


@dataclass(frozen=True)
class Perturbed:
    perturbation: str
    accuracy: float
    change: Estimate  # from the accuracy on the same rows, unchanged
    n: int
    original: float = not_in_json()

    @property
    def description(self) -> str:
        return DESCRIPTIONS.get(self.perturbation, self.perturbation)


def _run(context: Context) -> tuple[Perturbed, ...] | Skipped | None:
    stored = context.run.examination.robustness if context.run.examination else None
    if stored is None:
        return None
    rows = rows_with_ids(context.run.rows, stored.ids)
    kept, rows = rows >= 0, rows[rows >= 0]
    if not len(rows):
        return None
    if (stored.original[kept] != context.rows.predicted[rows]).any():
        return Skipped("Robustness", "Was measured on the run's own predictions, which these options change.")
    target, sampling = context.rows.target[rows], context.rows.sampling.take(rows)
    before = stored.original[kept] == target
    original = sampling.proportion(before).value
    return tuple(
        Perturbed(name, sampling.proportion(after).value, sampling.paired(before, after), len(rows), original)
        for name, after in zip(stored.names.tolist(), stored.predicted[:, kept] == target, strict=True)
    )


def _table(found: tuple[Perturbed, ...], results: Results) -> Columns:
    changes = {key: [getattr(one.change, key) for one in found] for key in ("low", "high")}
    return as_columns(found, Perturbed) | {"change": [one.change.value for one in found]} | changes


ROBUSTNESS = Analysis("robustness", _run, section=CAUSES, tables={"robustness": _table}, empty=())
