import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import coo_array

from evalkit.metrics.counts import Cells, Tally


@pytest.mark.parametrize(
    ("n", "k"), [(0, 3), (1, 1), (50, 20), (200_000, 7), (200_000, 400), (5000, 100_000)]
)
@pytest.mark.parametrize("weighted", [False, True])
def test_cells_agree_with_scipy(n, k, weighted):
    rng = np.random.default_rng(0)
    target, predicted = rng.integers(0, k, (2, n), dtype=np.int32)
    weight = rng.random(n) if weighted else np.ones(n)
    cells = Cells.of(target, predicted, k, weight if weighted else None)
    expected = coo_array((weight, (target, predicted)), (k, k)).tocsr().tocoo()
    assert_array_equal([cells.true, cells.predicted], [expected.row, expected.col])
    assert_allclose(cells.count, expected.data)
    assert_allclose(cells.margins, [expected.diagonal(), expected.sum(1), expected.sum(0)])
    assert cells.squared.sum() == pytest.approx(weight @ weight)


def test_a_tally_keeps_its_rows_as_it_grows():
    tally = Tally(Cells.empty(2))
    tally.add_rows(np.array([1]), np.array([0]))
    tally.grow(3)
    tally.add_rows(np.array([1, 2]), np.array([0, 2]), np.array([0.5, 2]))
    assert tally.cells().matrix().tolist() == [[0, 0, 0], [1.5, 0, 0], [0, 0, 2]]
    assert tally.cells().squares.tolist() == [1.25, 4]


def test_a_tally_does_not_hoard_batches():
    tally = Tally(Cells.empty(2))
    for _ in range(20_000):
        tally.add_keys(np.array([3]))
    assert len(tally._keys) < 5000
    assert tally.cells().matrix()[1, 1] == 20_000
