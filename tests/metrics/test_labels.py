import numpy as np
import pytest
from numpy.testing import assert_array_equal

from evalkit.metrics.labels import as_labels


@pytest.mark.parametrize("dtype", ["U", ">U12", "S", "O", "T"])
def test_text_is_numbered_faithfully(dtype):
    # So many names that some must share a hash bucket.
    numbers = np.random.default_rng(0).integers(0, 10**9, 15_000)
    text = np.tile(numbers, (2, 2)).astype(str)
    names, codes = as_labels(text.astype(dtype).T, "target")
    assert len(names) == len(set(numbers))
    assert_array_equal(np.array(names)[codes], text.T)


def test_numbers_held_as_objects_are_integers():
    labels = as_labels(np.array([2, 1.0, np.int8(0), True], object), "target")
    assert (labels.dtype.kind, labels.tolist()) == ("i", [2, 1, 0, 1])
