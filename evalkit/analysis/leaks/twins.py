"""The two sides of a duplicate, named and pictured."""

from dataclasses import dataclass

import numpy as np

from evalkit.metrics.label_sets import set_text
from evalkit.runs.images import codec
from evalkit.runs.images.survey import COLOUR, GREY, SIDE
from evalkit.runs.run import Reference, Rows


@dataclass(frozen=True)
class Twin:
    split: str | None
    id: str  # its id, or else its file's name, or else its position
    label: str
    picture: str | None  # a data URI; None where pictures are left out
    is_sketch: bool = False  # whether the picture is drawn from a fingerprint, as no more was stored


@dataclass(frozen=True)
class Duplicate:
    first: Twin  # in the reported split
    second: Twin
    identical: bool  # False: re-encoded or nearly the same
    row: int = -1  # the position of `first`


def twins_of(
    source: Rows | Reference, rows: np.ndarray, pictured: np.ndarray, classes: tuple[str, ...]
) -> list[Twin]:
    """These rows of one split. Those where the mask `pictured` is true get a picture."""
    named = source if isinstance(source, Rows) else Rows(source.split, source.target, ids=source.ids)
    names = named.names(rows)
    if source.ids is None and source.pictures is not None:
        names = [file or name for file, name in zip(source.pictures.names(rows), names, strict=True)]
    wanted = rows[pictured]
    uris = {}
    if source.pictures is not None and len(wanted):
        uris = dict(zip(wanted.tolist(), source.pictures.data_uris(wanted), strict=True))
    twins = []
    for row, name, is_pictured in zip(rows.tolist(), names, pictured.tolist(), strict=True):
        label = _label(source, row, classes)
        if is_pictured and not uris.get(row) and isinstance(source, Reference) and source.hashes is not None:
            twins.append(Twin(source.split, name, label, _sketch(source.hashes[row]), is_sketch=True))
        else:
            twins.append(Twin(source.split, name, label, uris.get(row)))
    return twins


def _label(source: Rows | Reference, row: int, classes: tuple[str, ...]) -> str:
    if source.label_sets is not None:
        return set_text(source.label_sets.true.row(row), classes)
    return classes[source.target[row]] if classes else f"{source.target[row]:.6g}"


def _sketch(fingerprint: np.ndarray) -> str:
    """A fingerprint's grey grid, tinted with the colour of each quarter."""
    grey = fingerprint[GREY].reshape(SIDE, SIDE).astype(float)
    quarters = 2 * (fingerprint[COLOUR].reshape(2, 2, 2) - 128.0)
    red, blue = quarters.repeat(SIDE // 2, axis=0).repeat(SIDE // 2, axis=1).transpose(2, 0, 1)
    green = grey - 0.299 * red - 0.114 * blue  # so that the luma is the grey level
    pixels = np.stack([green + red, green, green + blue], axis=2)
    return codec.data_uri(codec.as_image(pixels.clip(0, 255).astype(np.uint8)))
