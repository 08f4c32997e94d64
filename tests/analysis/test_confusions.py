import numpy as np

from evalkit import evaluate
from evalkit.analysis.confusions import confused_groups
from evalkit.metrics.counts import Cells


def test_a_group_counts_what_lies_outside_it():
    mistakes = [(0, 1)] * 5 + [(1, 0)] * 3 + [(0, 39), (38, 1)] + [(20, 21)] * 2
    target, predicted = np.array([(k, k) for k in range(40)] + mistakes).T
    first, second = confused_groups(Cells.of(target, predicted, 40))
    assert (first.classes, first.errors, first.matrix) == ((0, 1), 8, ((1, 5, 1), (3, 1, 0), (0, 1, 40)))
    assert (second.classes, second.errors) == ((20, 21), 2)


def test_each_class_names_its_commonest_mistake():
    results = evaluate(target=[0, 0, 0, 1, 1, 2], predicted=[1, 2, 2, 2, 0, 2]).results
    assert [row.mistaken_for for row in results.per_class] == [(2, 2), (0, 1), None]
