"""What a column holds is judged from rows all over the file."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from evalkit.reading.options import ReadOptions
from evalkit.reading.tables import formats, values
from evalkit.runs import arrow


@pytest.mark.parametrize("row_group_size", [None, 500, 5000])
def test_a_sample_reaches_the_end_of_a_sorted_table(tmp_path, row_group_size):
    columns = {"stage": ["train"] * 4000 + ["test"] * 1000, "score": [0.0] * 4000 + [2.5] * 1000}
    table = values.from_mapping(columns)
    if row_group_size:
        pq.write_table(pa.table(columns), tmp_path / "p.parquet", row_group_size=row_group_size)
        table = formats.read_file(tmp_path / "p.parquet", ReadOptions())
    assert table.sample("stage").to_pylist().count("test") == 40
    assert table.holds_fractions("score") and not table.holds_probabilities("score")


@pytest.mark.parametrize("cycle", [2, 5, 10, 50])
def test_a_sample_does_not_follow_a_cycle_in_the_rows(cycle):
    rows = arrow.spread_rows(10_000, 200)
    assert len(rows) == 200 and (np.diff(rows) > 0).all() and rows[-1] < 10_000
    assert len(set(rows % cycle)) > 0.9 * cycle


def test_a_sample_is_the_same_however_a_column_is_chunked():
    whole = pa.array(range(1000))
    cut = pa.chunked_array([whole[:3], whole[3:3], whole[3:700], whole[700:]])
    assert arrow.sample(cut, 50).to_pylist() == arrow.spread_rows(1000, 50).tolist()
