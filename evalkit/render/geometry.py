"""From numbers to chart coordinates. `templates/charts/chart.svg` draws the `Chart` that results."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from numpy.typing import ArrayLike

from evalkit.analysis.extent import readable_range
from evalkit.errors import counted
from evalkit.formatting import number, percent

WIDTH, HEIGHT = 440, 290
_TOP, _RIGHT, _BOTTOM = 16, 18, 44
_CHARACTER = 7  # about the width of a digit in a tick label
_STEADY = 5  # rows; a line through dots with fewer would zigzag with their noise
_COLOURS = 6  # as many as the stylesheet defines


@dataclass(frozen=True)
class Axis:
    title: str
    span: tuple[float, float] | None = None  # by default, round numbers around the data
    percent: bool = False
    whole: bool = False  # ticks at whole numbers only
    ticks: tuple[tuple[float, str], ...] = ()  # values and their labels, in place of round numbers
    wild_share: float = (
        0  # of the values at either end, as many as may be left off the scale if they are far out
    )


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
    rows: Sequence[int] = ()  # behind each dot: more make it larger, and too few leave it off the line


@dataclass(frozen=True)
class Scale:
    """Maps `low`..`high` onto the pixels `start`..`end`, holding what lies outside at the edge."""

    title: str
    low: float
    high: float
    start: float
    end: float
    ticks: tuple[tuple[float, str], ...]
    percent: bool

    def places(self, values: ArrayLike) -> np.ndarray:
        share = np.clip((np.asarray(values, float) - self.low) / (self.high - self.low), 0, 1)
        return np.round(self.start + share * (self.end - self.start), 1)

    def is_outside(self, values: np.ndarray) -> np.ndarray:
        beyond: np.ndarray = np.maximum(values - self.high, self.low - values)
        return beyond > 1e-6 * (self.high - self.low)

    def place(self, value: float) -> float:
        return float(self.places(value))


@dataclass(frozen=True)
class Series:
    label: str
    css: str
    path: str
    band: str
    whiskers: str
    dots: tuple[tuple[float, float, float, str], ...]  # place, radius and tooltip


@dataclass(frozen=True)
class Chart:
    title: str
    x: Scale
    y: Scale
    lines: tuple[Line, ...]
    series: tuple[Series, ...]  # the lines, as SVG
    marks: tuple[tuple[float, str], ...] = ()  # upright rules: a value on the x-axis, and a label
    shades: tuple[tuple[float, str], ...] = ()  # filled areas: an opacity, and a path
    points: tuple[tuple[float, float, int], ...] = ()  # behind the shades: x, y, and the rows there
    note: str = ""  # says what lies off the scale
    width: int = WIDTH
    height: int = HEIGHT


def line_chart(
    title: str, lines: Sequence[Line], x: Axis, y: Axis, marks: Sequence[tuple[float, str]] = ()
) -> Chart:
    """Lay out several series on shared axes. Series take the palette's colours in order."""
    whiskers = [bounds for line in lines if line.style == "dots" for bounds in (line.low, line.high)]
    heights = [*(line.y for line in lines), *whiskers]
    up = _scale(y, heights, HEIGHT - _BOTTOM, _TOP)
    left = 30 + _CHARACTER * max(len(label) for _, label in up.ticks)
    across = _scale(x, [line.x for line in lines], left, WIDTH - _RIGHT)
    series, coloured = [], 0
    for line in lines:
        grey = line.style in ("faint", "guide")
        css = line.style if grey else f"{line.style} s{coloured % _COLOURS + 1}"
        series.append(_series(line, css, across, up))
        coloured += not grey
    note = _off_the_scale(lines, up) if y.wild_share else ""
    return Chart(title, across, up, tuple(lines), tuple(series), tuple(marks), note=note)


def _off_the_scale(lines: Sequence[Line], scale: Scale) -> str:
    values = np.concatenate([(), *(line.y for line in lines)])
    beyond = np.maximum(values - scale.high, scale.low - values)
    count = int(np.count_nonzero(scale.is_outside(values)))
    if not count:
        return ""
    furthest = float(values[np.nanargmax(beyond)])
    text = percent(furthest) if scale.percent else number(furthest, 3)
    return f"{counted(count, 'value is', 'values are')} off the scale, {'at' if count == 1 else 'as far as'} {text}."


def _scale(axis: Axis, parts: Sequence[Sequence[float]], start: float, end: float) -> Scale:
    values = np.concatenate([(), *parts])
    finite = values[np.isfinite(values)]
    if axis.wild_share and len(finite):
        finite = np.array(readable_range(finite, axis.wild_share))
    low, high = axis.span or ((float(finite.min()), float(finite.max())) if len(finite) else (0, 1))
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
    return Scale(axis.title, low, high, start, end, axis.ticks or ticks, axis.percent)


def _step(reach: float, whole: bool) -> float:
    """The round step that cuts `reach` into at most six parts."""
    unit = 10.0 ** math.floor(math.log10(reach / 6))
    step = next(unit * factor for factor in (1, 2, 5, 10) if reach / (unit * factor) <= 6.001)
    return max(step, 1) if whole else step


def _tick(value: float, step: float, is_share: bool) -> str:
    if is_share:
        value, step = value * 100, step * 100
    if 1e-5 <= step < 1e6:
        text = f"{value:,.{max(0, -math.floor(math.log10(step) + 1e-9))}f}"
    else:
        text = f"{value:.10g}" if not 1 <= step < 1e12 else f"{value / 1e6:,.10g}M"
    return text.replace("-", "−") + "%" * is_share


def _series(line: Line, css: str, x: Scale, y: Scale) -> Series:
    kept = np.flatnonzero(np.isfinite(line.x) & np.isfinite(line.y))
    across, up = x.places(line.x)[kept], y.places(line.y)[kept]
    spans = np.empty((3, 0))
    if len(line.low):
        spans = np.stack([across, y.places(line.low)[kept], y.places(line.high)[kept]])
    at, low, high = spans[:, ~np.isnan(spans).any(axis=0)]
    if line.style == "dots" or len(kept) == 1:
        notes = [line.notes[i] if line.notes else "" for i in kept.tolist()]
        radius, joined = np.full(len(kept), 3.2), np.full(len(kept), True)
        if line.rows:
            rows = np.array(line.rows)[kept]
            radius, joined = np.round(1.6 + 3.4 * (rows / rows.max()) ** 0.3, 1), rows >= _STEADY
        every = zip(across.tolist(), up.tolist(), radius.tolist(), notes, strict=True)
        # A dot held at the edge would read as the edge's value.
        dots = tuple(compress(every, ~y.is_outside(np.asarray(line.y, float)[kept])))
        whiskers = "".join(map("M{:g} {:g}V{:g}".format, at, low, high, strict=True))
        return Series(line.label, css, _path(across[joined], up[joined]), "", whiskers, dots)
    band = _path(np.concatenate([at, at[::-1]]), np.concatenate([low, high[::-1]]))
    return Series(line.label, css, _path(across, up), band, "", ())


def _path(x: np.ndarray, y: np.ndarray) -> str:
    moved = (np.diff(x, prepend=-1) != 0) | (np.diff(y, prepend=-1) != 0)
    return (
        "M" + "L".join(map("{:g} {:g}".format, x[moved].tolist(), y[moved].tolist(), strict=True))
        if len(x)
        else ""
    )
