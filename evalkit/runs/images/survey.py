"""One pass over a split's pictures, for their fingerprints and simple traits."""

import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from PIL import Image

from evalkit.runs.blocks import THREADS
from evalkit.runs.images.pictures import Decoded, Pictures
from evalkit.runs.images.pixels import Range, releveling

# A fingerprint is part of the run format (docs/runs.md): a grey sketch, the colour of each quarter, and a
# checksum of the pixels. All zeros means that the picture was unreadable.
SIDE = 12
GREY = slice(0, SIDE * SIDE)
COLOUR = slice(GREY.stop, GREY.stop + 8)
CHECKSUM = slice(COLOUR.stop, COLOUR.stop + 4)
WIDTH = CHECKSUM.stop

# A sketch has four planes on the same grid: the grey level; half of red less green, and of blue less green,
# both about 128; and detail, which is the mean step between neighbouring pixels, doubled.
PLANES = 4

TRAITS = ("brightness", "contrast", "sharpness", "size")
_BUDGET, _SECONDS_A_FILE, _SECONDS_A_PIXEL = 1.5, 200e-6, 8e-9
_VALUES = 1 << 18  # pixels worked on at a time, which stay in the processor's cache


@dataclass(frozen=True)
class Survey:
    hashes: np.ndarray  # (N, WIDTH) uint8 fingerprints
    # NaN where unreadable. The grey level's mean (brightness), its standard deviation (contrast) and its root
    # mean square step between neighbours (sharpness), of white = 1; and the longer side in pixels (size).
    traits: dict[str, np.ndarray]
    readable: np.ndarray
    sketches: np.ndarray | None = None  # (N, PLANES, SIDE * SIDE) uint8, for the search for shortcuts


def survey(pictures: Pictures, sketched: bool = True) -> Survey:
    """Look at every picture once, as a thumbnail. Memory grows by 170 bytes a row, or 750 if `sketched`."""
    sketches = np.zeros((len(pictures), PLANES, SIDE * SIDE), np.uint8) if sketched else None
    hashes = np.zeros((len(pictures), WIDTH), np.uint8)
    traits = np.full((len(TRAITS), len(pictures)), np.nan, np.float32)

    def fill(piece: Decoded) -> None:
        places, pixels, sizes = piece.places, np.ascontiguousarray(piece.pixels), piece.sizes
        grey = _grey(pixels)
        hashes[places] = _fingerprints(pixels, grey)
        traits[:, places] = *_tones(grey), sizes.max(1)
        if sketches is not None:
            sketches[places, 0] = hashes[places, GREY]
            sketches[places, 1:] = _colour_and_detail(pixels, grey)

    with ThreadPoolExecutor(THREADS) as threads:
        for group in pictures.decoded(np.arange(len(pictures)), task="Checking pictures"):
            list(threads.map(fill, _pieces(group)))
    return Survey(hashes, dict(zip(TRAITS, traits, strict=True)), ~np.isnan(traits[0]), sketches)


def releveled(prints: np.ndarray, stored: Range, shown: Range) -> np.ndarray:
    """Fingerprints of pixels stored under one range, as they would be under a wider one, checksums apart."""
    result, grey = prints.copy(), prints[:, GREY]
    result[:, GREY] = releveling(stored, shown).take(grey)
    result[:, COLOUR] = (prints[:, COLOUR] - 128.0) * (np.ptp(stored) / np.ptp(shown)) + 128.5
    return result * prints.any(1, keepdims=True)


def costly(pictures: Pictures) -> bool:
    """Whether a survey would take more than a second or two.

    It is estimated from a sample's sizes and never timed, so that one run always gets the same answer.
    """
    rows = pictures.sample()
    areas = [area for group in pictures.decoded(rows) for area in group.sizes.prod(1).tolist()]
    each = sum(areas) / max(len(areas), 1) * _SECONDS_A_PIXEL
    return len(pictures) * (each if pictures.in_bulk(rows) else each + _SECONDS_A_FILE) > _BUDGET


