"""What the gallery's scripts need in order to filter, sort and review: plain data, bounded in size."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np

from evalkit.analysis.base import Finding
from evalkit.analysis.gallery import Example
from evalkit.analysis.ranking import SCORE_TILES
from evalkit.analysis.results import Results
from evalkit.formatting import cut as cut  # for templates
from evalkit.matrices import FULL_MATRIX
from evalkit.reading.columns.no_answer import NO_ANSWER
from evalkit.render.album import Album
from evalkit.runs.arrow import from_strings
from evalkit.runs.masking import masked
from evalkit.runs.spreadsheet import escape
from evalkit.tasks import TASKS

SAMPLES = 4
REVIEW_CLASSES = 5_000  # offered as the right label; beyond this, only those that the page names


def held(results: Results, rows: Iterable[int]) -> list[Example]:
    """The examples of those of these rows that the gallery holds."""
    return [results.gallery.examples[row] for row in rows if row in results.gallery.examples]


def evidence(results: Results, finding: Finding) -> list[Example]:
    """Examples to show beside a finding, worst first; none where no example would bear it out."""
    return held(results, finding.examples)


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
    return [name for name in SCORE_TILES if name in results.metrics]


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
            rows.key: {"title": rows.title, "keys": [key[row] for row in rows.examples], "total": rows.total}
            for rows in results.row_sets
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
        "noAnswer": NO_ANSWER,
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
    keys = TASKS[results.task].orders
    values = {name: np.array([key(examples[row]) for row in rows]) for name, key in keys.items()}
    return {
        name: [rows[i] for i in np.argsort(value, kind="stable")]
        for name, value in values.items()
        if not np.isnan(value).all()
    }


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
