"""The words that go with errors, as slices."""

from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from evalkit.analysis.slices.finder import SAMPLE, Slice, Slices, Strata, measure_slice, tested_score
from evalkit.analysis.words.phrases import rows_with, spelt
from evalkit.analysis.words.search import WordHit, search_words
from evalkit.metrics.rows import RowTable
from evalkit.runs import arrow

TEXT = "text"  # the column's name in a slice, and in `publish_columns`
SAMPLE_BYTES = 16_000_000  # of text, searched at most


def with_words(
    slices: Slices, texts: arrow.Column, table: RowTable, strata: Strata, is_published: bool
) -> Slices:
    """`slices`, and after them those of words."""
    sample = text_sample(texts)
    part = table.take(sample)
    by_class = table.has_one_class and table.loss.dtype == bool
    hits, tried = search_words(
        arrow.take(texts, sample), tested_score(part.loss), strata(part.target), part.sampling, by_class
    )
    measured = (_measured(hit, texts, table, strata, is_published) for hit in hits)
    return replace(
        slices,
        found=(*slices.found, *(one for one in measured if one.error.value > max(one.expected, one.rest))),
        tried=slices.tried + tried,
        derived=(*slices.derived, "words"),
        text_sample=len(sample) if len(sample) < len(table) else None,
    )


def text_sample(texts: arrow.Column, most: int = SAMPLE) -> np.ndarray:
    """A seeded choice of rows, or all of them if their texts are few and short enough."""
    order = np.random.default_rng(0).permutation(len(texts))[:most]
    sizes = np.cumsum(arrow.to_numpy(pc.binary_length(texts))[order], dtype=np.int64)
    return np.sort(order[: np.searchsorted(sizes, SAMPLE_BYTES) + 1])


def _measured(
    hit: WordHit, texts: arrow.Column, table: RowTable, strata: Strata, is_published: bool
) -> Slice:
    scope = np.arange(len(table)) if hit.stratum is None else np.flatnonzero(table.target == hit.stratum)
    members = np.zeros(len(table), bool)
    members[scope[rows_with(arrow.take(texts, scope), hit.words)]] = True
    description = f"{TEXT} has “{spelt(hit.words)}”"
    if hit.stratum is not None:
        description = f"true = {table.classes[hit.stratum]} and {description}"
    return replace(
        measure_slice(description, (TEXT,), members, table, scope, table.take(scope), strata, hit.p_adjusted),
        share=table.sampling.average(table.loss * members) / table.sampling.average(table.loss),
        shareable=is_published,
        phrase=spelt(hit.words),
        true_class=hit.stratum,
    )
