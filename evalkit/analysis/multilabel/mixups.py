"""Which label is given in place of which: one is missed on a row where the other is wrongly given."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
lazy from scipy.sparse import csr_array

from evalkit.analysis.base import Analysis, Finding, Section, no_keys
from evalkit.analysis.confusions import PAIRS, Pair, confused_pairs
from evalkit.analysis.context import Context
from evalkit.analysis.gallery import worst_examples
from evalkit.errors import counted
from evalkit.formatting import percent
from evalkit.metrics.counts import Cells
from evalkit.metrics.label_sets import LabelSets
from evalkit.metrics.multilabel_metrics import label_outcomes
from evalkit.metrics.rows import RowTable


def crossed(first: LabelSets, second: LabelSets, weights: np.ndarray | None = None) -> Cells:
    """For each pair of labels, the rows that have the one in `first` and the other in `second`."""
    counts = np.ones(len(first.labels), np.int64) if weights is None else weights[first.rows]
    left = csr_array((counts, first.labels, first.offsets), shape=(len(first), first.width))
    right = csr_array(
        (np.ones(len(second.labels), np.int64), second.labels, second.offsets), shape=left.shape
    )
    product = (left.T @ right).tocoo()
    return Cells.summed(first.width, product.row, product.col, product.data)


def mixup_cells(rows: RowTable) -> Cells:
    """Missed labels against wrongly given ones, with each label's hits on the diagonal. Ask through `rows.cached`."""
    found = rows.cached(label_outcomes)
    hits = Cells.of(found.hits.labels, found.hits.labels, found.hits.width)
    return crossed(found.misses, found.alarms) + hits


def _pairs(context: Context) -> tuple[Pair, ...]:
    assert context.rows.label_sets is not None
    support = context.rows.label_sets.true.by_label().tolist()
    return tuple(
        replace(pair, rate=pair.count / support[pair.true]) for pair in confused_pairs(context.results.mixups)
    )


def _findings(pairs: tuple[Pair, ...], context: Context) -> Iterator[Finding]:
    """The commonest of the pairs in which a miss clearly brings the wrong label with it."""
    table, found = context.rows, context.rows.cached(label_outcomes)
    k, totals = len(table.classes), found.by_label
    for pair in pairs[:10]:
        a, b = pair.true, pair.predicted
        missed, given = found.misses.rows_with(a), found.alarms.rows_with(b)
        is_given = np.isin(missed, given)
        usual = float((totals.given[b] - totals.hits[b]) / (totals.known[b] - totals.support[b]))
        sampling, levels = table.sampling.take(missed), np.zeros(len(missed), np.int8)
        if sampling.beyond_chance(is_given, levels, 1, min(2 * usual, 1), k * (k - 1))[0]:
            text = (
                f"The model gives “{table.classes[b]}” in place of “{table.classes[a]}” {counted(pair.count, 'time')}: "
                f"on {percent(sampling.average(is_given))} of the rows where it misses that label, against "
                f"{percent(usual)} of all rows without “{table.classes[b]}”."
            )
            rows = missed[is_given]
            examples = worst_examples(table, rows)
            yield Finding(
                "confused-pair", text, "confusions", a, b, priority=40, rows=rows, examples=examples
            )
            return


MIXUPS = Analysis(
    "mixups",
    lambda context: context.rows.cached(mixup_cells),
    section=Section("confusions", "Mistakes"),
    to_json=no_keys,
    is_cheap=True,
)
LABEL_PAIRS = replace(PAIRS, run=_pairs, findings=_findings)
