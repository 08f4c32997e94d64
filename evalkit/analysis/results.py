"""What evalkit has to say about a run, as plain frozen data. Templates receive a `Results`.

Classes are positions in `Results.classes`. A "row" is a position in the reported split, and every row
that a section offers as an example is a key of `Results.gallery.examples`. NaN means undefined.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from evalkit.analysis.base import Finding, RowSet, Skipped, not_in_json
from evalkit.analysis.gallery import Gallery, Mistakes
from evalkit.analysis.settings import Depth
from evalkit.errors import counted
from evalkit.metrics.estimate import Estimate
from evalkit.runs.ledger import Correction, Ledger


@dataclass(frozen=True)
class Corrections:
    """Labels that a corrections file changed. The rest of the results use the corrected labels."""

    changed: int
    before: Mapping[str, Estimate]
    labels: tuple[Correction, ...] = not_in_json(())  # of each changed or dropped row
    dropped: int = 0

    @property
    def phrase(self) -> str:
        """Such as "3 corrected labels and 1 dropped row"."""
        parts = [counted(self.changed, "corrected label")] if self.changed or not self.dropped else []
        return " and ".join(parts + ([counted(self.dropped, "dropped row")] if self.dropped else []))


@dataclass(frozen=True)
class Results:
    """Each analysis's result is an attribute too, under its key, and is None or () where there is none.

    They are `cells`, `pairs`, `groups`, `per_class`, `ranking`, `coverage`, `calibration`, `suspects`,
    `regression`, `slices`, `breakdowns`, `leaks`, `balance`, `training`, `sampling`, `folds` and `decision`; see the
    modules beside this one.
    """

    name: str
    task: str
    split: str | None
    n: int
    ledger: Ledger
    classes: tuple[str, ...]
    metrics: Mapping[str, Estimate]
    headline: tuple[str, ...]  # the names of the metrics that outputs lead with
    baseline: float  # the first of those, for always giving the best single answer
    baseline_class: int | None  # that answer, unless it is the mean
    error_metric: str  # the name of the one that slices are measured by
    depth: Depth

    on_training_rows: bool
    complete: bool
    roles: str  # which column played which role
    notes: tuple[str, ...]
    score_kind: str | None
    input: str | None  # such as "32 × 32 colour pictures"
    about: Mapping[str, Any]  # what may be published of run.json
    card: Mapping[str, Any]  # card.yaml
    corrections: Corrections | None

    analyses: Mapping[str, Any]  # results by key
    gallery: Gallery
    constant: str = "the mean"  # `baseline_answer`, where there is no `baseline_class`
    findings: tuple[Finding, ...] = ()  # all of them, most important first; outputs lead with five
    skipped: tuple[Skipped, ...] = ()
    row_sets: tuple[RowSet, ...] = ()
    mistakes: Mistakes | None = None
    made_for: str = ""  # the rows and their original labels, as the page's download describes them
    run_digest: str = ""  # tells this run's marks from those of another run on the same rows

    def __getattr__(self, key: str) -> Any:
        analyses = vars(self).get("analyses", {})  # there are none yet while unpickling
        if key not in analyses:
            raise AttributeError(f"Results has no attribute {key!r}")
        return analyses[key]

    @property
    def leading(self) -> tuple[str, ...]:
        """`headline` in the order shown. With two classes, the positive one's metrics come before the accuracy."""
        return (*self.headline[1:], self.headline[0]) if self.analyses.get("decision") else self.headline

    @property
    def baseline_answer(self) -> str:
        return self.constant if self.baseline_class is None else f"“{self.classes[self.baseline_class]}”"
