"""Figures as text, for findings and for every output."""

import math


def fixed(value: float, digits: int = 4, most: int = 8, whole: float = 1) -> str:
    """A share of `whole` with `digits` decimals. Rounding never claims none or all of it.

    Up to `most` decimals are used to show the difference, and then a < or >.

    >>> fixed(0.99996), fixed(0.99996, most=4)
    ('0.99996', '>0.9999')
    """
    if math.isnan(value):
        return "n/a"
    while round(value, digits) in (0, whole) and 1e-9 < value / whole < 1 - 1e-9:
        if digits >= most:
            return f"<{10**-digits:.{digits}f}" if value < whole / 2 else f">{whole - 10**-digits:.{digits}f}"
        digits += 1
    return f"{value:,.{digits}f}"


def percent(share: float, digits: int = 1, most: int = 6) -> str:
    """``"92.0%"``, by the rule of `fixed`."""
    return "n/a" if math.isnan(share) else fixed(100 * share, digits, most, whole=100) + "%"


def number(value: float, digits: int = 4) -> str:
    """Four significant digits, or more where rounding would claim exactly 1."""
    if not math.isfinite(value):
        return "n/a"
    if not value:
        return "0"
    if not 1e-6 <= abs(value) < 1e12:
        return f"{value:.{digits - 1}e}"
    return fixed(value, max(digits - 1 - math.floor(math.log10(abs(value))), 0))


def precise(value: float, gap: float, digits: int = 4) -> str:
    """As `number`, with the digits needed to tell the value from another that is `gap` away."""
    if value and gap and math.isfinite(value / gap):
        digits = min(
            max(digits, math.floor(math.log10(abs(value))) - math.floor(math.log10(abs(gap))) + 2), 12
        )
    return number(value, digits)


def stretch(low: float, high: float, digits: int = 4) -> str:
    """``"37.7712 to 37.7748"``: a range of values whose ends differ as written, or one value."""
    return " to ".join(precise(end, high - low, digits) for end in dict.fromkeys((low, high)))


def p_value(p: float) -> str:
    """``"p = 0.032"``, with its sign, since a tiny one is ``"p < 1e-300"``."""
    if math.isnan(p):
        return "p n/a"
    return "p < 1e-300" if p < 1e-300 else f"p = {p:.3g}"


def signed(change: float, share: bool) -> str:
    """``"+2.09"`` points for a change in a share, and three digits otherwise. A real change never reads 0."""
    if not math.isfinite(change):
        return "n/a"
    if not share:
        return f"{'+' if change > 0 else ''}{number(change, 3)}"
    if abs(change) < 1e-12:
        return "0.00"
    return f"{100 * change:+.{max(2, -math.floor(math.log10(100 * abs(change))))}f}"


def cut(confidence: float) -> str:
    """A confidence to compare with, in enough digits to tell it from 1."""
    digits = 3 if not 0.9 < confidence < 1 else min(2 - math.floor(math.log10(1 - confidence)), 9)
    return f"{confidence:.{digits}f}"


def amount(count: float) -> str:
    """A count, or a sum of weights, as text."""
    return f"{count:,.0f}" if count >= 1000 or count == int(count) else f"{count:.3g}"
