import numpy as np

from evalkit import evaluate
from evalkit.analysis.gallery import spread_across_cells


def test_everything_is_kept_in_its_order_when_it_fits():
    assert spread_across_cells(np.array([0, 1, 0]), np.array([1, 0, 1]), 2, 10).tolist() == [0, 1, 2]


def test_a_crowded_cell_leaves_room_for_small_ones():
    cells = np.repeat([0, 1, 2], [10_000, 100, 1])
    chosen = spread_across_cells(cells, cells + 1, 4, 23)
    assert np.bincount(cells[chosen]).tolist() == [20, 2, 1]
    assert chosen.tolist() == [*range(16), *range(9996, 10_000), 10_000, 10_001, 10_100]


def test_a_large_run_shows_a_share_and_lists_every_mistake():
    rng = np.random.default_rng(0)
    target, predicted = rng.integers(0, 5, (2, 5000))
    confidence = rng.random(5000)
    results = evaluate(target=target, predicted=predicted, confidence=confidence).results
    gallery = results.gallery
    assert (len(gallery.mistakes), gallery.total) == (1000, (target != predicted).sum())
    assert results.mistakes.confidence.tolist() == sorted(confidence[target != predicted], reverse=True)
    for row, example in gallery.examples.items():
        assert (example.id, example.true, example.predicted) == (str(row), target[row], predicted[row])
    assert all(target[row] == predicted[row] == k for k, rows in gallery.correct.items() for row in rows)
