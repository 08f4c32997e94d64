"""Turn a user's picture into what a model was trained on: its size, polarity and scale."""

from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image, ImageFilter, ImageOps
lazy from scipy.ndimage import label

from evalkit import InputError
from evalkit.pictures import eight_bit, open_image, upright

from .data import Preprocessing

DETAIL = 8  # shapes are fitted at this many times the model's size, so that strokes can be measured
SPECK = 0.1  # of the largest piece of ink
UNREADABLE = (OSError, SyntaxError, ValueError, Image.DecompressionBombError)


def open_picture(source: Path | IO[bytes], name: str) -> Image.Image:
    """An upright 8-bit RGB picture, with white behind anything transparent."""
    try:
        with open_image(source) as stored:
            # A large JPEG decodes several times faster at a fraction of its size.
            stored.draft(None, (448, 448))
            picture = upright(stored).copy()  # which outlives the file
    except UNREADABLE as error:
        raise unreadable(name, error) from error
    return eight_bit(picture).convert("RGB")


def unreadable(name: str, error: Exception) -> InputError:
    reason = "it has too many pixels" if isinstance(error, Image.DecompressionBombError) else None
    reason = reason or getattr(error, "strerror", None) or "it is damaged, or not a picture"
    return InputError(f"Cannot read {name}: {reason.lower()}. Give a PNG, JPEG or similar file.")


def prepare(picture: Image.Image, preprocessing: Preprocessing) -> np.ndarray:
    """The model's uint8 pixels (size, size, channels) for an RGB picture of any size.

    A photograph gives its central square. A shape on a plain ground gets the training pictures'
    polarity and, unless it has their size already, is cropped, scaled and centred as they were.
    """
    size = (preprocessing.size, preprocessing.size)
    if not preprocessing.ink:
        return np.asarray(ImageOps.fit(picture, size, Image.Resampling.BICUBIC))
    ink = _light_on_dark(np.asarray(picture.convert("L")), preprocessing)
    if ink.shape != size:
        ink = _fit(ink, preprocessing)
    pixels = ink if preprocessing.ink == "light" else 255 - ink
    return np.rint(pixels * (preprocessing.white / 255)).astype(np.uint8)[..., None]


def text_drawing(text: str, name: str, preprocessing: Preprocessing) -> np.ndarray:
    """The pixels of a drawing in which # is ink and . is paper. Spaces and empty lines are ignored."""
    rows = [row for line in text.splitlines() if (row := "".join(line.split()))]
    size = preprocessing.size
    for number, row in enumerate(rows, 1):
        if len(row) != size or set(row) - set("#."):
            raise InputError(f"{name}, row {number}: expected {size} of # and ., but found {row[:20]!r}.")
    if len(rows) != size:
        raise InputError(f"{name}: expected {size} rows of # and ., but found {len(rows)}.")
    return (np.array([list(row) for row in rows]) == "#")[..., None] * np.uint8(preprocessing.white)


def _border(grey: np.ndarray) -> np.ndarray:
    return np.concatenate([grey[0], grey[-1], grey[:, 0], grey[:, -1]])


def _light_on_dark(grey: np.ndarray, preprocessing: Preprocessing) -> np.ndarray:
    """Take the border for the ground, and leave the training polarity alone unless it plainly differs."""
    ink = grey if preprocessing.ink == "light" else 255 - grey
    middle = (int(ink.min()) + int(ink.max())) / 2
    inked_border = np.mean(_border(ink) > middle)
    if preprocessing.speckled:
        # Heavy speckle darkens most of the border too, and leaves no more than a few pixels of paper.
        reverse = inked_border == 1 and np.count_nonzero(ink < middle) > 2 * preprocessing.size
    else:
        reverse = inked_border > 0.7 or ink.min() == ink.max() > 127
    return 255 - ink if reverse else ink


