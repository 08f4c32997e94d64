"""Pictures of any size, depth and rotation as plain bytes, so that a trainer and its report see the same."""

from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import IO

import numpy as np
from PIL import Image, ImageOps

MOST_JPEG_PIXELS = 500_000_000  # a progressive JPEG takes a few bytes for each, however small it is decoded

_pillow_limit = Lock()


def open_image(source: Path | IO[bytes], formats: tuple[str, ...] | None = None) -> Image.Image:
    """Like `Image.open`, but it also opens a JPEG of up to `MOST_JPEG_PIXELS`, which `draft` can reduce."""
    try:
        return Image.open(source, formats=formats)
    except Image.DecompressionBombError, Image.DecompressionBombWarning:
        # Pillow's limit is one global, so it is raised only while this header is read.
        with _pillow_limit, suppress(Image.UnidentifiedImageError):
            usual, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, MOST_JPEG_PIXELS
            try:
                image = Image.open(source, formats=["JPEG"])
            finally:
                Image.MAX_IMAGE_PIXELS = usual
            if image.width * image.height <= MOST_JPEG_PIXELS:
                return image
            image.close()
        raise


def upright(image: Image.Image) -> Image.Image:
    """`image`, loaded and with its EXIF rotation applied. Damaged EXIF data are ignored."""
    image.load()
    if "exif" in image.info:
        with suppress(Exception):  # Pillow's parser raises errors of many kinds
            return ImageOps.exif_transpose(image)
    return image


def eight_bit(image: Image.Image) -> Image.Image:
    """`image` in mode L or RGB, with white behind anything transparent."""
    if image.mode.startswith(("I", "F")):  # Pillow would clip these at 255
        values = np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0)
        white = _white(image.mode, float(values.max()))
        return Image.fromarray(np.clip(values * (255 / white) + 0.5, 0, 255).astype(np.uint8))
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == mode else image.convert(mode)


def _white(mode: str, peak: float) -> float:
    """The top of the least usual scale that holds `peak`. Stretching each file would hide which are dark."""
    if mode == "F" and peak <= 16:  # filters overshoot 1
        return max(peak, 1)
    scales = (4095, 65535) if mode.startswith("I;16") else (255, 4095, 65535)
    return next((white for white in scales if peak <= white), peak)
