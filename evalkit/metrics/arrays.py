"""Whatever array a user holds, as NumPy. Neither torch nor pandas is imported to do it."""

import sys
from collections.abc import Callable, Iterator, Sequence
from functools import wraps
from typing import Any

import numpy as np

from evalkit.errors import InputError


def is_tensor(x: object) -> bool:
    """Whether `x` is a torch tensor. It cannot be one unless torch is loaded already."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(x, torch.Tensor)


def never_compiled[**P](method: Callable[P, None]) -> Callable[P, None]:
    """Keep `torch.compile` out of a method. It would compile it again for each change in the object's state."""

    @wraps(method)
    def eager(*args: P.args, **kwargs: P.kwargs) -> None:
        compiler = sys.modules.get("torch.compiler")
        if compiler is not None and compiler.is_dynamo_compiling():
            compiler.disable(method)(*args, **kwargs)
        else:
            method(*args, **kwargs)

    return eager


def to_numpy(x: Any, classes: Sequence[Any] = ()) -> np.ndarray:
    """`x` as a NumPy array in main memory. It may share memory with `x`: copy whatever you keep.

    Takes scalars, lists, pandas and Arrow objects, SciPy's sparse arrays, tensors on any device, and
    anything with ``__array__`` or ``__dlpack__``. Floats that NumPy lacks, such as bfloat16, become
    float32. A list that holds text becomes an object array, so that a number among it stays a number.
    A DataFrame whose columns are named after the `classes` gives them in that order.
    """
    if type(x) is np.ndarray and x.dtype.kind != "V":
        return x
    if is_tensor(x):
        return _from_tensor(x)
    if isinstance(x, list | tuple | Iterator):
        return _from_list(list(x) if isinstance(x, Iterator) else x)
    if hasattr(x, "toarray"):
        return x.toarray()
    if hasattr(x, "__cuda_array_interface__") and hasattr(x, "get"):  # CuPy refuses an implicit copy
        return x.get()
    if hasattr(x, "__dlpack__") and not hasattr(x, "__array__"):
        return np.from_dlpack(x)
    if hasattr(x, "mask") and isinstance(x, np.ma.MaskedArray) and np.ma.is_masked(x):
        raise InputError("Got a masked array with masked entries. Drop those rows, or fill them in.")
    if _has_class_columns(x, classes):
        x = x[list(classes)]
    array = np.asarray(x)
    if array.dtype == object and array.ndim == 2 and _is_numeric_frame(x):  # pandas' nullable types
        return x.to_numpy(float, na_value=np.nan)
    return array.astype(np.float32) if array.dtype.name.startswith(("bfloat", "float8")) else array


def _has_class_columns(x: Any, classes: Sequence[Any]) -> bool:
    header = list(getattr(x, "columns", ()))
    if len(header) != len(classes) or not all(isinstance(name, str | int) for name in header):
        return False
    # 0, 1, 2 and so on is what pandas calls columns that have no names.
    return header != list(range(len(header))) and set(header) == set(classes) and header != list(classes)


def _is_numeric_frame(x: Any) -> bool:
    return hasattr(x, "iloc") and all(dtype.kind in "biuf" for dtype in x.dtypes)


def _from_tensor(tensor: Any) -> np.ndarray:
    # A training loop's tensors are dealt with first, since an exception costs more than counting a batch.
    if tensor.requires_grad:
        tensor = tensor.detach()
    if tensor.dtype is sys.modules["torch"].bfloat16:
        tensor = tensor.cpu().float()
    try:
        return tensor.numpy()
    except TypeError, RuntimeError:  # on a device, sparse, or float8
        tensor = tensor.cpu().to_dense()
    return (tensor.float() if str(tensor.dtype).startswith("torch.float8") else tensor).numpy(force=True)


def _from_list(items: list | tuple) -> np.ndarray:
    if items and isinstance(items[0], str):
        return np.array(items, dtype=object)
    if items and is_tensor(items[0]):
        items = [to_numpy(item) for item in items]
    try:
        array = np.asarray(items)
    except ValueError as error:
        raise InputError(
            "Expected rows of one length, got a ragged list. Pad the rows, or log them one at a time."
        ) from error
    return np.array(items, dtype=object) if array.dtype.kind in "US" else array
