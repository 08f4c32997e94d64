"""Rates read off confusion counts, with their 95% intervals. docs/methods/intervals.md has the reasoning.

Wherever it appears, `ignored` is the position of a class that no row has as its truth and that stays out of
the averages. Predicting it is still an error.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from evalkit.errors import InputError
from evalkit.metrics.counts import Cells
from evalkit.metrics.estimate import Estimate
from evalkit.metrics.intervals import ratio, wilson

type Arrays = dict[str, np.ndarray]
_BLOCK = 1 << 14  # cells left out at a time, which bounds the jackknife's memory


class Confused(NamedTuple):
    """Pairs of class positions, worst first, as arrays of one length."""

    true: np.ndarray
    predicted: np.ndarray
    count: np.ndarray  # type: ignore[assignment]
    rate: np.ndarray


class Clustering(NamedTuple):
    """What groups of rows do to the averages."""

    variances: Mapping[str, float]  # the least that each is given
    support_squares: np.ndarray  # these three are sums of squared weights, times their design effect
    predicted_squares: np.ndarray
    squares: float


def averages(
    hits: np.ndarray, support: np.ndarray, predicted: np.ndarray, ignored: int | None = None
) -> Arrays:
    """Every overall figure from a matrix's diagonal, row sums and column sums: (..., K) in, (...) out.

    Macro averages run over the classes found in truth or predictions, counting undefined as 0. Balanced
    accuracy runs over those found in truth. A figure that is itself 0/0 is NaN.
    """
    scored = np.arange(hits.shape[-1]) != ignored
    return _combine({name: term.sum(axis=-1) for name, term in _terms(hits, support, predicted, scored)})


def _terms(
    hits: np.ndarray, support: np.ndarray, predicted: np.ndarray, scored: np.ndarray
) -> Iterator[tuple[str, np.ndarray]]:
    """What each class adds to the sums that `_combine` needs."""
    hits, support, predicted = (np.asarray(margin, float) for margin in (hits, support, predicted))
    yield from {"hits": hits, "n": support, "claimed": predicted * scored}.items()
    yield "found", (support + predicted > 0) * scored * 1.0
    yield "in_truth", (support > 0) * 1.0
    yield "in_predictions", (predicted > 0) * 1.0
    yield "recall", ratio(hits, support, 0.0)
    yield "iou", ratio(hits, support + predicted - hits, 0.0)
    for name, rate in (
        ("precision", ratio(hits, predicted, 0.0)),
        ("f1", ratio(2 * hits, support + predicted, 0.0)),
    ):
        yield name, rate
        yield f"weighted_{name}", rate * support
    yield "chance", support * predicted
    yield "support_squared", support**2
    yield "predicted_squared", predicted**2


def _combine(sums: Arrays) -> Arrays:
    n, hits = sums["n"], sums["hits"]
    accuracy = ratio(hits, n)
    agreement = hits * n - sums["chance"]
    # With weights, rounding leaves a spread a little off 0 where only one class occurs; the counts decide.
    varied = (sums["in_truth"] > 1) & (sums["in_predictions"] > 1)
    spread = np.abs((n**2 - sums["support_squared"]) * (n**2 - sums["predicted_squared"])) * varied
    return {
        "accuracy": accuracy,
        "balanced_accuracy": ratio(sums["recall"], sums["in_truth"]),
        **{
            f"macro_{name}": ratio(sums[name], sums["found"]) for name in ("precision", "recall", "f1", "iou")
        },
        "micro_precision": ratio(hits, sums["claimed"]),
        "micro_recall": accuracy,
        "micro_f1": ratio(2 * hits, n + sums["claimed"]),
        "weighted_precision": ratio(sums["weighted_precision"], n),
        "weighted_recall": accuracy,
        "weighted_f1": ratio(sums["weighted_f1"], n),
        "mcc": np.clip(ratio(agreement, np.sqrt(spread)), -1, 1),
        "kappa": np.clip(ratio(agreement, n**2 - sums["chance"]), -1, 1),
    }


def overall(
    cells: Cells, ignored: int | None = None, clustering: Clustering | None = None
) -> dict[str, Estimate]:
    """Each figure of `averages` with its interval. Bounds are NaN where there is no sound interval."""
    values = {name: float(value) for name, value in averages(*cells.margins, ignored).items()}
    if not len(cells.count):
        return {name: Estimate(value) for name, value in values.items()}
    _, support, predicted = cells.margins
    clustering = clustering or Clustering({}, *cells.margins_of(cells.squared)[1:], cells.squared.sum())
    least, support_squares, predicted_squares, squares = clustering
    size = cells.n**2 / squares
    by_truth = _macro_size(support, support_squares)
    by_both = _macro_size((support + predicted) / 2, (support_squares + predicted_squares) / 2)
    most = {
        "macro_precision": _macro_size(predicted, predicted_squares),
        **dict.fromkeys(("balanced_accuracy", "macro_recall"), by_truth),
        **dict.fromkeys(("macro_f1", "macro_iou"), by_both),
    }
    chance = float((support / cells.n) @ (predicted / cells.n))
    estimates = {}
    for name, (variance, bias) in _jackknife(cells, ignored, values).items():
        bias = _clear_bias(bias, variance, np.count_nonzero(support + predicted))
        variance = max(variance, least.get(name, variance))
        if name in ("mcc", "kappa"):
            estimates[name] = _beyond_chance(values[name], variance, size, chance)
        else:
            estimates[name] = _share(values[name], variance, bias, min(size, most.get(name, size)))
    right = cells.true == cells.predicted
    trials = weighted_trials(values["accuracy"], cells.n, cells.squared[right].sum(), cells.squared.sum())
    low, high = wilson(values["accuracy"], trials)
    accuracy = Estimate(values["accuracy"], float(low), float(high))
    return estimates | dict.fromkeys(("accuracy", "micro_recall", "weighted_recall"), accuracy)


def weighted_trials(share: Any, whole: Any, part_squares: Any, whole_squares: Any) -> np.ndarray:
    """The rows that a share of `whole` is worth, given the sums of squared weights in the part and in all."""
    kish = whole * ratio(whole, whole_squares)  # the effective size; `whole` itself without weights
    # Kish's size is too hopeful where the heavy rows are also the uncertain ones.
    scatter = part_squares * (1 - share) ** 2 + (whole_squares - part_squares) * share**2
    return _trials(share, ratio(scatter, np.square(whole, dtype=float)), kish)


def _macro_size(rows: np.ndarray, squares: np.ndarray) -> float:
    """The rows that a plain mean of per-class rates is worth: the rarest classes set its precision."""
    found = rows > 0
    return float(ratio(found.sum() ** 2.0, ratio(squares, np.square(rows, dtype=float), 0.0).sum()))


def _trials(share: np.ndarray | float, variance: np.ndarray | float, most: np.ndarray | float) -> np.ndarray:
    """As many trials as would give a proportion this variance, but no more than `most`."""
    spread = share * (1 - share)
    # The margin keeps a plain proportion, whose variance gives exactly `most`, clear of rounding.
    fewer = (spread > 0) & (spread < most * variance * (1 - 1e-6))
    return np.where(fewer, ratio(spread, variance), most)


def _clear_bias(bias: float, variance: float, classes: Any) -> float:
    """The part of an estimated bias that stands clear of its noise, which falls as classes are averaged."""
    noise = 1.5 * math.sqrt(max(variance, 0) / classes)
    return math.copysign(max(abs(bias) - noise, 0), bias)


def _share(value: float, variance: float, bias: float, most: float) -> Estimate:
    """Wilson's interval, stretched to hold the one around the value with its bias taken off."""
    centres = np.clip([value, value - bias], 0, 1)
    low, high = wilson(centres, _trials(value, variance, most))
    return Estimate(value, float(low.min()), float(high.max()))


