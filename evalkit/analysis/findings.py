"""Turn results into ranked sentences. Each appears only when the data supports it; docs/findings.md has the rules."""

from collections.abc import Iterator

import numpy as np

from evalkit.analysis.chance import beyond_chance, weak_classes
from evalkit.analysis.confusions import confused_pairs
from evalkit.analysis.phrases import number, percent, stretch
from evalkit.analysis.results import Finding, Results
from evalkit.analysis.slices import CLUSTERS
from evalkit.analysis.training import training_findings
from evalkit.errors import counted

SLICES = 2

# What makes every other number doubtful comes first, then what costs most, then what is good to know.
ORDER = (
    "leak",
    "near-baseline",
    "never-predicted",
    "weak-class",
    "confused-pair",
    "weak-slice",
    "biased",
    "uneven-error",
    "overfitting",
    "miscalibrated",
    "label-suspects",
    "weak-cluster",
    "shared-pictures",
    "conflicting-labels",
    "still-improving",
    "out-of-range",
    "imbalance",
)


def findings(results: Results) -> tuple[Finding, ...]:
    found = [*_leaks(results), *_slices(results)]
    if results.task == "regression":
        found += _regression(results)
    else:
        for source in (_baseline, _classes, _pair, _calibration, _suspects, _imbalance):
            found += source(results)
    if results.training:
        found += training_findings(results.training)
    return tuple(sorted(found, key=lambda finding: ORDER.index(finding.code)))


def _baseline(results: Results) -> Iterator[Finding]:
    accuracy = results.metrics["accuracy"]
    if results.baseline_class is not None and accuracy.low <= results.baseline < 1:
        verdict = "is worse than" if accuracy.high < results.baseline else "is not clearly better than"
        yield Finding(
            "near-baseline",
            f"On {counted(results.n, 'row')}, an accuracy of {percent(accuracy.value)} {verdict} always answering "
            f"“{results.classes[results.baseline_class]}”, which scores {percent(results.baseline)}.",
            "classes",
        )


def _classes(results: Results) -> Iterator[Finding]:
    assert results.cells is not None
    hits, support, predicted = results.cells.margins
    missed, present = support - hits, np.flatnonzero(support)
    weak = np.flatnonzero(weak_classes(missed, support))
    unused, weak = weak[predicted[weak] == 0], weak[predicted[weak] > 0]
    if len(unused):
        largest = int(unused[support[unused].argmax()])
        more = f", nor {counted(len(unused) - 1, 'other class', 'other classes')}" if len(unused) > 1 else ""
        text = f"The model never predicts “{results.classes[largest]}” ({counted(support[largest], 'row')}){more}."
        yield Finding("never-predicted", text, "classes", largest)
    if not len(weak):
        return
    k = int(weak[(hits[weak] / support[weak]).argmin()])
    recall, rest = hits[k] / support[k], (hits.sum() - hits[k]) / (results.n - support[k])
    lead = "The weakest class is" if recall <= (hits[present] / support[present]).min() else "A weak class is"
    text = f"{lead} “{results.classes[k]}”: its recall is {percent(recall)}, against {percent(rest)} for the rest"
    if (mistaken := results.per_class[k].mistaken_for) and len(results.classes) > 2 and mistaken[1] > 1:
        text += f", and {mistaken[1]:,} of its {missed[k]:,} errors go to “{results.classes[mistaken[0]]}”"
    yield Finding("weak-class", text + ".", "confusions", k)


def _pair(results: Results) -> Iterator[Finding]:
    """The pair confused most often, if that is more than an even spread of those classes' errors gives."""
    cells = results.cells
    assert cells is not None
    hits, support, predicted = cells.margins
    k = np.count_nonzero(support + predicted)
    if k < 3 or not results.pairs:
        return
    (pair,) = confused_pairs(cells, 1, directed=False)
    a, b, missed = pair.true, pair.predicted, support - hits
    if not beyond_chance(np.array(pair.count), missed[a] + missed[b], 1 / (k - 1), k * (k - 1) / 2):
        return
    forth = int(cells.count[(cells.true == a) & (cells.predicted == b)].sum())
    if 2 * forth < pair.count:
        a, b, forth = b, a, pair.count - forth
    back = f" and the reverse {counted(pair.count - forth, 'time')}" if forth < pair.count else ""
    yield Finding(
        "confused-pair",
        f"The model takes “{results.classes[a]}” for “{results.classes[b]}” {counted(forth, 'time')}{back}: "
        f"{percent(pair.count / missed.sum())} of all errors.",
        "confusions",
        a,
        b,
    )


