"""Encoded images of any size and mode, as one array of pixels."""

import io
import itertools
import statistics
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from raycl.data.arrays import MAX_BYTES, past_the_limit
from raycl.errors import InputError

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_SIDE = 224  # what ResNet50 takes, so its features lose nothing
# Pillow's Python, which holds the interpreter's lock, is most of the work on anything smaller.
_WORTH_THREADS = 96 * 96
_GREY = ("1", "L", "LA", "I", "I;16", "I;16L", "I;16B")


class Picture(NamedTuple):
    name: str  # for errors
    data: str | bytes  # a path, or a file's contents


class _Header(NamedTuple):
    width: int
    height: int
    channels: int


def read_images(pictures: Callable[[], Iterator[Picture]], count: int, side: int | None) -> np.ndarray:
    """(count, height, width, channels), grey only if all are.

    Images of one size keep it, if they are small enough and no `side` is given. Otherwise each becomes the
    square at its centre, by default with the median of their shorter sides, up to MAX_SIDE.
    """
    width, height, channels = _header(next(pictures()))
    threads = width * height >= _WORTH_THREADS
    if side is None:
        if min(width, height) <= MAX_SIDE and count * width * height * channels <= MAX_BYTES:
            pixels = _stacked(_decoded(pictures(), None, threads), count)
            if pixels is not None:
                return pixels
        headers = list(map(_header, pictures()))
        side = min(MAX_SIDE, statistics.median_low(min(header[:2]) for header in headers))
        channels = max(header.channels for header in headers)
        threads = statistics.fmean(header.width * header.height for header in headers) >= _WORTH_THREADS
    if count * side * side * channels <= MAX_BYTES:
        pixels = _stacked(_decoded(pictures(), side, threads), count)
        if pixels is not None:
            return pixels
        channels = 3
    fits = int((MAX_BYTES / count / 3) ** 0.5)
    cause = past_the_limit(f"{count:,} images of {side}x{side}", count * side * side * channels)
    raise InputError(f"{cause}. To make them smaller, add @{fits} or less to the path")


def _stacked(images: Iterator[np.ndarray], count: int) -> np.ndarray | None:
    """None, as soon as they turn out to differ in size or to be past the limit."""
    first = next(images)
    pixels = np.empty((count, *first.shape), np.uint8)
    for row, image in enumerate(itertools.chain([first], images)):
        if image.shape[:2] != first.shape[:2] or count * image.size > MAX_BYTES:
            return None
        if image.shape[2] > pixels.shape[3]:
            pixels = pixels.repeat(3, axis=3)
        pixels[row] = image
    return pixels


def _decoded(pictures: Iterator[Picture], side: int | None, threads: bool) -> Iterator[np.ndarray]:
    if not threads:
        yield from (_pixels(picture, side) for picture in pictures)
        return
    with ThreadPoolExecutor(8) as pool:
        while some := list(itertools.islice(pictures, 32)):  # `map` would take them all into memory
            yield from pool.map(_pixels, some, itertools.repeat(side))


@contextmanager
def _opened(picture: Picture) -> Iterator["Image"]:
    from PIL import Image, UnidentifiedImageError

    try:
        with Image.open(picture.data if isinstance(picture.data, str) else io.BytesIO(picture.data)) as image:
            yield image
    except UnidentifiedImageError:
        raise InputError(f"{picture.name} cannot be read: it is in no format that Pillow knows") from None
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{picture.name} cannot be read: {error}") from None


def _header(picture: Picture) -> _Header:
    with _opened(picture) as image:
        return _Header(*image.size, 1 if image.mode in _GREY else 3)


def _pixels(picture: Picture, side: int | None) -> np.ndarray:
    """An image as a viewer shows it: upright, and on white where it is transparent."""
    from PIL import Image, ImageOps

    with _opened(picture) as image:
        if side:
            image.draft(None, (2 * side, 2 * side))  # a JPEG decodes several times faster at a fraction
        image.load()
        if "exif" in image.info:
            ImageOps.exif_transpose(image, in_place=True)
        mode = "L" if image.mode in _GREY else "RGB"
        if image.mode.startswith("I;16") or (image.mode, image.format) in (("I", "PPM"), ("I", "PNG")):
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))  # `convert` would clip at 255
        elif image.mode in ("I", "F"):
            raise ValueError("its 32-bit pixels have no fixed range. Scale them, and save an .npz")
        elif image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        if image.mode != mode:
            image = image.convert(mode)
        if side and image.size != (side, side):
            image = ImageOps.fit(image, (side, side), Image.Resampling.BICUBIC)
        return np.frombuffer(image.tobytes(), np.uint8).reshape(image.height, image.width, -1)
