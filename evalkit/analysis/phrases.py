"""Figures as text, for findings and for every output."""

import math


def percent(share: float, digits: int = 1) -> str:
    """``"92.0%"``. Digits are added where rounding would claim none or all."""
    if math.isnan(share):
        return "n/a"
    while digits < 6 and round(100 * share, digits) in (0, 100) and 1e-9 < share < 1 - 1e-9:
        digits += 1
    return f"{100 * share:.{digits}f}%"


def number(value: float, digits: int = 4) -> str:
    """Four significant digits, or more where rounding would claim exactly 1."""
    if not math.isfinite(value):
        return "n/a"
    if not value:
        return "0"
    if not 1e-6 <= abs(value) < 1e12:
        return f"{value:.{digits - 1}e}"
    decimals = max(digits - 1 - math.floor(math.log10(abs(value))), 0)
    while decimals < 8 and value < 1 and round(value, decimals) == 1:
        decimals += 1
    return f"{value:,.{decimals}f}"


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
