"""Small tables written on one line, and what a Run says about them."""

import numpy as np

from evalkit.reading.options import ReadOptions
from evalkit.reading.read import read_run


def write(path, text):
    """Rows are separated by " / "."""
    path.write_bytes((text.replace(" / ", "\n") + "\n").encode())
    return path


def read(source, **options):
    return read_run(source, ReadOptions(**options))


def scores(rows):
    return rows.scores.take(np.arange(len(rows)))


def pairs(run):
    """Each row as "true>predicted", with a space between rows."""
    rows = run.rows
    predicted = scores(rows).argmax(axis=1) if rows.predicted is None else rows.predicted
    name = (lambda value: f"{value:g}") if run.task == "regression" else run.classes.__getitem__
    return " ".join(f"{name(true)}>{name(guess)}" for true, guess in zip(rows.target, predicted, strict=True))
