from array import array

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.sparse import csr_array

from evalkit import InputError
from evalkit.metrics.arrays import to_numpy


class WithArray:
    def __array__(self, dtype=None, copy=None):
        return np.array([2, 0])


class WithDlpack:
    def __dlpack__(self, **options):
        return np.array([2, 0]).__dlpack__(**options)

    def __dlpack_device__(self):
        return 1, 0


@pytest.mark.parametrize(
    "given",
    [
        [2, 0],
        (2, 0),
        range(2, -1, -2),
        iter([2, 0]),
        array("i", [2, 0]),
        np.ma.array([2, 0]),
        pd.Series([2, 0], index=[1, 0]),
        pd.Series([2, 0], dtype="Int64"),
        pd.Categorical([2, 0]),
        pa.chunked_array([[2], [0]]),
        WithArray(),
        WithDlpack(),
    ],
)
def test_containers(given):
    result = to_numpy(given)
    assert (type(result), result.tolist()) == (np.ndarray, [2, 0])


@pytest.mark.parametrize("dtype", ["float64", "Float64", "double[pyarrow]"])
def test_a_frame_of_scores_gives_floats(dtype):
    result = to_numpy(pd.DataFrame({"a": [0.5], "b": [1.5]}, dtype=dtype))
    assert (result.dtype, result.tolist()) == (np.float64, [[0.5, 1.5]])


def test_sparse_arrays():
    assert to_numpy(csr_array([[0, 1]])).tolist() == [[0, 1]]


def test_numbers_among_text_stay_numbers():
    assert to_numpy([1, "1"]).tolist() == [1, "1"]
    assert to_numpy(["1", 1]).tolist() == ["1", 1]


def test_masked_entries_are_refused():
    with pytest.raises(InputError, match="masked"):
        to_numpy(np.ma.array([1, 2], mask=[True, False]))


def test_tensors():
    torch = pytest.importorskip("torch")
    tensor = torch.tensor([0.5, 2.0], requires_grad=True)
    for given in tensor, tensor.bfloat16(), tensor.to(torch.float8_e5m2), tensor.to_sparse(), list(tensor):
        result = to_numpy(given)
        assert (result.dtype, result.tolist()) == (np.float32, [0.5, 2.0])