def _beyond_chance(value: float, variance: float, size: float, chance: float) -> Estimate:
    """The interval of kappa or MCC, found on the scale of accuracy: 0 lies at `chance` there."""
    room = 1 - chance
    share, variance = chance + room * value, variance * room**2
    if np.isclose(value, 1, rtol=0, atol=1e-12):
        share, variance = 1.0, 0.0
    elif variance > 1e-24 and share > 0:
        size = share * (1 - share) / variance
    else:
        return Estimate(value)
    low, high = ((float(bound) - chance) / room for bound in wilson(share, size))
    return Estimate(value, min(max(low, -1.0), value), max(min(high, 1.0), value))


def _jackknife(cells: Cells, ignored: int | None, values: dict[str, float]) -> dict[str, tuple[float, float]]:
    """Each average's variance and bias, from how it moves when one row is left out.

    The rows of a cell are alike, and leaving one out touches two classes, so this costs O(cells).
    """
    terms = dict(_terms(*cells.margins, np.arange(cells.k) != ignored))
    totals = {name: term.sum() for name, term in terms.items()}
    # A cell acts as `rows` rows of this weight. A square can underflow to 0; its cell is then one row.
    weight = np.where(cells.squared > 0, cells.squared / cells.count, cells.count)
    rows = cells.count / weight
    moments = {name: np.zeros(2) for name in values}
    for start in range(0, len(rows), _BLOCK):
        block = slice(start, start + _BLOCK)
        true, predicted = cells.true[block], cells.predicted[block]
        right = true == predicted
        lost = weight[block]
        as_true = _terms_without(cells, true, (lost * right, lost, lost * right), ignored)
        as_predicted = _terms_without(cells, predicted, (0 * lost, 0 * lost, lost), ignored)
        sums = {
            name: total
            + (as_true[name] - terms[name][true])
            + (as_predicted[name] - terms[name][predicted]) * ~right
            for (name, total) in totals.items()
        }
        for name, value in _combine(sums).items():
            shift = np.nan_to_num(value - values[name])
            moments[name] += (rows[block] * shift).sum(), (rows[block] * shift**2).sum()
    n = rows.sum()
    shrink = (n - 1) / n  # squared, it gives a plain proportion exactly the binomial variance
    return {
        name: ((second - first**2 / n) * shrink**2, first * shrink)
        for name, (first, second) in moments.items()
    }


