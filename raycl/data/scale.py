"""From the numbers in a file to those that are stored: uint8 pixels, or float32 to be used as it is.

What is done depends on the values alone, never on their dtype.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from raycl.data.limits import MAX_BYTES, past_the_limit
from raycl.errors import InputError

EIGHT_BITS = "8-bit pixels divided by 255"
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # of each channel, from 0 to 1
_ROUNDING = 1e-3  # how far from a whole number a float may be, and still count as one


@dataclass(frozen=True)
class Scale:
    """Networks see (x // step − offset) / divisor."""

    offset: float
    divisor: float
    step: int = 1

    @classmethod
    def of(cls, low: float, high: float, images: bool) -> "Scale":
        """For whole numbers, from the smallest and the largest in the training rows."""
        if low >= 0 and 2**7 <= high < 2**8:
            return cls(0, 255)
        if images and low >= 0 and high < 2**16 and high - low >= 2**15:
            return TOP_BYTE
        offset = min(max(0, low), high)  # the end of the range that is nearest to zero, or zero within it
        return cls(offset, max(high - offset, offset - low, 1))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        cut = np.floor(x / np.float64(self.step)) if self.step > 1 else x
        scaled = (cut - np.float64(self.offset)) / self.divisor
        return np.asarray(scaled + 0.0, np.float32)  # adding 0.0 makes −0.0 the 0.0 that an integer gives

    def __str__(self) -> str:
        if self == TOP_BYTE:
            return "16-bit pixels cut to 8 bits and divided by 255"
        moved = f" less {self.offset:.0f}," * bool(self.offset)
        return f"whole numbers{moved} divided by {self.divisor:.0f}"


TOP_BYTE = Scale(0, 255, 256)  # of images that use their 16 bits, and lose little by being stored in 8


def stored(inputs: list[np.ndarray], scaled: bool) -> tuple[list[np.ndarray], str]:
    """The inputs of each split, training first, and what was done to them.

    `scaled` inputs are from image files: uint8 is pixels however dark, and float32 has had its Scale.
    """
    if scaled and all(x.dtype == np.uint8 for x in inputs):
        return inputs, EIGHT_BITS
    ranges = [(float(x.min()), float(x.max())) for x in inputs]
    sizes = [max(-low, high) for low, high in ranges]
    whole = [
        not scaled and not 0 < size < 0.5 and _is_whole(x) for x, size in zip(inputs, sizes, strict=True)
    ]
    # One split in whole numbers, and another that looks like such numbers scaled.
    small, large = sizes.index(min(sizes)), sizes.index(max(sizes))
    if 0 < sizes[small] <= 1 and whole[large] and sizes[large] >= (2**7 if whole[small] else 2):
        raise InputError(
            f"its training rows reach {sizes[0]:g}, and its test rows {sizes[1]:g}. Scale both alike"
        )
    low, high = ranges[0]
    scale = Scale.of(round(low), round(high), inputs[0].ndim > 2) if whole[0] else None
    said = str(scale or f"numbers from {low:.3g} to {high:.3g}, used as they are")
    if scale == Scale(0, 255) and all(x.dtype == np.uint8 for x in inputs):
        return inputs, said
    # Numbers that are very small, or divided by very much, would pass for pixels of 0.
    may_be_pixels = scale.divisor < 2**16 if scale else min(ranges)[0] >= 0 and 0.5 / 255 < max(sizes) <= 1
    if may_be_pixels and (pixels := _as_pixels(inputs, scale)):
        return pixels, said
    if (size := 4 * sum(x.size for x in inputs)) > MAX_BYTES:
        raise InputError(past_the_limit("as float32, its inputs", size))
    return [_as_floats(x, scale) for x in inputs], said


def _chunks(x: np.ndarray) -> Iterator[slice]:
    """A few rows at a time, to stay in the cache."""
    step = max(1, 2**16 // x[0].size)
    return (slice(start, start + step) for start in range(0, len(x), step))


def _is_whole(x: np.ndarray) -> bool:
    if x.dtype.kind != "f":
        return True
    return all(np.abs(x[rows] - np.rint(x[rows])).max() < _ROUNDING for rows in _chunks(x))


def _as_floats(x: np.ndarray, scale: Scale | None) -> np.ndarray:
    if scale is None:
        return x.astype(np.float32, copy=False)
    floats = np.empty(x.shape, np.float32)
    for rows in _chunks(x):
        nearest = np.rint(x[rows], dtype=np.float64)
        floats[rows] = scale(np.where(np.abs(x[rows] - nearest) < _ROUNDING, nearest, x[rows]))
    return floats


def _as_pixels(inputs: list[np.ndarray], scale: Scale | None) -> list[np.ndarray] | None:
    """None unless every value, once scaled, is one of 0/255 … 255/255."""
    pixels = [np.empty(x.shape, np.uint8) for x in inputs]
    for x, target in zip(inputs, pixels, strict=True):
        for rows in _chunks(x):
            values = _as_floats(x[rows], scale)
            rounded = np.rint(values.clip(0, 1) * 255)
            if np.abs(values - rounded / 255).max() >= _ROUNDING / 255:
                return None
            target[rows] = rounded
    return pixels
