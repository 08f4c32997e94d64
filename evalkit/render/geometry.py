"""From numbers to chart coordinates. `templates/charts/chart.svg` draws the `Chart` that results."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

WIDTH, HEIGHT = 440, 290
_TOP, _RIGHT, _BOTTOM = 16, 18, 44
_CHARACTER = 7  # about the width of a digit in a tick label
_COLOURS = 6  # as many as the stylesheet defines


@dataclass(frozen=True)
class Axis:
    title: str
    span: tuple[float, float] | None = None  # by default, round numbers around the data
    percent: bool = False
    whole: bool = False  # ticks at whole numbers only


@dataclass(frozen=True)
class Line:
    """One series. A point with an undefined coordinate is left out."""

    label: str  # "" keeps it out of the legend
    x: Sequence[float]
    y: Sequence[float]
    low: Sequence[float] = ()  # with `high`: a band around a line, or whiskers on dots
    high: Sequence[float] = ()
    style: str = "line"  # or "dots"; "faint" and "guide" are grey lines that take no colour
    notes: Sequence[str] = ()  # a tooltip for each dot


@dataclass(frozen=True)
class Scale:
    """Maps `low`..`high` onto the pixels `start`..`end`, holding what lies outside at the edge."""

    title: str
    low: float
    high: float
    start: float
    end: float
    ticks: tuple[tuple[float, str], ...]

    def place(self, value: float) -> float:
        share = min(max((value - self.low) / (self.high - self.low), 0), 1)
        return round(self.start + share * (self.end - self.start), 1)


@dataclass(frozen=True)
class Series:
    label: str
    css: str
    path: str
    band: str
    whiskers: str
    dots: tuple[tuple[float, float, str], ...]


@dataclass(frozen=True)
class Chart:
    title: str
    x: Scale
    y: Scale
    series: tuple[Series, ...]
    marks: tuple[tuple[float, str], ...] = ()  # upright rules: a value on the x-axis, and a label
    shades: tuple[tuple[float, str], ...] = ()  # filled areas: an opacity, and a path
    width: int = WIDTH
    height: int = HEIGHT


def line_chart(
    title: str, lines: Sequence[Line], x: Axis, y: Axis, marks: Sequence[tuple[float, str]] = ()
) -> Chart:
    """Lay out several series on shared axes. Series take the palette's colours in order."""
    heights = [v for line in lines for v in (*line.y, *(_bounds(line) if line.style == "dots" else ()))]
    up = _scale(y, heights, HEIGHT - _BOTTOM, _TOP)
    left = 30 + _CHARACTER * max(len(label) for _, label in up.ticks)
    across = _scale(x, [v for line in lines for v in line.x], left, WIDTH - _RIGHT)
    series, coloured = [], 0
    for line in lines:
        grey = line.style in ("faint", "guide")
        css = line.style if grey else f"{line.style} s{coloured % _COLOURS + 1}"
        series.append(_series(line, css, across, up))
        coloured += not grey
    return Chart(title, across, up, tuple(series), tuple(marks))


def _bounds(line: Line) -> tuple[float, ...]:
    return (*line.low, *line.high)


def _scale(axis: Axis, values: Iterable[float], start: float, end: float) -> Scale:
    finite = [value for value in values if math.isfinite(value)] or [0]
    low, high = axis.span or (min(finite), max(finite))
    if high - low <= 1e-9 * abs(high):
        reach = 1 if axis.whole else abs(high) / 20 or 1
        low, high = low - reach, high + reach
        if axis.percent:
            low, high = max(low, 0), min(high, 1)
    step = _step(high - low, axis.whole)
    if axis.span is None and not axis.whole:
        low, high = math.floor(low / step + 1e-9) * step, math.ceil(high / step - 1e-9) * step
    steps = range(math.ceil(low / step - 1e-6), math.floor(high / step + 1e-6) + 1)
    ticks = tuple((i * step, _tick(i * step, step, axis.percent)) for i in steps)
    return Scale(axis.title, low, high, start, end, ticks)


def _step(reach: float, whole: bool) -> float:
    """The round step that cuts `reach` into at most six parts."""
    unit = 10.0 ** math.floor(math.log10(reach / 6))
    step = next(unit * factor for factor in (1, 2, 5, 10) if reach / (unit * factor) <= 6.001)
    return max(step, 1) if whole else step


def _tick(value: float, step: float, percent: bool) -> str:
    if percent:
        value, step = value * 100, step * 100
    if 1e-5 <= step < 1e6:
        text = f"{value:,.{max(0, -math.floor(math.log10(step) + 1e-9))}f}"
    else:
        text = f"{value:.10g}" if step < 1 else f"{value / 1e6:,.10g}M"
    return text.replace("-", "−") + "%" * percent


def _series(line: Line, css: str, x: Scale, y: Scale) -> Series:
    kept = [i for i, point in enumerate(zip(line.x, line.y, strict=True)) if all(map(math.isfinite, point))]
    points = [(x.place(line.x[i]), y.place(line.y[i])) for i in kept]
    bounded = [i for i in kept if len(line.low) and math.isfinite(line.low[i] + line.high[i])]
    spans = [(x.place(line.x[i]), y.place(line.low[i]), y.place(line.high[i])) for i in bounded]
    if line.style == "dots" or len(points) == 1:
        dots = tuple((*at, line.notes[i] if line.notes else "") for i, at in zip(kept, points, strict=True))
        whiskers = "".join(f"M{at:g} {low:g}V{high:g}" for at, low, high in spans)
        return Series(line.label, css, _path(points), "", whiskers, dots)
    band = [(at, low) for at, low, _ in spans] + [(at, high) for at, _, high in reversed(spans)]
    return Series(line.label, css, _path(points), _path(band), "", ())


def _path(points: Sequence[tuple[float, float]]) -> str:
    steps = [f"{x:g} {y:g}" for i, (x, y) in enumerate(points) if not i or (x, y) != points[i - 1]]
    return "M" + "L".join(steps) if steps else ""
