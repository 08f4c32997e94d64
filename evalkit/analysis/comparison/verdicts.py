"""A comparison's outcome, and the sentence that states it."""

import math
from collections.abc import Mapping

from evalkit.analysis.comparison.changes import MetricChange, Outcome
from evalkit.analysis.phrases import number, p_value, percent
from evalkit.errors import counted
from evalkit.metrics.intervals import Estimate, Z
from evalkit.metrics.paired import ALPHA, TestedChange, holm

LOWER_IS_BETTER = ("log_loss", "brier", "ece", "mse", "rmse", "mae", "no_answer_rate")


def outcome(metric: str, change: float, p: float) -> Outcome:
    if p >= ALPHA:
        return "unclear"
    return "better" if (change < 0) == (metric in LOWER_IS_BETTER) else "worse"


def marks(
    metrics: Mapping[str, MetricChange], base: Mapping[str, Estimate], new: Mapping[str, Estimate], runs: int
) -> dict[str, Outcome]:
    """Each metric's outcome, corrected for having looked at all of them in each of the new `runs`."""
    tests = {name: p for name, one in metrics.items() if not math.isnan(p := _p(one.change))}
    corrected = dict(zip(tests, runs * holm(list(tests.values())), strict=True))
    found = {name: outcome(name, one.change.value, corrected.get(name, 1)) for name, one in metrics.items()}
    if found.get("bias", "unclear") != "unclear":
        found["bias"] = _towards_zero(base["bias"], new["bias"])
    return found


def _towards_zero(base: Estimate, new: Estimate) -> Outcome:
    """Judge a real change in a figure that is best at 0. That takes knowing on which side of 0 it moved."""
    if base.low + new.low <= 0 <= base.high + new.high:
        return "shifted"
    return "better" if abs(new.value) < abs(base.value) else "worse"


def _p(change: Estimate) -> float:
    """The change's own p-value, or else that of reading its interval's longer arm as Z standard errors."""
    if isinstance(change, TestedChange):
        return change.p
    error = max(change.value - change.low, change.high - change.value) / Z
    return math.erfc(abs(change.value) / error / math.sqrt(2)) if error else 1.0


def signed(change: float, share: bool) -> str:
    """``"+2.09"`` points for a change in a share, and three digits otherwise. A real change never reads 0."""
    if not math.isfinite(change):
        return "n/a"
    if not share:
        return f"{'+' if change > 0 else ''}{number(change, 3)}"
    if abs(change) < 1e-12:
        return "0.00"
    return f"{100 * change:+.{max(2, -math.floor(math.log10(100 * abs(change))))}f}"


def signed_interval(change: Estimate, share: bool) -> str:
    """``"+1.56 to +2.63"``, or "" when there is no interval."""
    return "" if math.isnan(change.low) else f"{signed(change.low, share)} to {signed(change.high, share)}"


def verdict(
    base: str, new: str, tested: str, change: MetricChange, result: Outcome, p: float, runs: int, scope: str
) -> str:
    """One sentence on the `tested` metric, where `p` is corrected for the number of new `runs`."""
    share = tested == "accuracy"
    claim = f"is {result} than" if result != "unclear" else "is not clearly better or worse than"
    before, after = (percent(value, 2) if share else number(value) for value in (change.base, change.new))
    size = signed(change.change.value, share) + (" points" if share else "")
    test = p_value(p) + (f", corrected for {counted(runs, 'run')}" if runs > 1 else "")
    moved = (
        f"went from {before} to {after} ({size}; {test})" if change.change.value else f"stayed at {before}"
    )
    return f"{new} {claim} {base}{scope}: {'accuracy' if share else 'MSE'} {moved}."
