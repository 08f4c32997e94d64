"""What the gallery's scripts need in order to filter, sort and review: plain data, bounded in size."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np

from evalkit.analysis.results import ClassResult, Example, Finding, Results
from evalkit.render import words
from evalkit.render.album import Album
from evalkit.render.matrices import FULL_MATRIX
from evalkit.runs.arrow import from_strings
from evalkit.runs.masking import masked
from evalkit.runs.spreadsheet import escape

CLASS_ROWS = 1_000  # in the per-class table
SAMPLES = 4
REVIEW_CLASSES = 5_000  # offered as the right label; beyond this, only those that the page names


def weakest(results: Results) -> list[tuple[int, ClassResult]]:
    """Positions and results of up to `CLASS_ROWS` classes, lowest recall first, as findings rank them."""
    recall = np.array([result.metrics["recall"].value for result in results.per_class])
    support = np.array([result.support for result in results.per_class])
    order = np.lexsort((-support, recall))[:CLASS_ROWS]  # a class without rows has NaN, which sorts last
    return [(position, results.per_class[position]) for position in order.tolist()]


def held(results: Results, rows: Iterable[int]) -> list[Example]:
    """The examples of those of these rows that the gallery holds."""
    return [results.gallery.examples[row] for row in rows if row in results.gallery.examples]


def evidence(results: Results, finding: Finding) -> list[Example]:
    """Examples to show beside a finding, worst first; none where no example would bear it out."""
    if finding.section == "suspects" and results.suspects:
        return held(results, results.suspects.examples)
    if finding.section == "slices" and results.slices:
        named = [found for found in results.slices.found if found.description in finding.text]
        return held(results, max(named, key=lambda found: len(found.description)).examples) if named else []
    true, predicted = finding.true, finding.predicted
    if finding.section not in ("confusions", "classes") or (true is None and predicted is None):
        return []
    mistakes = held(results, results.gallery.mistakes)
    return [e for e in mistakes if true in (None, e.true) and predicted in (None, e.predicted)]


def samples(results: Results, position: int) -> list[Example]:
    """A few rows of a class: those predicted correctly, or failing that its mistakes."""
    right = held(results, results.gallery.correct.get(position, ()))
    return right or [e for e in held(results, results.gallery.mistakes) if e.true == position][:SAMPLES]


def suggestions(results: Results) -> list[str]:
    """The suggested label of each suspect that the gallery holds."""
    suspects = results.suspects
    leading = suspects.suggested[: len(suspects.examples)].tolist() if suspects else []
    return [results.classes[position] for position in leading]


def score_metrics(results: Results) -> list[str]:
    """A row of the metrics that come from scores."""
    ranks = ("top_2_accuracy", "top_5_accuracy", "macro_roc_auc", "macro_average_precision")
    return [name for name in (*ranks, "log_loss", "brier") if name in results.metrics]


def balance_rows(results: Results) -> list[int]:
    """The classes whose sizes are listed: all of a few, or the largest and smallest of many."""
    if len(results.classes) <= FULL_MATRIX:
        return list(range(len(results.classes)))
    order = np.argsort([-result.support for result in results.per_class], kind="stable").tolist()
    return [*order[:4], *order[-4:]]


def explorer_data(results: Results, album: Album, listed: Sequence[int]) -> dict[str, Any]:
    """Add the gallery to the album, and describe it by the album's numbers.

    `listed` holds the positions of the classes in the per-class table.
    """
    gallery = results.gallery
    key = {row: album.add(example) for row, example in gallery.examples.items()}
    data: dict[str, Any] = {
        "mistakes": [key[row] for row in gallery.mistakes],
        "total": gallery.total,
        "orders": {name: [key[row] for row in rows] for name, rows in orders(results).items()},
        "sets": {
            name: {"title": title, "keys": [key[row] for row in rows if row in key], "total": total}
            for name, title, rows, total in _sets(results)
        },
    }
    if results.cells is None:
        return data
    cells = _linked_cells(results, listed)
    named = sorted({*listed, *(position for cell in cells for position in cell)})
    offered = range(len(results.classes)) if len(results.classes) <= REVIEW_CLASSES else named
    names = {position: results.classes[position] for position in offered}
    corrected = results.corrections.labels if results.corrections else ()
    applied = [(masked(name), label) for name, label in corrected]
    texts = [*names.values(), *(example.id for example in album.examples), *chain(*applied)]
    return data | {
        "classes": names,
        "cells": [(int(example.true), int(example.predicted)) for example in album.examples],
        "correct": {position: [key[row] for row in rows] for position, rows in gallery.correct.items()},
        "totals": _totals(results, cells, named),
        "escaped": _escaped(texts),
        "applied": applied,
        "madeFor": results.made_for,
        # Browsers give all local files one store, so its key names both the rows and the run.
        "store": f"{results.made_for} {results.run_digest}",
    }


def orders(results: Results) -> dict[str, list[int]]:
    """The gallery's rows in each order that its examples allow. The first is the default."""
    examples = results.gallery.examples
    rows = list(dict.fromkeys([*results.gallery.mistakes, *examples]))
    keys: dict[str, Callable[[Example], float]]
    if results.task == "regression":
        keys = {
            "error": lambda e: -e.loss,
            "over": lambda e: e.true - e.predicted,
            "under": lambda e: e.predicted - e.true,
        }
    else:
        keys = {
            "confident": lambda e: -e.confidence,
            "close": lambda e: e.confidence if math.isnan(e.margin) else e.margin,
            "loss": lambda e: -e.loss,
        }
    values = {name: np.array([key(examples[row]) for row in rows]) for name, key in keys.items()}
    return {
        name: [rows[i] for i in np.argsort(value, kind="stable")]
        for name, value in values.items()
        if not np.isnan(value).all()
    }


