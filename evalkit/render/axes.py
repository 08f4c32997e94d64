"""The report's charts on Matplotlib axes."""

from typing import Any

import matplotlib.pyplot as plt
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.ticker import PercentFormatter

from evalkit import charts
from evalkit.analysis.results import Results
from evalkit.errors import unknown_name
from evalkit.matrices import crop, most_confused
from evalkit.render.geometry import Chart, Line
from evalkit.render.plots import named_charts


def plot(results: Results, name: str, ax: Axes | None) -> Axes:
    """Draw the confusion matrix or one of `named_charts`, on `ax` or on a new figure."""
    known = named_charts(results)
    if name == "matrix" and results.cells is not None:
        return charts.confusion_matrix(crop(results.cells, results.classes, most_confused(results.cells)), ax)
    if name not in known:
        raise unknown_name("plot", name, [*(["matrix"] if results.cells else []), *known])
    ax = plt.subplots(layout="constrained")[1] if ax is None else ax
    _draw(known[name](), ax)
    return ax


def _draw(chart: Chart, ax: Axes) -> None:
    drawn = [_draw_line(line, ax) for line in chart.lines]
    labelled = [(artist, line.label) for artist, line in zip(drawn, chart.lines, strict=True) if line.label]
    for text in ax.legend(*zip(*labelled, strict=True), fontsize="small").get_texts() if labelled else ():
        text.update(charts.as_typed(text.get_text()))
    for value, _ in chart.marks:
        ax.axvline(value, color="grey", linestyle=":")
    if chart.points:
        x, y, rows = zip(*chart.points, strict=True)
        ax.scatter(x, y, c=rows, s=14, marker="s", cmap="Blues", norm=LogNorm(vmin=0.1))
    ax.set_title(chart.title, **charts.as_typed(chart.title))
    ax.set(xlabel=chart.x.title, ylabel=chart.y.title)
    if chart.note:
        ax.set_ylim(chart.y.low, chart.y.high)
        ax.set_title(chart.note, loc="right", fontsize="x-small")
    for axis, scale in ((ax.xaxis, chart.x), (ax.yaxis, chart.y)):
        if scale.percent:
            axis.set_major_formatter(PercentFormatter(1))


def _draw_line(line: Line, ax: Axes) -> Artist:
    styles: dict[str, dict[str, Any]] = {
        "dots": {"marker": "o"},
        "faint": {"color": "lightgrey", "zorder": 1},
        "guide": {"color": "grey", "linestyle": "--"},
    }
    (artist,) = ax.plot(line.x, line.y, **styles.get(line.style, {}))
    if line.low:
        ax.vlines(line.x, line.low, line.high, color=artist.get_color(), alpha=0.4)
    return artist
