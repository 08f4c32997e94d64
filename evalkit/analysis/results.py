"""What evalkit has to say about a run, as plain frozen data. Templates receive a `Results`.

Classes are positions in `Results.classes`. A "row" is a position in the reported split, and every row
that a section offers as an example is a key of `Results.gallery.examples`. NaN means undefined.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from evalkit.metrics.counts import Cells
from evalkit.metrics.intervals import Estimate
from evalkit.runs.ledger import Ledger

if TYPE_CHECKING:  # these import this module, and a dataclass would evaluate a lazy import
    from evalkit.analysis.leaks import Leaks
    from evalkit.analysis.slices import Breakdown, Slices
    from evalkit.analysis.suspects import Suspects


@dataclass(frozen=True)
class Finding:
    code: str  # stable; listed in docs/findings.md
    text: str  # one plain sentence, the same in every output
    # The evidence: confusions, classes, calibration, suspects, slices, leaks, data, training or regression.
    section: str
    true: int | None = None  # with `predicted`, the class or cell that it is about
    predicted: int | None = None
    shareable: bool = True  # False when it quotes a value of a many-valued column, so the card omits it


@dataclass(frozen=True)
class Skipped:
    """An analysis that did not run."""

    section: str  # its title, such as "Calibration"
    reason: str  # why, and what would bring it in


@dataclass(frozen=True)
class ClassResult:
    name: str
    support: int
    predicted: int
    # precision, recall, f1, class_accuracy, specificity, iou; with scores, roc_auc and average_precision
    metrics: Mapping[str, Estimate]
    mistaken_for: tuple[int, int] | None  # the class that takes most of its errors, and how many


@dataclass(frozen=True)
class Pair:
    true: int
    predicted: int
    count: int
    rate: float  # of the true class's rows


@dataclass(frozen=True)
class Group:
    """Classes that are mistaken for each other."""

    classes: tuple[int, ...]
    matrix: tuple[tuple[int, ...], ...]  # [true][predicted], with a last row and column for "other"
    errors: int  # among these classes


@dataclass(frozen=True)
class Curve:
    """One class against the rest, thinned for drawing. Points run from the highest threshold down."""

    position: int
    threshold: tuple[float, ...]  # a row is positive from this score up; in the explorer, above it
    true_positives: tuple[int, ...]
    false_positives: tuple[int, ...]
    positives: int
    negatives: int


@dataclass(frozen=True)
class Ranking:
    defined: int  # classes that the macro AUC and average precision run over
    curves: tuple[Curve, ...]  # every class up to 12, else the 12 with the lowest average precision
    # Binary runs: the positive class at even thresholds. Probabilities, unless the scores only rank.
    explorer: Curve | None = None
    threshold: float = math.nan  # the explorer's threshold that is in use


@dataclass(frozen=True)
class CoveragePoint:
    """What is left when only predictions at least this confident are kept."""

    confidence: float
    coverage: float
    accuracy: Estimate


@dataclass(frozen=True)
class Coverage:
    points: tuple[CoveragePoint, ...]  # by growing coverage, ending at 1
    goals: tuple[tuple[float, CoveragePoint], ...]  # an accuracy, and the widest cut that clearly reaches it


@dataclass(frozen=True)
class Bin:
    low: float
    high: float
    n: int  # empty bins are left out
    confidence: float
    accuracy: Estimate


@dataclass(frozen=True)
class Temperature:
    value: float
    split: str  # where it was fitted
    n: int  # on how many rows
    ece: float  # on the reported split, after scaling
    log_loss: float
    bins: tuple[Bin, ...]


@dataclass(frozen=True)
class Calibration:
    ece: float
    bin_count: int
    bins: tuple[Bin, ...]
    noise: float  # a calibrated model with these confidences stays under this ECE 95% of the time
    miscalibrated: bool
    confidence: float  # the mean
    accuracy: float
    temperature: Temperature | None = None


@dataclass(frozen=True)
class Band:
    """The rows whose true value lies in one stretch of the range."""

    low: float
    high: float
    n: int
    mae: Estimate
    bias: Estimate  # predicted minus true


@dataclass(frozen=True)
class Regression:
    low: float  # the range of the true values
    high: float
    below: int  # predictions outside that range
    above: int
    bands: tuple[Band, ...]
    extent: tuple[float, float]  # what both axes of `density` span
    grid: int  # squares along each axis
    density: tuple[tuple[int, int, int], ...]  # (true square, predicted square, rows), where there are any


@dataclass(frozen=True)
class Training:
    epochs: tuple[float, ...]
    # By quantity, then split: {"loss": {"train": (...), "val": (...)}}. A column with no split is under "".
    series: Mapping[str, Mapping[str, tuple[float, ...]]]
    kept: float | None  # the epoch whose weights were kept, when the run says


@dataclass(frozen=True)
class Balance:
    split: str | None
    n: int
    counts: tuple[int, ...]  # one a class; empty for regression


@dataclass(frozen=True)
class Example:
    id: str
    true: float  # a class position, or a value
    predicted: float
    confidence: float = math.nan
    margin: float = math.nan  # the best score's lead over the second
    loss: float = math.nan  # log loss, or absolute error
    top: tuple[tuple[int, float], ...] = ()  # up to five (class, probability or ranking score)
    file: str | None = None
    text: str | None = None
    metadata: Mapping[str, str] = frozendict()  # analysed columns only
    picture: str | None = None  # a data URI; in a gallery with pictures, None means that it is unreadable


@dataclass(frozen=True)
class Gallery:
    examples: Mapping[int, Example] = frozendict()  # by row
    mistakes: tuple[int, ...] = ()  # rows, worst first, spread across cells when not all fit
    total: int = 0  # mistakes in the split; for regression, rows
    correct: Mapping[int, tuple[int, ...]] = frozendict()  # a few rows a class
    pictures: bool = False
    text: bool = False
    unreadable: int = 0  # of the pictures wanted here
    columns: tuple[str, ...] = ()  # the metadata that examples carry


@dataclass(frozen=True)
class Mistakes:
    """Every wrong row, most confident first; for regression, the 10,000 largest errors."""

    ids: Any  # an Arrow column of integers or strings
    true: np.ndarray
    predicted: np.ndarray
    confidence: np.ndarray | None


@dataclass(frozen=True)
class Corrections:
    """Labels that a corrections file changed. The rest of the results use the corrected labels."""

    changed: int
    before: Mapping[str, Estimate]
    labels: tuple[tuple[str, str], ...] = ()  # (id, class name) of each, for the page's next download


@dataclass(frozen=True)
class Results:
    name: str
    task: str
    split: str | None
    n: int
    ledger: Ledger
    # Classification: accuracy, macro_f1, macro_precision, macro_recall, balanced_accuracy, mcc, kappa, ...;
    # and as the input allows, top_K_accuracy, log_loss, brier, ece, macro_roc_auc, macro_average_precision.
    # Regression: mse, rmse, mae, r2, bias.
    metrics: Mapping[str, Estimate]
    baseline: float  # the accuracy of always naming the commonest class; the RMSE of always giving the mean
    baseline_class: int | None = None
    findings: tuple[Finding, ...] = ()  # all of them, most important first; outputs lead with five

    on_training_rows: bool = False
    complete: bool = True
    roles: str = ""
    notes: tuple[str, ...] = ()
    skipped: tuple[Skipped, ...] = ()
    score_kind: str | None = None
    input: str | None = None  # such as "32 × 32 colour pictures"
    about: Mapping[str, Any] = frozendict()  # run.json, with absolute paths cut to names
    card: Mapping[str, Any] = frozendict()  # card.yaml

    classes: tuple[str, ...] = ()
    cells: Cells | None = None
    per_class: tuple[ClassResult, ...] = ()
    pairs: tuple[Pair, ...] = ()  # the most confused, up to 100
    groups: tuple[Group, ...] = ()  # for runs with more than 30 classes

    ranking: Ranking | None = None
    coverage: Coverage | None = None
    calibration: Calibration | None = None
    regression: Regression | None = None
    suspects: Suspects | None = None
    slices: Slices | None = None
    breakdowns: tuple[Breakdown, ...] = ()
    leaks: Leaks | None = None
    training: Training | None = None
    balance: tuple[Balance, ...] = ()
    corrections: Corrections | None = None
    made_for: str = ""  # the rows and their original labels, as the page's download describes them
    run_digest: str = ""  # tells this run's marks from those of another run on the same rows
    gallery: Gallery = field(default_factory=Gallery)
    mistakes: Mistakes | None = None