def _calibration(results: Results) -> Iterator[Finding]:
    calibration = results.calibration
    if calibration is None or not calibration.miscalibrated or calibration.ece < 0.01:
        return
    gap = calibration.confidence - calibration.accuracy
    if abs(gap) > calibration.ece / 2:
        text = (
            f"The model is {'over' if gap > 0 else 'under'}confident: it averages "
            f"{percent(calibration.confidence)} confidence and is right {percent(calibration.accuracy)} of the time"
        )
    else:
        text = f"The model's confidence is off by {percent(calibration.ece)} on average, in both directions"
    fitted = calibration.temperature
    if fitted and fitted.ece < 0.8 * calibration.ece:
        text += (
            f"; a temperature of {fitted.value:.2f} cuts its calibration error from "
            f"{percent(calibration.ece)} to {percent(fitted.ece)}"
        )
    yield Finding("miscalibrated", text + ".", "calibration")


def _suspects(results: Results) -> Iterator[Finding]:
    if results.suspects and (count := len(results.suspects.rows)):
        yield Finding(
            "label-suspects",
            f"{counted(count, 'label is', 'labels are')} worth reviewing ({percent(count / results.n)} of rows): "
            "the model's scores point to another class.",
            "suspects",
        )


def _imbalance(results: Results) -> Iterator[Finding]:
    accuracy, balanced = results.metrics["accuracy"], results.metrics["balanced_accuracy"]
    if accuracy.value - balanced.value >= 0.05 and balanced.high < accuracy.value:
        yield Finding(
            "imbalance",
            f"Large classes flatter the accuracy of {percent(accuracy.value)}: with every class counting the same, "
            f"it is {percent(balanced.value)}.",
            "data",
        )


def _slices(results: Results) -> Iterator[Finding]:
    if results.slices is None:
        return
    # Clusters are hard to act on, and a model's own often just mark where classes meet: one says enough.
    clusters = [part for part in results.slices.found if CLUSTERS in part.columns]
    for part in [*[part for part in results.slices.found if part not in clusters][:SLICES], *clusters[:1]]:
        if results.task == "regression":
            ratio = f", {part.error.value / part.rest:.1f} times as large" if part.rest else ""
            effect = (
                f"an MSE of {number(part.error.value, 3)} against {number(part.rest, 3)} elsewhere{ratio}"
            )
            expected = f"Their mix of true values would give an MSE of {number(part.expected, 3)}."
        else:
            expected = f"Their mix of classes would give an error rate of {percent(part.expected)}."
            effect = (
                f"an error rate of {percent(part.error.value)} against {percent(part.rest)} elsewhere, "
                f"and hold {percent(part.share)} of all errors"
            )
        which = (
            f"that look alike to the model ({part.description})"
            if part in clusters
            else f"where {part.description}"
        )
        text = f"The {counted(part.n, 'row')} {which} have {effect}."
        # The test is against what was expected, so the other rows alone can overstate or hide the gap.
        if not 0.8 * part.rest <= part.expected <= 1.25 * part.rest:
            text += f" {expected}"
        yield Finding(
            "weak-cluster" if part in clusters else "weak-slice", text, "slices", shareable=part.shareable
        )


def _leaks(results: Results) -> Iterator[Finding]:
    if results.leaks is None:
        return
    for split, count in sorted(results.leaks.shared, key=lambda shared: -shared[1]):
        share = f"{counted(count, 'picture')} ({percent(count / results.n)} of rows)"
        text = f"{share} {'has' if count == 1 else 'have'} a copy or near-copy in the {split} split"
        if count >= results.n / 100:
            yield Finding("leak", f"{text}, so the figures may be too good.", "leaks")
        elif count:
            yield Finding("shared-pictures", f"{text}.", "leaks")
    if results.leaks.conflicts:
        text = f"{counted(results.leaks.conflicts, 'picture has', 'pictures have')} a duplicate under another label."
        yield Finding("conflicting-labels", text, "leaks")


def _regression(results: Results) -> Iterator[Finding]:
    regression = results.regression
    assert regression is not None
    r2, bias, rmse, mae = (results.metrics[name] for name in ("r2", "bias", "rmse", "mae"))
    if r2.low <= 0 or r2.value <= 0:
        verdict = "is worse than" if r2.high < 0 else "is not clearly better than"
        text = f"With an R² of {number(r2.value, 3)}, the model {verdict} always answering the mean."
        yield Finding("near-baseline", text, "regression")
    if (bias.low > 0 or bias.high < 0) and abs(bias.value) >= 0.2 * rmse.value:
        text = f"Predictions run {'high' if bias.value > 0 else 'low'} by {number(abs(bias.value), 3)} on average."
        yield Finding("biased", text, "regression")
    band = max(regression.bands, key=lambda band: band.mae.value)
    if band.mae.low > 1.25 * mae.high:
        yield Finding(
            "uneven-error",
            f"Errors are largest where the true value is {stretch(band.low, band.high, 3)}: "
            f"the MAE there is {number(band.mae.value, 3)}, against {number(mae.value, 3)} overall.",
            "regression",
        )
    outside = regression.below + regression.above
    if outside >= max(10, results.n / 100):  # about two would fall outside by chance, at any size
        yield Finding(
            "out-of-range",
            f"{outside:,} predictions ({percent(outside / results.n)}) fall outside the range of the true values, "
            f"{stretch(regression.low, regression.high, 3)}.",
            "regression",
        )
