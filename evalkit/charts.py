"""Matplotlib figures, from finished arrays. Matplotlib loads on the first call."""

from collections.abc import Sequence
from typing import Any

import numpy as np
lazy import matplotlib.pyplot as plt
lazy from matplotlib import font_manager, rcParams
lazy from matplotlib.axes import Axes

from evalkit.errors import InputError
from evalkit.formatting import amount, fixed
from evalkit.matrices import CroppedMatrix
from evalkit.metrics.rates import ratio

_SCALES = {None: "Count", "true": "Share of the true class", "predicted": "Share of the predicted class"}
_MOST_NUMBERED = 20  # beyond this many classes a cell is too small for its number
_LONGEST_NAME = 40


def confusion_matrix(
    cropped: CroppedMatrix, ax: Axes | None = None, *, normalize: str | None = None, truth_axis: str = "y"
) -> Axes:
    """Draw the matrix on `ax`, or on a new figure.

    The cell where "other" meets itself is left blank. So is a class with no rows to take a share of.
    """
    matrix = cropped.counts
    if normalize not in _SCALES:
        raise InputError(f"normalize must be None, 'true' or 'predicted', got {normalize!r}.")
    if truth_axis not in ("x", "y"):
        raise InputError(f"truth_axis must be 'x' or 'y', got {truth_axis!r}.")
    values = ratio(matrix, matrix.sum(int(normalize == "true"), keepdims=True)) if normalize else matrix * 1.0
    if cropped.has_other:
        values[-1, -1] = np.nan
    values = values if truth_axis == "y" else values.T
    top = 1.0 if normalize else np.nan_to_num(values).max() or 1.0

    names = [_shortened(name) for name in cropped.names]
    widest = 0 if normalize or len(names) > _MOST_NUMBERED else len(amount(top))
    ax = _new_axes(names, widest) if ax is None else ax
    image = ax.imshow(values, cmap="Blues", vmin=0, vmax=top, interpolation="nearest")
    ax.figure.colorbar(image, ax=ax, label=_SCALES[normalize], fraction=0.046, pad=0.04)
    _label(ax, names, truth_axis)
    if len(names) <= _MOST_NUMBERED:
        _number(ax, values, top, bool(normalize))
    return ax


def _shortened(name: str) -> str:
    """Cut in the middle, since long names tend to differ at one end or the other."""
    half = _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[:half]}…{name[1 - half :]}"


def _new_axes(names: Sequence[str], digits: int) -> Axes:
    """On a figure with room, in inches, for the names beside cells that hold `digits` characters."""
    cell = 0.28 if len(names) > _MOST_NUMBERED else max(0.45, 0.08 * (digits + 1))
    side, margin = max(cell * len(names), 3), 0.085 * max(map(len, names))
    return plt.subplots(figsize=(side + margin + 1.8, side + 0.7 * margin + 0.8), layout="compressed")[1]


def _label(ax: Axes, names: Sequence[str], truth_axis: str) -> None:
    style = as_typed("".join(names))
    slant: dict[str, Any] = {}
    if max(map(len, names)) > 3:
        slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(range(len(names)), names, **style, **slant)
    ax.set_yticks(range(len(names)), names, **style)
    ax.set_xlabel("True class" if truth_axis == "x" else "Predicted class")
    ax.set_ylabel("True class" if truth_axis == "y" else "Predicted class")
    ax.grid(False)


def _number(ax: Axes, values: np.ndarray, top: float, shares: bool) -> None:
    for row, column in np.argwhere(values > 0).tolist():
        value = values[row, column]
        text = fixed(value, 2, most=2) if shares else amount(value)
        colour = "white" if value > 0.6 * top else "black"
        ax.text(column, row, text, ha="center", va="center", color=colour, fontsize="small")


def as_typed(text: str) -> dict[str, Any]:
    """Properties under which Matplotlib shows a user's `text` as it is, in any script."""
    return {"parse_math": False, "usetex": False, "fontfamily": _families(text)}


def _families(text: str) -> list[str]:
    """The usual font, then any installed ones that have the characters it lacks, such as Chinese."""
    families = list(rcParams["font.family"])
    usual = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    missing = {ord(c) for c in text if c.isprintable()} - usual.get_charmap().keys()
    for font in sorted(font_manager.fontManager.ttflist, key=lambda font: (font.name, font.fname)):
        if not missing:
            break
        if (
            font.name.startswith(("Last Resort", ".")) or font.name in families
        ):  # placeholders for every glyph
            continue
        covered = missing & font_manager.get_font(font.fname).get_charmap().keys()
        if covered:
            families.append(font.name)
            missing -= covered
    return families
