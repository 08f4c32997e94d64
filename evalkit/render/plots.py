"""The report's charts, from the finished numbers in `Results`."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from evalkit.analysis.balance import Balance
from evalkit.analysis.calibration import Bin, Calibration
from evalkit.analysis.coverage import Coverage
from evalkit.analysis.ranking import Curve, Ranking
from evalkit.analysis.regression import Regression
from evalkit.analysis.results import Results
from evalkit.analysis.training import Training
from evalkit.errors import counted
from evalkit.formatting import percent
from evalkit.matrices import confusion_grid
from evalkit.metrics.estimate import Estimate
from evalkit.metrics.rates import ratio
from evalkit.render.geometry import Axis, Chart, Line, line_chart
from evalkit.render.overrides import rendering
from evalkit.render.words import metric
from evalkit.text import escape_controls

TRAINING_CHARTS = 9
CARD_MATRIX = 20  # classes
CARD_CHARTS = {
    "reliability": "reliability.svg",
    "fit": "predicted_against_true.svg",
    "training": "training_loss.svg",
}
_POINTS = 400  # about one for each pixel across a chart
_HIGHLIGHTED = 3  # curves drawn in colour; more than this cannot be told apart
_UNIT = (0.0, 1.0)


def standalone_charts(results: Results, templates: Path | None = None) -> dict[str, str]:
    """SVG files for the model card, by file name. They carry their own style, and no user's picture.

    As the run allows: confusion_matrix.svg (up to `CARD_MATRIX` classes), reliability.svg,
    predicted_against_true.svg and training_loss.svg.
    """
    charts = named_charts(results)
    if not (results.training and "loss" in results.training.series):
        charts.pop("training", None)
    files = {}
    with rendering(templates) as jinja:
        if results.cells is not None and len(results.classes) <= CARD_MATRIX:
            names = list(map(escape_controls, results.classes))  # XML cannot hold control characters
            grid = confusion_grid(results.cells.matrix(), names)
            files["confusion_matrix.svg"] = jinja.get_template("charts/matrix_file.svg").render(grid=grid)
        for name, file in CARD_CHARTS.items():
            if name in charts:
                files[file] = jinja.get_template("charts/chart_file.svg").render(chart=charts[name]())
    return files


def named_charts(results: Results) -> dict[str, Callable[[], Chart]]:
    """The charts that this run has, by the name that `Evaluation.plot` takes, each made when called."""
    curves = weakest_curves(results)
    charts: dict[str, tuple[Any, Callable[[Any], Chart]]] = {
        "roc": (curves, partial(roc, classes=results.classes)),
        "pr": (curves, partial(precision_recall, classes=results.classes)),
        "reliability": (results.calibration, reliability),
        "coverage": (results.coverage, coverage),
        "fit": (results.regression, predicted_against_true),
        "bands": (results.regression, error_along_range),
        "training": (results.training, _loss_curves),
    }
    return {name: partial(make, result) for name, (result, make) in charts.items() if result}


def _loss_curves(training: Training) -> Chart:
    """The loss, or without one the first quantity that was recorded."""
    quantity = "loss" if "loss" in training.series else next(iter(training.series))
    (chart,) = training_curves(replace(training, series={quantity.capitalize(): training.series[quantity]}))
    return replace(chart, y=replace(chart.y, title=chart.title))


def weakest_curves(results: Results) -> tuple[Curve, ...]:
    """The curves to draw, lowest average precision first. A class that is never or always true has none."""
    return results.ranking.curves if results.ranking else ()


def roc(curves: Sequence[Curve], classes: Sequence[str]) -> Chart:
    lines = [
        Line(
            classes[curve.position],
            [0, *(count / curve.negatives for count in curve.false_positives), 1],
            [0, *(count / curve.positives for count in curve.true_positives), 1],
            style=_emphasis(rank),
        )
        for rank, curve in enumerate(curves)
    ]
    x, y = Axis("False positive rate", _UNIT, percent=True), Axis("Recall", _UNIT, percent=True)
    return line_chart("ROC curves", [*lines, Line("", _UNIT, _UNIT, style="guide")], x, y)


def precision_recall(curves: Sequence[Curve], classes: Sequence[str]) -> Chart:
    lines = []
    for rank, curve in enumerate(curves):
        cuts = [cut for cut in zip(curve.true_positives, curve.false_positives, strict=True) if any(cut)]
        recall = [found / curve.positives for found, _ in cuts]
        precision = [found / (found + alarms) for found, alarms in cuts]
        # Steps, as average precision counts them: a straight line between two points would flatter.
        x = [value for pair in zip([0, *recall], recall, strict=False) for value in pair]
        y = [value for value in precision for _ in range(2)]
        lines.append(Line(classes[curve.position], x, y, style=_emphasis(rank)))
    across, up = Axis("Recall", _UNIT, percent=True), Axis("Precision", _UNIT, percent=True)
    return line_chart("Precision against recall", lines, across, up)


def _emphasis(rank: int) -> str:
    return "line" if rank < _HIGHLIGHTED else "faint"


@dataclass(frozen=True)
class ThresholdView:
    chart: Chart
    steps: list[dict[str, str]]  # what the explorer shows at each of the slider's places, lowest first
    current: int
    levels: np.ndarray | None  # (N,): how many of the steps each row's score is above


def threshold_view(ranking: Ranking) -> ThresholdView:
    """The chart's x-axis is the slider's place, since a rare class has all its useful thresholds near 0."""
    assert ranking.explorer is not None
    kept = _distinct_steps(ranking.explorer, ranking.threshold)
    thresholds = np.array(ranking.explorer.threshold[::-1])[kept].tolist()
    counts = _outcomes(ranking.explorer, kept)
    found, missed, alarms, passed = _outcomes(ranking.weighted or ranking.explorer, kept).values()
    shares = {
        "precision": ratio(found, found + alarms),
        "recall": ratio(found, found + missed),
        "f1": ratio(2 * found, 2 * found + alarms + missed),
    }
    places = range(len(thresholds))
    current = thresholds.index(ranking.threshold) if ranking.threshold in thresholds else len(places) // 2
    labelled = dict.fromkeys(i * places[-1] // 4 for i in range(5))
    across = Axis("Threshold", (0, places[-1]), ticks=tuple((i, f"{thresholds[i]:.3g}") for i in labelled))
    lines = [Line(metric(name).title, places, values.tolist()) for name, values in shares.items()]
    chart = line_chart(
        "Rates at each threshold", lines, across, Axis("", _UNIT, percent=True), [(current, "")]
    )
    shares["accuracy"] = (found + passed) / (found + missed + alarms + passed)
    steps = [
        {
            "threshold": f"{threshold:.12g}",
            "left": str(chart.x.place(i)),
            **{name: percent(values[i]) for name, values in shares.items()},
            **{name: f"{values[i]:,}" for name, values in counts.items()},
        }
        for i, threshold in enumerate(thresholds)
    ]
    levels = None if ranking.levels is None else kept.searchsorted(ranking.levels)
    return ThresholdView(chart, steps, current, levels)


def _distinct_steps(curve: Curve, in_use: float) -> np.ndarray:
    """Places among the thresholds, lowest first. Of those that flag the same rows, the one in use or the first."""
    thresholds = np.array(curve.threshold[::-1])
    flagged = np.add(curve.true_positives, curve.false_positives)[::-1]
    _, kept = np.unique(flagged, return_index=True)
    for place in np.flatnonzero(thresholds == in_use):
        kept[flagged[kept] == flagged[place]] = place
    return np.sort(kept)


def _outcomes(curve: Curve, kept: np.ndarray) -> dict[str, np.ndarray]:
    """The four cells of the matrix at the `kept` places among the thresholds, lowest first."""
    found, alarms = np.array(curve.true_positives[::-1])[kept], np.array(curve.false_positives[::-1])[kept]
    return {
        "found": found,
        "missed": curve.positives - found,
        "alarms": alarms,
        "passed": curve.negatives - alarms,
    }


def coverage(curve: Coverage) -> Chart:
    x = [point.coverage for point in curve.points]
    line = _estimates("", x, [point.accuracy for point in curve.points], "line")
    across = Axis("Share of rows kept, most confident first", _UNIT, percent=True)
    return line_chart("Accuracy against coverage", [line], across, Axis("Accuracy", percent=True))


def reliability(calibration: Calibration) -> Chart:
    lines = [_bins("As given", calibration.bins)]
    if calibration.temperature:
        lines.append(
            replace(_bins("After temperature scaling", calibration.temperature.bins), low=(), high=())
        )
    lines.append(Line("Calibrated", _UNIT, _UNIT, style="guide"))
    x, y = Axis("Confidence", _UNIT, percent=True), Axis("Accuracy", _UNIT, percent=True)
    return line_chart("Reliability diagram", lines, x, y)


def _bins(label: str, bins: Sequence[Bin]) -> Line:
    notes = [
        f"{counted(b.n, 'row')}: {percent(b.confidence)} confident, {percent(b.accuracy.value)} right"
        for b in bins
    ]
    line = _estimates(label, [b.confidence for b in bins], [b.accuracy for b in bins])
    return replace(line, notes=notes, rows=[b.n for b in bins])


def _estimates(label: str, x: Sequence[float], y: Sequence[Estimate], style: str = "dots") -> Line:
    return Line(label, x, [e.value for e in y], [e.low for e in y], [e.high for e in y], style)


def predicted_against_true(regression: Regression) -> Chart:
    extent = regression.extent
    guide = Line("Predicted equals true", extent, extent, style="guide")
    chart = line_chart("Predicted against true", [guide], Axis("True", extent), Axis("Predicted", extent))
    width = (chart.x.end - chart.x.start) / regression.grid
    height = (chart.y.start - chart.y.end) / regression.grid
    most = max(rows for _, _, rows in regression.density)
    paths: dict[float, str] = defaultdict(str)
    for i, j, rows in regression.density:
        opacity = round(0.2 + 0.8 * math.log(rows) / math.log(max(most, 2)), 1)
        corner = f"M{chart.x.start + i * width:.1f} {chart.y.start - j * height:.1f}"
        paths[opacity] += f"{corner}h{width:.1f}v-{height:.1f}h-{width:.1f}z"
    centres = extent[0] + (np.arange(regression.grid) + 0.5) * (extent[1] - extent[0]) / regression.grid
    points = tuple((centres[i], centres[j], rows) for i, j, rows in regression.density)
    off = regression.off_the_scale
    note = f"{counted(off, 'row lies', 'rows lie')} far off the scale." if off else ""
    return replace(chart, shades=tuple(sorted(paths.items())), points=points, note=note)


def error_along_range(regression: Regression) -> Chart:
    bands = regression.bands
    x = [band.median for band in bands]
    lines = [
        _estimates("Mean absolute error", x, [band.mae for band in bands]),
        _estimates("Bias", x, [band.bias for band in bands]),
        Line("", (x[0], x[-1]), (0, 0), style="guide"),
    ]
    return line_chart("Error along the range", lines, Axis("True value"), Axis("Error", wild_share=0.1))


def training_curves(training: Training) -> list[Chart]:
    """A chart for each of the first `TRAINING_CHARTS` quantities, with the kept epoch marked."""
    marks = [] if training.kept is None else [(training.kept, f"kept: {training.kept:g}")]
    quantities = list(training.series.items())[:TRAINING_CHARTS]
    return [_history(name, training.epochs, splits, marks) for name, splits in quantities]


def _history(
    name: str, epochs: Sequence[float], splits: Mapping[str, Sequence[float]], marks: list[tuple[float, str]]
) -> Chart:
    lines = []
    for split, values in splits.items():
        points = _thinned([point for point in zip(epochs, values, strict=True) if math.isfinite(point[1])])
        lines.append(Line(split, [x for x, _ in points], [y for _, y in points]))
    share = "acc" in name.lower() and all(0 <= y <= 1 for line in lines for y in line.y)
    x = Axis("Epoch", whole=all(float(epoch).is_integer() for epoch in epochs))
    return line_chart(name, lines, x, Axis("", percent=share, wild_share=0.1), marks)


def class_sizes(balance: Sequence[Balance]) -> Chart:
    """For runs with too many classes to list: each split's class sizes, largest first."""
    lines = []
    for split in balance:
        points = _thinned(list(enumerate(sorted((n / split.n for n in split.counts), reverse=True), 1)))
        lines.append(Line(split.split or "all rows", [x for x, _ in points], [y for _, y in points]))
    top = 1.1 * max(line.y[0] for line in lines)
    x, y = Axis("Classes, largest first", whole=True), Axis("Share of the split", (0, min(top, 1)), True)
    return line_chart("Class sizes", lines, x, y)


def _thinned(points: Sequence[tuple[float, float]]) -> Sequence[tuple[float, float]]:
    """At most about `_POINTS` points, keeping the ends and each stretch's extremes, so spikes survive."""
    if len(points) <= _POINTS:
        return points
    size = math.ceil(2 * len(points) / _POINTS)
    stretches = [points[start : start + size] for start in range(0, len(points), size)]
    extremes = {pick(stretch, key=lambda point: point[1]) for stretch in stretches for pick in (min, max)}
    return sorted({points[0], points[-1], *extremes})