def _pieces(group: Decoded) -> Iterator[Decoded]:
    step = max(_VALUES // group.pixels[0, ..., 0].size, 1)
    for start in range(0, len(group.places), step):
        yield Decoded(*(values[start : start + step] for values in group))


def _grey(pixels: np.ndarray) -> np.ndarray:
    """(n, H, W) float32 luma. Pillow converts the pictures as one tall image, faster than NumPy can."""
    n, height, width, channels = pixels.shape
    if channels == 3:
        pixels = np.asarray(Image.fromarray(pixels.reshape(n * height, width, 3)).convert("L"))
    return pixels.reshape(n, height, width).astype(np.float32)


@lru_cache(512)
def _areas(length: int, cells: int) -> np.ndarray:
    """(cells, length) weights that average a line of pixels over equal cells."""
    edges = np.arange(cells + 1) * length / cells
    covered = np.clip(edges[:, None] - np.arange(length), 0, 1)
    return (np.diff(covered, axis=0) * cells / length).astype(np.float32)


def _shrunk(planes: np.ndarray, cells: int) -> np.ndarray:
    """(n, H, W) as (n, cells, cells) means."""
    n, height, width = planes.shape
    return (
        (_areas(height, cells) @ planes)
        .reshape(-1, width)
        .dot(_areas(width, cells).T)
        .reshape(n, cells, cells)
    )


def _fingerprints(pixels: np.ndarray, grey: np.ndarray) -> np.ndarray:
    n = len(pixels)
    prints = np.empty((n, WIDTH), np.uint8)
    prints[:, GREY] = _shrunk(grey, SIDE).reshape(n, -1) + 0.5
    prints[:, COLOUR] = 128 if pixels.shape[3] == 1 else _colours(pixels)
    prints[:, CHECKSUM] = np.fromiter(map(zlib.crc32, pixels), "<u4", n).view(np.uint8).reshape(n, 4)
    return prints


def _colours(pixels: np.ndarray) -> np.ndarray:
    """Half of red less green, and of blue less green, about 128, in each quarter: (n, 8)."""
    n, height, width, _ = pixels.shape
    halves = _areas(height, 2) @ pixels.reshape(n, height, -1).astype(np.float32)
    quarters = _areas(width, 2) @ halves.reshape(n, 2, width, 3)
    return np.minimum((quarters[..., ::2] - quarters[..., 1:2]).reshape(n, 8) / 2 + 128.5, 255)


@lru_cache(512)
def _colour_weights(width: int) -> np.ndarray:
    """(3 * width, 2 * SIDE): takes a line of RGB pixels to its cells' two colour differences."""
    differences = np.array([[0.5, -0.5, 0], [0, -0.5, 0.5]], np.float32)
    return np.einsum("cx,pk->xkpc", _areas(width, SIDE), differences).reshape(3 * width, 2 * SIDE)


def _colour_and_detail(pixels: np.ndarray, grey: np.ndarray) -> np.ndarray:
    """A sketch's last three planes: (n, 3, SIDE * SIDE)."""
    n, height, width = grey.shape
    planes = np.full((n, 3, SIDE, SIDE), 128, np.float32)
    if pixels.shape[3] == 3:
        bands = _areas(height, SIDE) @ pixels.reshape(n, height, -1).astype(np.float32)
        colours = bands.reshape(n * SIDE, -1) @ _colour_weights(width)
        planes[:, :2] += colours.reshape(n, SIDE, 2, SIDE).transpose(0, 2, 1, 3)
    flat, steps = grey.reshape(n, -1), np.zeros((n, grey[0].size), np.float32)
    steps[:, :-1] = np.abs(np.diff(flat))
    steps[:, width - 1 :: width] = 0  # from the end of one line to the start of the next
    steps[:, :-width] += np.abs(flat[:, width:] - flat[:, :-width])
    planes[:, 2] = _shrunk(steps.reshape(grey.shape), SIDE)
    return np.minimum(planes + 0.5, 255).reshape(n, 3, -1)


def _tones(grey: np.ndarray) -> np.ndarray:
    """Brightness, contrast and sharpness: (3, n). Each picture is one long row, along which NumPy is fast."""
    n, height, width = grey.shape
    flat = grey.reshape(n, -1)
    mean = flat.mean(1)
    deviations, down, across = flat - mean[:, None], flat[:, width:] - flat[:, :-width], np.diff(flat)
    across[:, width - 1 :: width] = 0  # from the end of one line to the start of the next
    steps = (np.vecdot(down, down) + np.vecdot(across, across)) / max(2 * height * width - height - width, 1)
    return (
        np.array([mean, np.sqrt(np.vecdot(deviations, deviations) / (height * width)), np.sqrt(steps)]) / 255
    )
