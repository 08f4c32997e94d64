"""A comparison's outcome, and the sentence that states it."""

import math
from collections.abc import Mapping

from evalkit.analysis.comparison.changes import MetricChange, Outcome
from evalkit.analysis.phrases import number, p_value, percent
from evalkit.errors import counted
from evalkit.metrics.intervals import Estimate, Z
from evalkit.metrics.paired import ALPHA, holm

LOWER_IS_BETTER = ("log_loss", "brier", "ece", "mse", "rmse", "mae")


def outcome(metric: str, change: float, p: float) -> Outcome:
    if p >= ALPHA or metric == "bias":  # a shift in bias is neither good nor bad by itself
        return "unclear"
    return "better" if (change < 0) == (metric in LOWER_IS_BETTER) else "worse"


def marks(metrics: Mapping[str, MetricChange], runs: int) -> dict[str, Outcome]:
    """Each metric's outcome, corrected for having looked at all of them in each of the new `runs`."""
    tests = {name: _implied_p(one.change) for name, one in metrics.items() if not math.isnan(one.change.low)}
    corrected = dict(zip(tests, runs * holm(list(tests.values())), strict=True))
    return {name: outcome(name, one.change.value, corrected.get(name, 1)) for name, one in metrics.items()}


def _implied_p(change: Estimate) -> float:
    """Reads the interval's longer arm as Z standard errors."""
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
