"""Arrays as one string, so that a logger's state stays plain values however large it is."""

import base64
import io
from collections.abc import Mapping
from zipfile import BadZipFile

import numpy as np


def pack(arrays: Mapping[str, np.ndarray]) -> str:
    """An .npz file, in Base64."""
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, **arrays)
    return base64.b64encode(file.getbuffer()).decode()


def unpack(text: str) -> dict[str, np.ndarray]:
    """The arrays that gave this text. Raises ValueError if none could have."""
    try:
        with np.load(io.BytesIO(base64.b64decode(text)), allow_pickle=False) as arrays:
            return dict(arrays)
    except (BadZipFile, EOFError) as error:
        raise ValueError("its scores are damaged") from error
