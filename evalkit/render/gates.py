"""The outcome of a check as a short Markdown table, fit for a pull request."""

import math
from pathlib import Path

from evalkit.comparison.gates import Gate, Gates
from evalkit.render.markdown import render_markdown
from evalkit.render.words import change_text


def gates_table(gates: Gates, templates: Path | None = None) -> str:
    """A heading that says passed or failed, then a row for each gate."""
    return render_markdown("check.md", templates, gates=gates, reading=_reading, change_text=change_text)


def _reading(gate: Gate) -> str:
    """The value in the limit's own units, with enough digits to show on which side of it the value lies."""
    value = gate.estimate.value
    if math.isnan(value):
        return "undefined"
    for digits in range(4, 17):
        shown = float(f"{value:.{digits}g}")
        if (shown >= gate.limit if gate.bound == "min" else shown <= gate.limit) == gate.passed:
            break
    return f"{shown:.15g}"
