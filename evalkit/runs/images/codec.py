"""Single pictures to and from bytes. Whatever is decoded comes back upright, small and without metadata."""

import io
from base64 import b64encode
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from evalkit.pictures import eight_bit, open_image, upright

THUMBNAIL = 128  # the longest side that is stored or analysed
TINY = 64  # up to this side single pixels show, so they are stored exactly
MOST_PIXELS = 64_000_000  # to decode for one picture; a JPEG is reduced first

UNREADABLE = (OSError, SyntaxError, ValueError)  # Pillow reads a file only when its pixels are wanted

# Commonest first, which spares loading Pillow's other plugins. None of these starts a program, as EPS would.
FORMATS = ("PPM", "JPEG", "PNG", "GIF", "BMP", "WEBP", "TIFF", "JPEG2000", "AVIF")


def decode(source: bytes | Path, size: int) -> tuple[Image.Image, tuple[int, int]] | None:
    """A picture of at most `size` pixels a side and its full width and height, or None if unreadable."""
    try:
        if isinstance(source, Path) and not source.is_file():  # a pipe or a device would never end
            return None
        with open_image(source if isinstance(source, Path) else io.BytesIO(source), FORMATS) as image:
            width, height = image.size
            image.draft(None, _fitted(image.size, size))
            if image.width * image.height > MOST_PIXELS:
                return None
            small = thumbnail(image, size)
    except Exception:  # decoders raise errors of every kind on damaged files
        return None
    turned = small.width != small.height and (small.width > small.height) != (width > height)
    return small, ((height, width) if turned else (width, height))


def thumbnail(image: Image.Image, size: int) -> Image.Image:
    """A grey or RGB copy of at most `size` pixels a side, with its EXIF rotation applied."""
    image = eight_bit(upright(image))
    image = image.resize(_fitted(image.size, size), Image.Resampling.BICUBIC, reducing_gap=2)
    image.info = {}
    return image


def _fitted(shape: tuple[int, int], size: int) -> tuple[int, int]:
    scale = min(size / max(shape), 1)
    return max(round(shape[0] * scale), 1), max(round(shape[1] * scale), 1)


def as_image(pixels: np.ndarray) -> Image.Image:
    """One (H, W, 1 or 3) uint8 picture, for Pillow."""
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def as_pixels(image: Image.Image) -> np.ndarray:
    """A grey or RGB picture as (H, W, 1 or 3)."""
    return np.asarray(image).reshape(image.height, image.width, -1)


def _saved(image: Image.Image, kind: str, **options: Any) -> bytes:
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def data_uri(image: Image.Image) -> str:
    """A thumbnail for a page. Tiny pictures will be magnified, so they get the more faithful encodings."""
    side = max(image.size)
    if side <= (TINY if image.mode == "L" else 16):
        kind, options = "png", {}
    elif side <= TINY:
        kind, options = "jpeg", {"quality": 95, "subsampling": 0, "optimize": True}
    else:
        kind, options = "jpeg", {"quality": 80, "optimize": True}
    return encoded_uri(image, kind, **options)


def encoded_uri(image: Image.Image, kind: str, **options: Any) -> str:
    """`image` as a data URI, in the format `kind`."""
    return f"data:image/{kind};base64,{b64encode(_saved(image, kind, **options)).decode()}"


def stored(image: Image.Image) -> bytes:
    """A picture as a run holds it: exact if it is tiny, or else a JPEG thumbnail."""
    small = thumbnail(image, THUMBNAIL)
    return _saved(small, "PPM") if max(small.size) <= TINY else _saved(small, "JPEG", quality=90)


def lossless(image: Image.Image | None) -> bytes | None:
    """A picture of any mode as a PGM or PPM file of its full size; None if it is missing or damaged."""
    try:
        return _saved(eight_bit(upright(image)), "PPM") if isinstance(image, Image.Image) else None
    except UNREADABLE:
        return None


def netpbm_header(height: int, width: int, channels: int) -> bytes:
    return b"P%d\n%d %d\n255\n" % (5 if channels == 1 else 6, width, height)


def pack(pixels: np.ndarray) -> np.ndarray:
    """(N, H, W, 1 or 3) pictures as N rows of bytes, each a whole PGM or PPM file."""
    header = np.frombuffer(netpbm_header(*pixels.shape[1:]), np.uint8)
    files = np.empty((len(pixels), len(header) + int(np.prod(pixels.shape[1:]))), np.uint8)
    files[:, : len(header)] = header
    files[:, len(header) :] = pixels.reshape(len(pixels), -1)
    return files


def unpack(files: np.ndarray) -> np.ndarray | None:
    """The reverse of `pack`, as a view; None unless all the rows are such files, of one shape."""
    words = files[0, :24].tobytes().split(maxsplit=3)
    if len(words) < 4 or not (words[1].isdigit() and words[2].isdigit()):
        return None
    shape = int(words[2]), int(words[1]), 1 if words[0] == b"P5" else 3
    header = np.frombuffer(netpbm_header(*shape), np.uint8)
    if 0 in shape or files.shape[1] != len(header) + shape[0] * shape[1] * shape[2]:
        return None
    alike = (files[:, : len(header)] == header).all()
    return files[:, len(header) :].reshape(len(files), *shape) if alike else None