def _fit(ink: np.ndarray, preprocessing: Preprocessing) -> np.ndarray:
    size, side = preprocessing.size, preprocessing.size * DETAIL
    ground, strongest = float(np.median(_border(ink))), float(ink.max())
    if strongest - ground < 16:
        return np.full((size, size), round(ground), np.uint8)
    levels = np.clip((np.arange(256) - ground) / (strongest - ground), 0, 1)
    if preprocessing.stroke:
        levels = np.clip(3 * levels - 1, 0, 1)  # handwriting is ink or paper; the rest is shadow and grain
    pixels = np.rint(255 * levels).astype(np.uint8)[ink]
    shape = Image.fromarray(pixels if preprocessing.speckled else _without_specks(pixels))
    shape = shape.crop(shape.point(lambda value: 255 * (value > 24)).getbbox())
    shape = _scale(shape, preprocessing)
    if preprocessing.stroke and _is_strokes(shape):
        shape = _scale(_thicken(shape, preprocessing.stroke * DETAIL), preprocessing)
    if preprocessing.narrow:
        shape = _scale(_upright(shape), preprocessing)
    canvas = Image.new("L", (side, side))
    canvas.paste(shape, _corner(shape, side, by_mass=bool(preprocessing.stroke)))
    return np.asarray(canvas.reduce(DETAIL))


def _without_specks(ink: np.ndarray) -> np.ndarray:
    """A stray dot would widen the box that the shape is fitted to."""
    pieces, _ = label(ink > 24, structure=np.ones((3, 3)))
    sizes = np.bincount(pieces.ravel())
    is_speck = sizes < SPECK * sizes[1:].max()
    is_speck[0] = False  # the ground
    return np.where(is_speck[pieces], 0, ink)


def _scale(shape: Image.Image, preprocessing: Preprocessing) -> Image.Image:
    factor = preprocessing.box * DETAIL / (shape.height if preprocessing.narrow else max(shape.size))
    width, height = (max(1, round(length * factor)) for length in shape.size)
    width = min(width, DETAIL * (preprocessing.narrow or preprocessing.box))
    return shape.resize((width, height), Image.Resampling.BILINEAR)


def _is_strokes(shape: Image.Image) -> bool:
    """Whether the ink is in a few pieces. Scattered specks, if widened, would pass for handwriting."""
    pieces, _ = label(np.asarray(shape) > 0, structure=np.ones((3, 3)))
    sizes = np.bincount(pieces.ravel(), minlength=2)[1:]
    return bool(sizes.max() >= sizes.sum() / 3)


def _thicken(shape: Image.Image, width: float) -> Image.Image:
    """Widen thin strokes to `width`. A long stroke's width is twice its area over its outline."""
    shape = ImageOps.autocontrast(ImageOps.expand(shape, 1))
    ink = np.asarray(shape) / 255
    outline = np.hypot(np.diff(ink, axis=0)[:, 1:], np.diff(ink, axis=1)[1:]).sum()
    radius = round((width - 2 * ink.sum() / max(outline, 1)) / 2)
    if radius > 0:
        shape = ImageOps.expand(shape, radius).filter(ImageFilter.MaxFilter(2 * radius + 1))
    return shape.crop(shape.getbbox())


def _upright(shape: Image.Image) -> Image.Image:
    """Shear until the ink's left ends in the top and bottom rows line up, as in scikit-learn's digits.

    Without this, the digit reader takes four in ten sevens that have no crossbar for threes.
    """
    ink, (width, height) = np.asarray(shape) > 76, shape.size
    top, bottom = (int(rows.any(axis=0).argmax()) for rows in (ink[:DETAIL], ink[-DETAIL:]))
    shear = (1, (bottom - top) / height, -width, 0, 1, 0)
    shape = shape.transform((3 * width, height), Image.Transform.AFFINE, shear, Image.Resampling.BILINEAR)
    return shape.crop(shape.getbbox())


def _corner(shape: Image.Image, side: int, by_mass: bool) -> tuple[int, int]:
    """Where to put `shape` so that its middle, or its centre of mass as in MNIST, is the canvas's."""
    ink = np.asarray(shape, dtype=float) + 1e-9 if by_mass else np.ones(shape.size[::-1])
    left, top = (
        round(np.clip(side / 2 - np.average(np.arange(len(mass)) + 0.5, weights=mass), 0, side - len(mass)))
        for mass in (ink.sum(axis=0), ink.sum(axis=1))
    )
    return left, top
