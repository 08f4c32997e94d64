import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from evalkit.metrics.multilabel_counts import MultilabelCounts


def test_unknown_cells_by_hand():
    target = np.array([[1, 0, -1, -1], [1, 1, 0, -1], [0, 0, 0, -1], [-1, -1, -1, -1]])
    predicted = np.array([[1, 0, 1, 1], [0, 1, 1, 0], [0, 0, 0, 1], [1, 1, 1, 1]], bool)
    counts = MultilabelCounts.of(target == 1, predicted, target >= 0)
    assert counts.n == 3
    assert counts.metrics() == pytest.approx(
        {
            "micro_precision": 2 / 3,
            "micro_recall": 2 / 3,
            "micro_f1": 2 / 3,
            "macro_precision": (1 + 1 + 0) / 3,
            "macro_recall": (1 / 2 + 1 + 0) / 3,
            "macro_f1": (2 / 3 + 1 + 0) / 3,
            "hamming_loss": 2 / 8,
            "sample_f1": (1 + 1 / 2 + 0) / 3,
            "subset_accuracy": 2 / 3,
        }
    )
    np.testing.assert_allclose(counts.labels.rates()["recall"], [0.5, 1, np.nan, np.nan])
    np.testing.assert_allclose(counts.labels.rates()["specificity"], [1, 1, 0.5, np.nan])


@given(st.integers(0, 2**32 - 1), st.booleans())
def test_two_halves_add_up_to_scikit_learns_figures(seed, weighted):
    random = np.random.default_rng(seed)
    n, k = random.integers(2, 600), random.integers(2, 8)
    y, p = (random.random((n, k)) < random.choice([0, 0.05, 0.5, 1], k) for _ in range(2))
    w = random.exponential(size=n) if weighted else None
    first, second = (
        MultilabelCounts.of(y[half], p[half], weight=w[half] if weighted else None)
        for half in (slice(n // 2), slice(n // 2, None))
    )
    expected = {
        "hamming_loss": metrics.hamming_loss(y, p, sample_weight=w),
        "subset_accuracy": metrics.accuracy_score(y, p, sample_weight=w),
        "sample_f1": metrics.f1_score(y, p, average="samples", sample_weight=w, zero_division=0),
    }
    for average, undefined in (("micro", np.nan), ("macro", 0)):
        figures = metrics.precision_recall_fscore_support(
            y, p, average=average, sample_weight=w, zero_division=undefined
        )
        expected |= {f"{average}_{name}": figures[i] for i, name in enumerate(("precision", "recall", "f1"))}
    assert (first + second).metrics() == pytest.approx(expected, nan_ok=True)