def _terms_without(
    cells: Cells, classes: np.ndarray, lost: tuple[np.ndarray, ...], ignored: int | None
) -> Arrays:
    """The terms of `classes` once their three margins have `lost` a row."""
    rest = [margin[classes] - amount for margin, amount in zip(cells.margins, lost, strict=True)]
    # Taking away a class's only weight must leave exactly nothing.
    hits, support, predicted = (
        left * (left > 1e-9 * amount) for left, amount in zip(rest, lost, strict=True)
    )
    return dict(_terms(hits, support, predicted, classes != ignored))


def per_class(
    cells: Cells, ignored: int | None = None, most_trials: Mapping[str, np.ndarray] = frozendict()
) -> dict[str, tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """(value, low, high), each (k,), for precision, recall, f1, class_accuracy, specificity and iou.

    0/0 is NaN, and so is everything about the ignored class. Class accuracy is one against the rest.
    `most_trials` limits the rows that each of `class_shares` is taken to be worth.
    """
    shares, squares = class_shares(*cells.margins), class_shares(*cells.margins_of(cells.squared))
    rates = {}
    for name, (part, whole) in shares.items():
        value = np.where(np.arange(cells.k) != ignored, np.clip(ratio(part, whole), 0, 1), np.nan)
        trials = np.minimum(weighted_trials(value, whole, *squares[name]), most_trials.get(name, np.inf))
        rates[name] = (value, *wilson(value, trials))
    # F1 is 2J / (1 + J) for the IoU J, a plain proportion, so J's bounds carry over.
    hits, support, predicted = cells.margins
    iou, low, high = rates["iou"]
    f1 = np.where(np.isnan(iou), np.nan, ratio(2 * hits, support + predicted))
    rates["f1"] = (f1, np.minimum(2 * low / (1 + low), f1), np.maximum(2 * high / (1 + high), f1))
    return {
        name: rates[name] for name in ("precision", "recall", "f1", "class_accuracy", "specificity", "iou")
    }


def class_shares(
    hits: np.ndarray, support: np.ndarray, predicted: np.ndarray
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Each per-class rate as a part and a whole, from (..., K) margins."""
    n = np.broadcast_to(support.sum(axis=-1, keepdims=True), support.shape)
    missed, false_alarms = support - hits, predicted - hits
    return {
        "precision": (hits, predicted),
        "recall": (hits, support),
        "class_accuracy": (n - missed - false_alarms, n),
        "specificity": (n - support - false_alarms, n - support),
        "iou": (hits, support + false_alarms),
    }


def confused(cells: Cells, n: int | None = 10, by: str = "count", directed: bool = True) -> Confused:
    """The `n` worst pairs of classes (all for None), `by` "count" or "rate".

    The rate is the count's share of the true class's rows. Undirected, both ways are summed under the lower
    position, and the share is of both classes' rows. Ties go by true and then predicted position.
    """
    if by not in ("count", "rate"):
        raise InputError(f"by must be 'count' or 'rate', got {by!r}.")
    if n is not None and n < 0:
        raise InputError(f"n must be 0 or more, or None for every pair, got {n}.")
    wrong = cells.true != cells.predicted
    true, predicted, count = cells.true[wrong], cells.predicted[wrong], cells.count[wrong]
    support = cells.margins[1]
    if not directed:
        pairs = Cells.summed(cells.k, np.minimum(true, predicted), np.maximum(true, predicted), count)
        true, predicted, count = pairs.true, pairs.predicted, pairs.count
    rate = count / (support[true] if directed else support[true] + support[predicted])
    worst = np.argsort(-(count if by == "count" else rate), kind="stable")[:n]
    return Confused(true[worst], predicted[worst], count[worst], rate[worst])
