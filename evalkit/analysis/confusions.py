"""Which classes are mistaken for which."""

from collections.abc import Mapping, Sequence

import numpy as np

from evalkit.analysis.results import ClassResult, Group, Pair
from evalkit.metrics import rates
from evalkit.metrics.counts import Cells
from evalkit.metrics.intervals import Estimate

PAIRS = 100
GROUPS = 12
GROUP_SIZE = 7
MANY_CLASSES = 30


def class_results(
    classes: Sequence[str],
    cells: Cells,
    extra: Sequence[Mapping[str, Estimate]] | None = None,
    ignored: int | None = None,
) -> tuple[ClassResult, ...]:
    """Each class's rates, with any `extra` metrics that the scores gave."""
    columns = {
        name: list(map(Estimate, *(part.tolist() for part in parts), strict=True))
        for name, parts in rates.per_class(cells, ignored).items()
    }
    worst = rates.confused(cells, None)
    # Walked from the smallest count up, so that each class keeps its largest.
    steps = zip(*(part[::-1].tolist() for part in worst[:3]), strict=True)
    mistaken_for = {true: (predicted, count) for true, predicted, count in steps}
    _, support, predicted = (margin.tolist() for margin in cells.margins)
    return tuple(
        ClassResult(
            name,
            support[k],
            predicted[k],
            {**{metric: column[k] for metric, column in columns.items()}, **(extra[k] if extra else {})},
            mistaken_for.get(k),
        )
        for k, name in enumerate(classes)
    )


def confused_pairs(cells: Cells, n: int = PAIRS, directed: bool = True) -> tuple[Pair, ...]:
    return tuple(
        map(Pair, *(part.tolist() for part in rates.confused(cells, n, directed=directed)), strict=True)
    )


def confused_groups(cells: Cells) -> tuple[Group, ...]:
    """Join classes along their most confused pairs, keeping groups small enough to read."""
    if cells.k <= MANY_CLASSES:
        return ()
    group_of: dict[int, frozenset[int]] = {}
    for pair in confused_pairs(cells, min(cells.k // 2, 500), directed=False):
        joined = frozenset().union(*(group_of.get(k, {k}) for k in (pair.true, pair.predicted)))
        if pair.count > 1 and len(joined) <= GROUP_SIZE:
            group_of |= dict.fromkeys(joined, joined)
    members = sorted({tuple(sorted(group)) for group in group_of.values()})
    index = np.full(cells.k, -1)
    for i, classes in enumerate(members):
        index[list(classes)] = i
    inside = (index[cells.true] == index[cells.predicted]) & (cells.true != cells.predicted)
    errors = np.bincount(index[cells.true[inside]] + 1, cells.count[inside], len(members) + 1)[1:]
    return tuple(
        _group(cells, members[i], int(errors[i])) for i in np.argsort(-errors, kind="stable")[:GROUPS]
    )


def _group(cells: Cells, classes: tuple[int, ...], errors: int) -> Group:
    positions = np.full(cells.k, len(classes))
    positions[list(classes)] = np.arange(len(classes))
    return Group(
        classes, tuple(map(tuple, cells.moved(positions, len(classes) + 1).matrix().tolist())), errors
    )
