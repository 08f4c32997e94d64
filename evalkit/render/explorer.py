"""What a report's gallery and its scripts need, beside the table of rows."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from evalkit.analysis.base import Finding, RowSet
from evalkit.analysis.example_table import LONGEST_TEXT
from evalkit.analysis.gallery import Example
from evalkit.analysis.parents import Parents
from evalkit.analysis.ranking import SCORE_TILES
from evalkit.analysis.results import Results
from evalkit.formatting import cut as cut  # for templates
from evalkit.matrices import FULL_MATRIX
from evalkit.metrics.counts import Cells
from evalkit.reading.columns.no_answer import NO_ANSWER
from evalkit.render.album import Album
from evalkit.render.packing import pack_integers
from evalkit.render.words import true_classes
from evalkit.runs.masking import masked
from evalkit.tasks import TASKS

SAMPLES = 4
REVIEW_CLASSES = 5_000  # offered as the right label; beyond this, only those that a row names
# What the gallery's switch chooses between, by the value of the table's column `outcome`.
OUTCOMES = (
    {"key": "wrong", "title": "Mistakes"},
    {"key": "right", "title": "Right", "heading": "Rows predicted correctly"},
)


def held(results: Results, rows: Iterable[int]) -> list[Example]:
    """The examples of those of these rows that the gallery holds."""
    return [results.gallery.examples[row] for row in rows if row in results.gallery.examples]


def evidence(results: Results, finding: Finding) -> list[Example]:
    """Examples to show beside a finding, worst first; none where no example would bear it out."""
    return held(results, finding.examples)


def finding_key(results: Results, finding: Finding) -> str | None:
    """What a link's `data-set` must be to open this finding's rows, if it has any."""
    if finding.rows is None or results.gallery.table is None:
        return None
    return next(f"finding-{i}" for i, one in enumerate(results.findings) if one is finding)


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
    """A row of the metrics that come from scores. With two classes, they are the positive one's."""
    names = [name.removeprefix("macro_") if results.decision else name for name in SCORE_TILES]
    return [name for name in names if name in results.metrics]


def balance_rows(results: Results) -> list[int]:
    """The classes whose sizes are listed: all of a few, or the largest and smallest of many."""
    if len(results.classes) <= FULL_MATRIX:
        return list(range(len(true_classes(results))))
    order = np.argsort([-result.support for result in true_classes(results)], kind="stable").tolist()
    return [*order[:4], *order[-4:]]


def explorer_data(results: Results, album: Album) -> dict[str, Any]:
    """Add the gallery and each analysis's details to the album, and give the rest of what scripts read."""
    gallery = results.gallery
    for example in gallery.examples.values():
        album.add(example)
    for analysis in TASKS[results.task].analyses:
        if result := results.analyses[analysis.key]:
            album.add_details(analysis.details(result, results))
    corrected = results.corrections.labels if results.corrections else ()
    return {
        "n": results.n,
        "total": gallery.total,
        "orders": album.orders(),
        "outcomes": OUTCOMES if results.classes else (),
        "sets": {rows.key: set_data(rows, album) for rows in (*results.row_sets, *_finding_sets(results))},
        "hierarchy": results.parents and _tree_data(results.parents, results.cells),
        "metadata": gallery.columns,
        "longestText": LONGEST_TEXT,
        "reviewClasses": REVIEW_CLASSES,
        "noAnswer": NO_ANSWER,
        "applied": [(masked(one.id), one.label, one.original) for one in corrected],
        "madeFor": results.made_for,
        # Browsers give all local files one store, so its key names both the rows and the run.
        "store": f"{results.made_for} {results.run_digest}",
    }


def _tree_data(parents: Parents, cells: Cells) -> dict[str, Any]:
    """What hierarchy.js reads. Ancestors are numbered on from the classes, and no answer has no parent."""
    paths = parents.hierarchy.paths
    ancestors = dict.fromkeys(path[:depth] for path in paths for depth in range(1, len(path) + 1))
    node = {path: number for number, path in enumerate(ancestors, cells.k)}
    unanswered = list(range(len(paths), cells.k))
    return {
        "names": [path[-1] for path in node],
        "parents": [
            *map(node.get, paths),
            *[None] * len(unanswered),
            *(node.get(path[:-1]) for path in node),
        ],
        "top": [*dict.fromkeys(node[path[: parents.levels[0].depth]] for path in paths), *unanswered],
        "cells": [pack_integers(column) for column in (cells.true, cells.predicted, cells.count)],
    }


def set_data(rows: RowSet, album: Album) -> Mapping[str, Any]:
    """A `RowSet` as `page.sets` has it."""
    return {
        **rows.extra,
        "title": rows.title,
        "kind": rows.kind,
        "total": rows.total,
        "ranking": rows.ranking,
        "keys": album.pack_rows(rows.rows, keep_order=rows.ranking is not None),
    }


def _finding_sets(results: Results) -> Iterator[RowSet]:
    for place, finding in enumerate(results.findings, 1):
        if (key := finding_key(results, finding)) and finding.rows is not None:
            title = f"Finding {place}: {finding.code.replace('-', ' ')}"
            yield RowSet(key, title, finding.examples, len(finding.rows), finding.rows, kind="Finding")
