"""Arrays of pictures, in any layout and scale, as (N, H, W, 1 or 3) bytes."""

from typing import Any

import numpy as np

from evalkit.errors import InputError
from evalkit.metrics.arrays import to_numpy

type Range = tuple[float, float]  # the values shown as black and as white


class Style:
    """How to read arrays as pictures: their layout, and the normalisation to undo."""

    def __init__(self, mean: Any = None, std: Any = None, layout: str | None = None) -> None:
        if (mean is None) != (std is None):
            raise InputError("Give both mean and std, as they were used to normalise the pictures.")
        self.layout = layout if layout is None else str(layout).upper().removeprefix("N")
        if self.layout not in (None, "CHW", "HWC"):
            raise InputError(f"layout must be 'CHW' or 'HWC', got {layout!r}.")
        self.mean = None if mean is None else _per_channel(mean, "mean")
        self.std = None if std is None else _per_channel(std, "std")

    def channels_last(self, array: np.ndarray) -> np.ndarray:
        """A view of (N, H, W), (N, C, H, W) or (N, H, W, C) pictures as (N, H, W, C)."""
        if array.dtype.kind not in "biuf" or array.ndim not in (3, 4) or 0 in array.shape[1:]:
            raise InputError(
                "Expected pictures as numbers of shape (N, H, W), (N, C, H, W) or (N, H, W, C), got "
                f"{array.dtype} values of shape {array.shape}. Reshape flattened pictures."
            )
        if array.ndim == 3:
            array = array[..., None]
        elif (self.layout or _layout_of(array.shape)) == "CHW":
            array = array.transpose(0, 2, 3, 1)
        if array.shape[3] not in (1, 3, 4):
            raise InputError(
                f"Expected 1, 3 or 4 channels, but layout={self.layout!r} gives {array.shape[3]}."
            )
        return array

    def needs_range(self, array: np.ndarray) -> bool:
        """Whether only the values can tell what black and white are."""
        if array.dtype.kind == "f":
            return self.mean is None
        return array.dtype.name not in ("bool", "uint8")

    def to_bytes(self, array: np.ndarray, shown: Range | None = None) -> np.ndarray:
        """(N, H, W, C) pictures as uint8, without transparency. `shown` is for those that need a range."""
        if array.dtype != np.uint8:
            array = _scaled(array, *self._line(array, shown))
        if array.shape[3] == 4:
            colour, opacity = array[..., :3], array[..., 3:] / np.float32(255)
            array = (255.5 - (255 - colour) * opacity).astype(np.uint8)
        return array

    def _line(self, array: np.ndarray, shown: Range | None) -> tuple[Any, Any]:
        """The gain and offset that take the values to 0..255."""
        if array.dtype.kind == "f" and self.mean is not None and self.std is not None:
            if {len(self.mean), len(self.std)} - {1, array.shape[3]}:
                raise InputError(
                    f"The pictures have {array.shape[3]} channel(s), but mean has {len(self.mean)} values "
                    f"and std {len(self.std)}. Give one value, or one a channel."
                )
            unit = 1 if max(self.mean.max(), self.std.max()) > 1 else 255  # as in mean=127.5, std=127.5
            return self.std * unit, self.mean * unit
        if not self.needs_range(array) or shown is None:
            shown = (0, 1)
        gain = 255 / (shown[1] - shown[0])
        return gain, -shown[0] * gain


def _per_channel(values: Any, name: str) -> np.ndarray:
    array = to_numpy(values).ravel()
    if array.dtype.kind not in "iuf" or len(array) not in (1, 3, 4) or not np.isfinite(array).all():
        raise InputError(f"{name} must be one number, or one for each channel, got {values!r:.60}.")
    return array.astype(np.float32)


def _layout_of(shape: tuple[int, ...]) -> str:
    first, last = shape[1], shape[3]
    if first == last == 1:
        return "HWC"
    for channels in ((1, 3), (4,)):  # a side of 4 pixels is likelier than transparency
        if first in channels and last in channels:
            raise InputError(
                f"Pictures of shape {shape[1:]} could have their channels first or last. "
                "Give the layout, 'CHW' or 'HWC', to RunWriter or in run.json."
            )
        if first in channels or last in channels:
            return "CHW" if first in channels else "HWC"
    raise InputError(f"Expected pictures with 1, 3 or 4 channels, first or last, got shape {shape[1:]}.")


def _scaled(array: np.ndarray, gain: Any, offset: Any) -> np.ndarray:
    """Works a channel at a time, as NumPy is slow along an axis of three, and in one buffer for all three."""
    result, values = np.empty(array.shape, np.uint8), np.empty(array.shape[:3], np.float32)
    gains, offsets = (np.full(array.shape[3], line, np.float32) for line in (gain, offset + 0.5))
    with np.errstate(invalid="ignore", over="ignore"):
        for channel in range(array.shape[3]):
            np.multiply(array[..., channel], gains[channel], out=values, dtype=np.float32)
            values += offsets[channel]
            result[..., channel] = values.clip(0, 255, out=values).astype(
                np.uint8
            )  # quicker than a strided cast
    return result


def extent(array: np.ndarray, earlier: Range | None = None) -> Range:
    """The least and greatest finite value of `array` and of the `earlier` extent, always spanning 0."""
    low, high = float(array.min(initial=0)), float(array.max(initial=0))
    if not np.isfinite([low, high]).all():
        return extent(array[np.isfinite(array)], earlier)
    return (low, high) if earlier is None else (min(low, earlier[0]), max(high, earlier[1]))


def shown_range(low: float, high: float) -> Range:
    """Black and white for values of this extent: 0..1 or 0..255 where one fits, or else the extent."""
    if low == 0 and high <= 1:
        return 0.0, 1.0
    if low == 0 and 16 < high <= 255:
        return 0.0, 255.0
    return low, high


def releveling(stored: Range, shown: Range) -> np.ndarray:
    """A table of 256 bytes that takes pixels stored under one range to another."""
    levels = np.linspace(*stored, 256).reshape(1, 1, -1, 1)
    return Style().to_bytes(levels, shown).ravel()
