"""Encoded images of any size and mode, as one array of pixels."""

import functools
import hashlib
import io
import itertools
import math
import statistics
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from raycl.data import sixteen_bits
from raycl.data.limits import HELD_BYTES, MAX_BYTES, past_the_limit
from raycl.data.scale import TOP_BYTE, Scale
from raycl.errors import InputError

if TYPE_CHECKING:
    from PIL.ImageFile import ImageFile

MAX_SIDE = 224  # what ResNet50 takes, so its features lose nothing
# Pillow's Python, which holds the interpreter's lock, is most of the work on anything smaller.
_WORTH_THREADS = 96 * 96
_GREY = ("1", "L", "LA", "I", "I;16", "I;16L", "I;16B")


class Picture(NamedTuple):
    name: str  # for errors
    data: str | bytes  # a path, or a file's contents


Pictures = Callable[[], Iterator[Picture]]
# What images are read for. Pixels are held, or refused past the limit. For features, many are only hashed.
# For either, they are held if they can be.
Use = Literal["pixels", "features", "either"]


class Hashed(NamedTuple):
    """Images that are not held: a SHA-256 of each one's samples, left open for its label."""

    hashes: list[Any]
    shape: tuple[int, ...]  # of one image
    dtype: np.dtype


class Images(NamedTuple):
    pixels: np.ndarray | Hashed
    side: int | None  # of the squares that they were made, if they were
    scale: Scale | None  # if some have more than 8 bits

    @property
    def too_large(self) -> str:
        """Why they cannot be held, if they are past the limit."""
        if isinstance(self.pixels, np.ndarray):
            return ""
        return _too_large(len(self.pixels.hashes), self.pixels.shape, self.pixels.dtype.itemsize)


@dataclass(frozen=True)
class Encoded:
    """Images that are decoded one by one, at their own sizes, by whoever goes through them."""

    pictures: list[Picture]
    scale: Scale | None

    @property
    def nbytes(self) -> int:
        return sum(len(picture.data) for picture in self.pictures)

    def __iter__(self) -> Iterator[np.ndarray]:
        return _decoded(iter(self.pictures), None, self.scale, threads=False)


class _Header(NamedTuple):
    width: int
    height: int
    channels: int


class _NeedsScaleError(Exception):
    """An image has more than 8 bits, so the range of all such must be known first."""


def read_images(pictures: Pictures, count: int, train: int, side: int | None, use: Use) -> Images:
    """The first `train` are for training.

    They are uint8, or float32 from 0 to 1 if some have 16 bits and use only part of that range.
    """
    try:
        return _read(pictures, count, side, None, use)
    except _NeedsScaleError:
        ranges = list(_ranges(itertools.islice(pictures(), train))) or list(_ranges(pictures()))
    scale = Scale.of(min(low for low, _ in ranges), max(high for _, high in ranges), images=True)
    # Whether floats are stored as 8-bit pixels after all depends on every one of them.
    return _read(pictures, count, side, scale, "either" if use == "features" and scale != TOP_BYTE else use)


def read_again(
    pictures: Iterable[Picture], side: int | None, scale: Scale | None, shape: tuple[int, ...]
) -> np.ndarray:
    """Some of the images of a set, as `read_images` made them."""
    images = _decoded(iter(pictures), side, scale, threads=shape[0] * shape[1] >= _WORTH_THREADS)
    return np.stack([np.broadcast_to(image, shape) for image in images])


def _read(pictures: Pictures, count: int, side: int | None, scale: Scale | None, use: Use) -> Images:
    """(count, height, width, channels), grey only if all are.

    Images of one size keep it, if they are small enough and no `side` is given. Otherwise each becomes the
    square at its centre, by default with the median of their shorter sides, up to MAX_SIDE.
    """
    width, height, channels = _header(next(pictures()))
    sample_bytes = 1 if scale in (None, TOP_BYTE) else 4
    threads = width * height >= _WORTH_THREADS
    most = min(HELD_BYTES, MAX_BYTES) if use == "features" else MAX_BYTES
    if side is None:
        if min(width, height) <= MAX_SIDE and not _too_large(count, (height, width, channels), sample_bytes):
            pixels = _gathered(_decoded(pictures(), None, scale, threads), count, most)
            if pixels is not None and not (images := Images(pixels, None, scale)).too_large:
                return images
        headers = list(map(_header, pictures()))
        side = min(MAX_SIDE, statistics.median_low(min(header[:2]) for header in headers))
        channels = max(header.channels for header in headers)
        threads = statistics.fmean(header.width * header.height for header in headers) >= _WORTH_THREADS
    if use == "pixels" and (cause := _too_large(count, (side, side, channels), sample_bytes)):
        raise InputError(cause)
    pixels = _gathered(_decoded(pictures(), side, scale, threads), count, most)
    assert pixels is not None
    return Images(pixels, side, scale)


