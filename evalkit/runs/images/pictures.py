"""The pictures of a run, wherever they are kept. Only those that are asked for are decoded."""

import os
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple, TypeGuard

import numpy as np
import pyarrow.compute as pc
from PIL import Image
lazy import pyarrow as pa

from evalkit.files import PICTURE_SUFFIXES
from evalkit.progress import track
from evalkit.runs import arrow
from evalkit.runs.images import codec
from evalkit.runs.images.pixels import Style
from evalkit.runs.images.stores import ArrayStore, Chunk, ColumnStore, Item, ParquetStore, Store
from evalkit.runs.paths import ABSOLUTE, last_steps, without_host

THREADS = min(os.cpu_count() or 1, 8)
_TICK = 64  # rows to a step of the progress bar
_SAMPLE = 16  # rows that stand for all, when asking what kind of pictures these are


class Decoded(NamedTuple):
    """Pictures of one shape."""

    places: np.ndarray  # among the rows that were asked for
    pixels: np.ndarray  # (n, H, W, 1 or 3) uint8
    sizes: np.ndarray  # (n, 2): width and height before any shrinking


@dataclass(frozen=True)
class Pictures:
    """A picture for each row. One that is missing, damaged, remote or too large loads as None."""

    store: Store
    rows: np.ndarray | None = None  # positions in the store, if not all of them

    def __len__(self) -> int:
        return len(self.store if self.rows is None else self.rows)

    def subset(self, rows: np.ndarray) -> Pictures:
        """The pictures at these positions. Nothing is read."""
        return replace(self, rows=self._stored(rows))

    def _stored(self, rows: Any) -> np.ndarray:
        rows = np.asarray(rows, np.intp)
        return rows if self.rows is None else self.rows[rows]

    def decoded(
        self, rows: Any, size: int = codec.THUMBNAIL, task: str = "Loading pictures"
    ) -> Iterator[Decoded]:
        """The readable pictures at any positions, at most `size` pixels a side, a bounded few at a time."""
        stored = self._stored(rows)
        order = np.argsort(stored, kind="stable")
        ticks = track(range(len(order) // _TICK), task, len(order) // _TICK)
        done = 0
        with ThreadPoolExecutor(THREADS) as threads:
            for chunk in self.store.chunks(stored[order]):
                for places, pixels, sizes in _decode(chunk, size, threads):
                    yield Decoded(order[done + places], pixels, sizes)
                start, done = done, done + len(chunk.items)
                for _ in range(start // _TICK, done // _TICK):
                    next(ticks)

    def in_bulk(self, rows: np.ndarray) -> bool:
        """Whether these rows come as arrays of small pictures, with nothing to decode one by one."""
        return all(
            _is_ready(chunk.items, codec.THUMBNAIL)
            for chunk in self.store.chunks(np.sort(self._stored(rows)))
        )

    def _each(self, rows: Any, size: int) -> Iterator[tuple[int, Image.Image]]:
        for places, pixels, _ in self.decoded(rows, size):
            yield from zip(places.tolist(), map(codec.as_image, pixels), strict=True)

    def load(self, rows: Any, size: int = codec.THUMBNAIL) -> list[Image.Image | None]:
        """Grey or RGB pictures for these rows, in their order. They are shrunk to `size`, never enlarged."""
        images = dict(self._each(rows, size))
        return [images.get(place) for place in range(len(rows))]

    def data_uris(self, rows: Any, size: int = codec.THUMBNAIL) -> list[str | None]:
        """Like `load`, but encoded for a page."""
        uris = {place: codec.data_uri(image) for place, image in self._each(rows, size)}
        return [uris.get(place) for place in range(len(rows))]

    def names(self, rows: Any) -> list[str | None]:
        """The rows' file names, with their folders only where these lie inside the run."""
        stored, order = np.unique(self._stored(rows), return_inverse=True)
        paths = pc.replace_substring(without_host(arrow.from_strings(self.store.paths(stored))), "\\", "/")
        names = last_steps(paths, pattern=rf"{ABSOLUTE}|^/|/\.\./")
        return [name or None for name in arrow.take(names, order).to_pylist()]

    def sample(self) -> np.ndarray:
        """A few rows from the start, which are cheap to read."""
        return np.unique(np.linspace(0, min(len(self), 256) - 1, min(len(self), _SAMPLE)).astype(np.intp))

    def describe(self) -> str | None:
        """Such as "32 × 32 colour pictures", judged from a sample; None if none of it is readable."""
        groups = list(self.decoded(self.sample()))
        if not groups:
            return None
        kind = "colour" if any(group.pixels.shape[3] == 3 for group in groups) else "grey"
        sizes = {(width, height) for group in groups for width, height in group.sizes.tolist()}
        if self.store.shrunk and any(max(size) == codec.THUMBNAIL for size in sizes):
            return f"{kind} pictures"  # a thumbnail does not tell the size that the model saw
        if len(sizes) > 1:
            return f"{kind} pictures of several sizes"
        return "{} × {} {} pictures".format(*sizes.pop(), kind)


def _is_ready(items: Any, size: int) -> TypeGuard[np.ndarray]:
    return isinstance(items, np.ndarray) and max(items.shape[1:3]) <= size


def _decode(chunk: Chunk, size: int, threads: ThreadPoolExecutor) -> Iterator[Decoded]:
    items, levels = chunk
    if _is_ready(items, size):
        sizes = np.broadcast_to(items.shape[2:0:-1], (len(items), 2))
        groups = [Decoded(np.arange(len(items)), items, sizes)]
    else:
        with warnings.catch_warnings(action="ignore"):  # Pillow's, about pictures that get a placeholder
            groups = _by_shape(_decode_each(items, size, threads))
    for group in groups:
        yield group if levels is None else group._replace(pixels=levels[group.pixels])


def _decode_each(items: Any, size: int, threads: ThreadPoolExecutor) -> list[Any]:
    """Threads only contend over tiny pictures, so the first one decides whether to use them."""
    first = _decode_one(items[0], size)
    tiny = first is not None and max(first[1]) <= codec.TINY
    return [first, *(map if tiny else threads.map)(_decode_one, items[1:], repeat(size))]


def _decode_one(item: Item | np.ndarray, size: int) -> tuple[np.ndarray, tuple[int, int]] | None:
    if isinstance(item, np.ndarray):
        return codec.as_pixels(codec.thumbnail(codec.as_image(item), size)), (item.shape[1], item.shape[0])
    found = None if item is None else codec.decode(item, size)
    return None if found is None else (codec.as_pixels(found[0]), found[1])


def _by_shape(decoded: list[Any]) -> list[Decoded]:
    groups: dict[tuple[int, ...], list[Any]] = {}
    for place, found in enumerate(decoded):
        if found is not None:
            groups.setdefault(found[0].shape, []).append((place, *found))
    return [Decoded(*map(np.array, zip(*group, strict=True))) for group in groups.values()]


def from_array(array: np.ndarray, mean: Any = None, std: Any = None, layout: str | None = None) -> Pictures:
    """Pictures from (N, H, W), (N, C, H, W) or (N, H, W, C) numbers.

    `mean` and `std` undo a normalisation. Floats without them share one range, taken from the whole array.
    """
    return Pictures(ArrayStore(array, Style(mean, std, layout)))


def from_column(column: pa.Array | pa.ChunkedArray, base: Path) -> Pictures | None:
    """Pictures from paths that start at `base`, encoded bytes, or structs of `bytes` and `path`.

    None when the values are not pictures. Paths to pictures that are absent still count.
    """
    return _if_pictures(ColumnStore(column, base)) if ColumnStore.holds(column.type) else None


def from_parquet(files: Sequence[Path], column: str, base: Path) -> Pictures | None:
    """Like `from_column`, for a column that stays on disk. Rows of a file without it have no picture."""
    store = ParquetStore(files, column, base)
    return _if_pictures(store) if store.groups else None


def _if_pictures(store: ColumnStore | ParquetStore) -> Pictures | None:
    pictures, rows = Pictures(store), store.first_filled(_SAMPLE)
    named = any((name or "").lower().endswith(PICTURE_SUFFIXES) for name in pictures.names(rows))
    return pictures if named or list(pictures.decoded(rows)) else None
