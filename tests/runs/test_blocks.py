import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from evalkit.runs.blocks import ArraySource, Matrix

ARRAY = np.arange(120.0).reshape(40, 3)


def cut(edges):
    return Matrix(tuple(ArraySource(part) for part in np.split(ARRAY, sorted(edges))), 3)


edges = st.sets(st.integers(1, 39), max_size=8)


@given(edges, st.integers(1, 150))
def test_every_row_meets_its_own_column_value_once_however_it_is_cut(edges, cells):
    def paired(block, positions):
        assert block.size <= max(cells, 3)
        return [np.column_stack([block, positions])]

    seen = np.concatenate(cut(edges).sum(paired, np.arange(40), cells=cells))
    assert np.array_equal(seen, np.column_stack([ARRAY, np.arange(40)]))


@given(edges, st.sets(st.integers(0, 39), min_size=1), st.data())
def test_subsets_and_takes_match_indexing(edges, rows, data):
    rows = np.array(sorted(rows))
    picks = np.array(data.draw(st.lists(st.integers(0, len(rows) - 1))), int)
    subset = cut(edges).subset(rows)
    assert len(subset) == len(rows)
    assert np.array_equal(subset.take(picks), ARRAY[rows][picks])
    assert np.array_equal(subset.sum(lambda block: block.sum(0)), ARRAY[rows].sum(0))