def _too_large(count: int, shape: tuple[int, ...], sample_bytes: int) -> str:
    if (size := count * math.prod(shape) * sample_bytes) <= MAX_BYTES:
        return ""
    fits = int((MAX_BYTES // sample_bytes / count / 3) ** 0.5)
    cause = past_the_limit(f"{count:,} images of {shape[0]}x{shape[1]}", size)
    return f"{cause}. Train on features, or to make them smaller, add @{fits} or less to the path"


def _gathered(images: Iterator[np.ndarray], count: int, most: int) -> np.ndarray | Hashed | None:
    """Hashed from the moment that they turn out to take over `most` bytes. None if they differ in size."""
    first = next(images)
    pixels = np.empty((0, *first.shape), first.dtype)
    for row, image in enumerate(itertools.chain([first], images)):
        if image.shape[:2] != first.shape[:2]:
            return None
        if count * image.nbytes > most:
            return _hashed(itertools.chain(pixels[:row], [image], images))
        if not row:
            pixels = np.empty((count, *first.shape), first.dtype)
        if image.shape[2] > pixels.shape[3]:
            pixels = pixels.repeat(3, axis=3)
        pixels[row] = image
    return pixels


def _hashed(images: Iterator[np.ndarray]) -> Hashed | None:
    first = next(images)
    # For as long as all are grey, a later one may yet make the set RGB.
    hashes: dict[int, list[Any]] = {1: [], 3: []}
    for image in itertools.chain([first], images):
        if image.shape[:2] != first.shape[:2]:
            return None
        if image.shape[2] == 3:
            hashes.pop(1, None)
        for channels, found in hashes.items():
            found.append(hashlib.sha256(np.broadcast_to(image, (*image.shape[:2], channels)).tobytes()))
    return Hashed(hashes[min(hashes)], (*first.shape[:2], min(hashes)), first.dtype)


def _decoded(
    pictures: Iterator[Picture], side: int | None, scale: Scale | None, threads: bool
) -> Iterator[np.ndarray]:
    decode = functools.partial(_pixels if scale in (None, TOP_BYTE) else _floats, side=side, scale=scale)
    if not threads:
        yield from map(decode, pictures)
        return
    with ThreadPoolExecutor(8) as pool:
        while some := list(itertools.islice(pictures, 32)):  # `map` would take them all into memory
            yield from pool.map(decode, some)


@contextmanager
def _opened(picture: Picture) -> Iterator["ImageFile"]:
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


def _is_deep(picture: Picture) -> bool:
    with _opened(picture) as image:
        return sixteen_bits.is_deep(image)


def _ranges(pictures: Iterator[Picture]) -> Iterator[tuple[int, int]]:
    """Of those with more than 8 bits."""
    for picture in filter(_is_deep, pictures):
        colours = sixteen_bits.samples(functools.partial(_opened, picture))[0][..., :3]
        yield int(colours.min()), int(colours.max())


def _floats(picture: Picture, side: int | None, scale: Scale | None) -> np.ndarray:
    """As `_pixels`, from 0 to 1, with nothing lost of an image that has more than 8 bits."""
    from PIL import Image, ImageOps

    if scale is None or not _is_deep(picture):
        return _pixels(picture, side, scale) / np.float32(255)
    samples, exact = sixteen_bits.samples(functools.partial(_opened, picture))
    if not exact:
        raise InputError(
            f"{picture.name} cannot be read: Pillow drops the low 8 of its 16 bits, which this data needs. "
            "Save it as a grey or RGB PNG"
        )
    x = scale(samples[..., :3])
    if samples.shape[2] == 4:
        opacity = samples[..., 3:] / np.float32(2**16 - 1)
        x = x * opacity + (1 - opacity)
    if side and x.shape[:2] != (side, side):
        planes = (Image.fromarray(plane) for plane in np.moveaxis(x, 2, 0))
        resized = [np.asarray(ImageOps.fit(p, (side, side), Image.Resampling.BICUBIC)) for p in planes]
        x = np.dstack(resized).clip(x.min(), x.max())
    return x


def _pixels(picture: Picture, side: int | None, scale: Scale | None) -> np.ndarray:
    """An image as a viewer shows it: upright, and on white where it is transparent."""
    from PIL import Image, ImageOps

    with _opened(picture) as file:
        if scale is None and sixteen_bits.is_deep(file):
            raise _NeedsScaleError
        image: Image.Image = file
        if side:
            image.draft(None, (2 * side, 2 * side))  # a JPEG decodes several times faster at a fraction
        image.load()
        if "exif" in image.info:
            ImageOps.exif_transpose(image, in_place=True)
        mode = "L" if image.mode in _GREY else "RGB"
        if image.mode.startswith("I"):  # `convert` would clip at 255
            image = Image.fromarray((np.asarray(image) >> 8).clip(0, 255).astype(np.uint8))
        elif image.mode == "F":
            raise ValueError("its 32-bit floats have no fixed range. Scale them, and save an .npz")
        elif image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        if image.mode != mode:
            image = image.convert(mode)
        if side and image.size != (side, side):
            image = ImageOps.fit(image, (side, side), Image.Resampling.BICUBIC)
        return np.frombuffer(image.tobytes(), np.uint8).reshape(image.height, image.width, -1)