def _sets(results: Results) -> Iterator[tuple[str, str, Sequence[int], int]]:
    """What other sections link to: a name, a title, the rows on the page, and how many there are in all."""
    gallery = results.gallery

    def wrong(n: int, error: float) -> int:
        return n if results.task == "regression" else round(n * error)

    if suspects := results.suspects:
        yield "suspects", "Labels worth reviewing", suspects.examples, len(suspects.rows)
    for i, found in enumerate(results.slices.found if results.slices else ()):
        yield f"slice-{i}", found.description, found.examples, wrong(found.n, found.error.value)
    for i, breakdown in enumerate(results.breakdowns):
        for j, level in enumerate(breakdown.levels):
            title = f"{breakdown.column}: {level.value}"
            yield f"level-{i}-{j}", title, level.examples, wrong(level.n, level.error.value)
    for i, (_, point) in enumerate(results.coverage.goals if results.coverage else ()):
        rows = [row for row in gallery.mistakes if gallery.examples[row].confidence >= point.confidence]
        total = wrong(round(point.coverage * results.n), 1 - point.accuracy.value)
        yield f"goal-{i}", f"Mistakes with confidence of at least {cut(point.confidence)}", rows, total
    for i, band in enumerate(results.regression.bands if results.regression else ()):
        rows = [row for row in gallery.mistakes if band.low <= gallery.examples[row].true <= band.high]
        title = f"True value {words.stretch(band.low, band.high)}"
        yield f"band-{i}", title, rows, band.n


def cut(confidence: float) -> str:
    """A confidence to compare with, in enough digits to tell it from 1."""
    digits = 3 if not 0.9 < confidence < 1 else min(2 - math.floor(math.log10(1 - confidence)), 9)
    return f"{confidence:.{digits}f}"


def _linked_cells(results: Results, listed: Sequence[int]) -> set[tuple[int, int]]:
    """Every cell that something on the page can select."""
    whole = [range(len(results.classes))] if len(results.classes) <= FULL_MATRIX else []
    blocks: list[Sequence[int]] = [*whole, *(group.classes for group in results.groups)]
    cells = {(int(i), int(j)) for block in blocks for i in block for j in block}
    cells |= {(pair.true, pair.predicted) for pair in results.pairs}
    cells |= {(i, to[0]) for i in listed if (to := results.per_class[i].mistaken_for)}
    cells |= {
        (f.true, f.true if f.predicted is None else f.predicted)
        for f in results.findings
        if f.true is not None
    }
    for example in results.gallery.examples.values():
        cells |= {(int(example.true), j) for j in (int(example.predicted), *(j for j, _ in example.top))}
    return cells


def _totals(results: Results, cells: Iterable[tuple[int, int]], named: Sequence[int]) -> dict[str, int]:
    """Rows by selection: "3,5" is a cell, "3," a true class's mistakes and ",5" a predicted class's."""
    counts = results.cells
    assert counts is not None
    wanted = np.isin(counts.true * counts.k + counts.predicted, [i * counts.k + j for i, j in cells])
    found = zip(counts.true[wanted], counts.predicted[wanted], counts.count[wanted], strict=True)
    totals = {f"{i},{j}": int(count) for i, j, count in found}
    hits, support, predicted = counts.margins
    for i in named:
        totals |= {f"{i},": int(support[i] - hits[i]), f",{i}": int(predicted[i] - hits[i])}
    return {selection: total for selection, total in totals.items() if total}


def _escaped(texts: list[str]) -> list[tuple[str, str]]:
    """How a CSV must spell those of these texts that a spreadsheet would otherwise run."""
    spelled = escape(from_strings(texts)).to_pylist()
    return [(text, safe) for text, safe in zip(texts, spelled, strict=True) if text != safe]
