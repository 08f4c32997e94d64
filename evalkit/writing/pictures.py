"""Turn the pictures and paths that a user logs into a part's `image` column."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from itertools import accumulate
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import pyarrow as pa
from PIL import Image

from evalkit.errors import InputError, check_length
from evalkit.metrics.arrays import to_numpy
from evalkit.runs.arrow import from_bytes, from_strings
from evalkit.runs.images import codec
from evalkit.runs.images.pictures import THREADS
from evalkit.runs.images.pixels import Range, Style, extent, shown_range

_VALUES = 1 << 20  # converted at a time: few enough to stay in cache, and enough to outweigh the calls


class PictureEncoder:
    """Encodes one run's pictures. The range of unscaled numbers can only widen as batches come."""

    def __init__(self, run: Path, style: Style) -> None:
        self.style = style
        self._prefix = lru_cache(4096)(partial(_folder_prefix, run))

    def column(self, images: Any, paths: Any, n: int, earlier: Range | None) -> tuple[Any, Range | None]:
        """Structs of `bytes` and `path` for `n` rows; and if they need a range, the `earlier` one made to fit."""
        encoded, shown = [pa.nulls(n, pa.binary())], None
        if images is not None:
            groups = self._groups(images, n)
            check_length("images", sum(len(g) if isinstance(g, np.ndarray) else 1 for g in groups), n)
            for group in groups:
                if isinstance(group, np.ndarray) and self.style.needs_range(group):
                    shown = shown_range(*extent(group, shown or earlier))
            encoded = [piece for group in groups for piece in self._encode(group, shown)]
        named = pa.nulls(n, pa.string()) if paths is None else self.paths(paths, n)
        starts = accumulate(map(len, encoded), initial=0)
        structs = [
            pa.StructArray.from_arrays([piece, named.slice(start, len(piece))], ["bytes", "path"])
            for piece, start in zip(encoded, starts, strict=False)
        ]
        return pa.chunked_array(structs), shown

    def _groups(self, images: Any, n: int) -> list[Any]:
        """The pictures as (n, H, W, C) arrays, or one at a time where they are not arrays."""
        if isinstance(images, Image.Image | bytes | str | os.PathLike):
            images = [images]
        if not (isinstance(images, list | tuple) and not _is_nested(images)):
            images = to_numpy(images)
            if images.dtype != object or images.ndim == 0:
                alone = n == 1 and (images.ndim == 2 or (images.ndim == 3 and len(images) > 1))
                return [self.style.channels_last(images[None] if alone else images)]
        if any(isinstance(image, str | os.PathLike) for image in images):
            raise InputError("images holds text. Pass file names as paths=, and pixels as images=.")
        return [
            image
            if image is None or isinstance(image, Image.Image | bytes)
            else self.style.channels_last(to_numpy(image)[None])
            for image in images
        ]

    def _encode(self, group: Any, shown: Range | None) -> list[pa.Array]:
        if not isinstance(group, np.ndarray):
            return [from_bytes([_stored(group)])]
        step = max(_VALUES // group[0].size, 1)
        pieces = [group[start : start + step] for start in range(0, len(group), step)]
        if max(group.shape[1:3]) <= codec.TINY:
            return [from_bytes(codec.pack(self.style.to_bytes(piece, shown))) for piece in pieces]
        with ThreadPoolExecutor(THREADS) as threads:
            return list(threads.map(lambda piece: _thumbnails(self.style.to_bytes(piece, shown)), pieces))

    def paths(self, paths: Any, n: int) -> pa.Array:
        """`n` paths as the run stores them."""
        paths = [paths] if isinstance(paths, str | os.PathLike) else list(np.ravel(to_numpy(paths)))
        check_length("paths", len(paths), n)
        if not all(path is None or isinstance(path, str | os.PathLike) for path in paths):
            raise InputError("Expected a file name, a Path or None in paths for every row.")
        here = Path.cwd()
        return from_strings([None if path is None else self._path(os.fspath(path), here) for path in paths])

    def _path(self, path: str, here: Path) -> str:
        folder, name = os.path.split(path)
        return path if "://" in path else self._prefix(here, folder) + name


def _is_nested(images: list | tuple) -> bool:
    """Whether a list is pixels written out, rather than a list of pictures."""
    return bool(images) and isinstance(images[0], list | tuple)


def _folder_prefix(run: Path, here: Path, folder: str) -> str:
    """The path from the run to a folder, ending in a slash. Links are resolved, since `..` ignores them."""
    given = here / folder
    return path_prefix(run, given, given.resolve())


def path_prefix(run: PurePath, given: PurePath, resolved: PurePath) -> str:
    """What to store before a file's name, for a folder as it was `given` and as it is `resolved`.

    A folder on another drive stays as given. Windows resolves a mapped drive to its server's share,
    and a report opens no path that names a server.
    """
    is_same_drive = resolved.drive.lower() == run.drive.lower()
    path = resolved.relative_to(run, walk_up=True) if is_same_drive else given
    return path.as_posix().rstrip("/") + "/" if path.parts else ""


def _stored(image: Image.Image | bytes | None) -> bytes | None:
    """None for a damaged picture, which gets a placeholder in the report rather than ending the evaluation."""
    if isinstance(image, bytes):
        found = codec.decode(image, codec.THUMBNAIL)
        image = None if found is None else found[0]
    try:
        return None if image is None else codec.stored(image)
    except codec.UNREADABLE:
        return None


def _thumbnails(pixels: np.ndarray) -> pa.Array:
    return from_bytes([codec.stored(codec.as_image(picture)) for picture in pixels])
