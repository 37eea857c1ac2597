"""A data set in its one canonical form, whatever file it came from."""

import hashlib
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from raycl.errors import InputError

# The share of each class that a missing test split, or a validation split, takes from the training rows.
HELD_OUT = 0.1
# Of a data set's arrays. Reading one takes about twice its size in memory.
MAX_BYTES = 4 * 2**30
_LARGEST = float(np.finfo(np.float32).max)


class Arrays(NamedTuple):
    """x is (n, height, width, channels) or (n, width), uint8 pixels or float32; y is 0 … classes − 1."""

    x_train: np.ndarray
    y_train: np.ndarray
    x_test: np.ndarray
    y_test: np.ndarray


class Raw(NamedTuple):
    """A data set as a reader finds it."""

    x_train: np.ndarray
    y_train: np.ndarray
    x_test: np.ndarray | None = None
    y_test: np.ndarray | None = None


@dataclass(frozen=True, kw_only=True)
class DataInfo:
    """What planning needs to know of a data set."""

    id: str  # an official name, or a digest of the contents
    shape: tuple[int, ...]
    classes: int
    train: int
    test: int
    unit_range: bool = True  # inputs lie in [0, 1], once pixels are divided by 255
    test_cut: bool = False  # the file had no test split, so one was cut from its training rows
    origin: str = field(default="", compare=False)  # the path that it was read from
    side: int | None = field(default=None, compare=False)  # what its images were asked to be resized to

    def __str__(self) -> str:
        shape = "x".join(map(str, self.shape))
        return f"{self.train:,} training and {self.test:,} test rows of {shape} in {self.classes} classes"

    @property
    def caveats(self) -> list[str]:
        """What a reader of scores on this data should know, a sentence each."""
        cut = "The data has no test split, so a tenth of each class's training rows served as one."
        return [cut] if self.test_cut else []


def past_the_limit(what: str, size: int) -> str:
    return f"{what} would take {size / 2**30:,.1f} GiB, and the limit is {MAX_BYTES // 2**30} GiB"


def canonical(raw: Raw) -> tuple[Arrays, DataInfo]:
    """Check a data set and put it in an order that depends on its contents alone."""
    if (raw.x_test is None) != (raw.y_test is None):
        raise InputError("it has only one of x_test and y_test")
    splits = [_checked(raw.x_train, raw.y_train, "train")]
    if raw.x_test is not None and raw.y_test is not None:
        splits.append(_checked(raw.x_test, raw.y_test, "test"))
    if splits[0][0].shape[1:] != splits[-1][0].shape[1:]:
        shapes = [x.shape[1:] for x, _ in splits]
        raise InputError(f"training rows have shape {shapes[0]}, but test rows {shapes[1]}")
    inputs = _as_stored([x for x, _ in splits])
    labels, names = _numbered([y for _, y in splits])

    digest = hashlib.sha256(repr((inputs[0].shape[1:], inputs[0].dtype.name)).encode())
    orders = []
    for x, y in zip(inputs, labels, strict=True):
        keys = np.array([_row_key(row, label) for row, label in zip(x, y.tolist(), strict=True)], "S16")
        orders.append(np.argsort(keys, kind="stable"))
        digest.update(keys[orders[-1]].tobytes() + b"|")
    # Cutting row numbers, not rows, saves a copy of the data.
    train, test = orders if len(splits) == 2 else hold_out(orders[0], labels[0][orders[0]])[::2]
    arrays = Arrays(inputs[0][train], labels[0][train], inputs[-1][test], labels[-1][test])
    if untested := np.delete(names, arrays.y_test).tolist():
        cause = "no test rows" if len(splits) == 2 else "only one row, so none can be cut for testing"
        others = f" (nor can {len(untested) - 1:,} more classes be tested)" * (len(untested) > 1)
        raise InputError(f"the class {untested[0]!r} has {cause}{others}")
    return arrays, DataInfo(
        id=digest.hexdigest()[:20],
        shape=arrays.x_train.shape[1:],
        classes=len(names),
        train=len(arrays.y_train),
        test=len(arrays.y_test),
        unit_range=all(x.dtype == np.uint8 or (x.min() >= 0 and x.max() <= 1) for x in inputs),
        test_cut=len(splits) == 1,
    )


def hold_out(x: np.ndarray, y: np.ndarray) -> Arrays:
    """Make a tenth of each class the test split. Rows in canonical order are as good as shuffled."""
    held = np.zeros(len(y), bool)
    by_class = np.argsort(y, kind="stable")
    for rows in np.split(by_class, np.flatnonzero(np.diff(y[by_class])) + 1):
        held[rows[: min(len(rows) - 1, max(1, round(HELD_OUT * len(rows))))]] = True
    return Arrays(x[~held], y[~held], x[held], y[held])


def _row_key(row: np.ndarray, label: int) -> bytes:
    return hashlib.sha256(row.tobytes() + label.to_bytes(4, "little")).digest()[:16]


def _checked(x: np.ndarray, y: np.ndarray, split: str) -> tuple[np.ndarray, np.ndarray]:
    if x.dtype.kind not in "buif" or not 2 <= x.ndim <= 4 or not x.size:
        raise InputError(f"x_{split} should be rows of numbers, but is {x.dtype} with shape {x.shape}")
    if y.ndim == 2 and y.shape[1] == 1:
        y = y[:, 0]
    elif y.ndim == 2 and y.dtype.kind in "buif" and np.isin(y, (0, 1)).all() and (y.sum(1) == 1).all():
        y = y.argmax(1)  # one-hot
    if y.dtype.kind not in "buifUS":
        raise InputError(f"y_{split} should be whole numbers or text, but is {y.dtype}")
    if y.ndim != 1:
        raise InputError(f"y_{split} should hold one label a row, but has shape {y.shape}")
    if len(x) != len(y):
        raise InputError(f"x_{split} has {len(x):,} rows, but y_{split} has {len(y):,} labels")
    for name, array in (("x", x), ("y", y)):
        # A NaN anywhere makes both extremes NaN.
        if array.dtype.kind == "f" and not max(-float(array.min()), float(array.max())) <= _LARGEST:
            row = np.argmin((np.abs(array) <= np.float32(_LARGEST)).reshape(len(array), -1).all(1))
            raise InputError(f"{name}_{split} holds NaN, infinity or too large a number, first in row {row}")
    if x.ndim == 3:
        x = x[..., None]
    elif x.ndim == 4 and x.shape[1] in (1, 3) and x.shape[3] not in (1, 3):
        x = x.transpose(0, 2, 3, 1)
    return x, y


def _as_stored(inputs: list[np.ndarray]) -> list[np.ndarray]:
    """Pixels as uint8, whether they were saved as 0 … 255 or divided by 255; anything else as float32."""
    if all(x.dtype == np.uint8 for x in inputs):
        return inputs
    low, high = min(x.min() for x in inputs), max(x.max() for x in inputs)
    if low >= 0 and 0.5 / 255 < high <= 255:  # smaller numbers would all round to a pixel of 0
        scale = np.float32(255 if high <= 1 else 1)
        pixels = [_as_pixels(x, scale) for x in inputs]
        if all(x is not None for x in pixels):
            return [x for x in pixels if x is not None]
    return [x.astype(np.float32, copy=False) for x in inputs]


def _as_pixels(x: np.ndarray, scale: np.float32) -> np.ndarray | None:
    """None unless every scaled value is a whole number. It goes a few rows at a time, to stay in cache."""
    pixels = np.empty(x.shape, np.uint8)
    step = max(1, 2**16 // x[0].size)
    for start in range(0, len(x), step):
        scaled = x[start : start + step] * scale
        pixels[start : start + step] = rounded = np.rint(scaled)
        if np.abs(scaled - rounded).max() >= 1e-3:
            return None
    return pixels


def _numbered(labels: list[np.ndarray]) -> tuple[list[np.ndarray], np.ndarray]:
    """Labels as their rank among the distinct training labels, and those."""
    names = np.unique(labels[0])
    if len(names) < 2:
        raise InputError("it needs at least two classes")
    if len({y.dtype.kind in "US" for y in labels}) > 1:
        raise InputError("the labels of one split are text, and those of the other are numbers")
    if len(unseen := labels[-1][~np.isin(labels[-1], names)]):
        raise InputError(f"the test label {unseen[0].item()!r} has no training rows")
    return [np.searchsorted(names, y).astype(np.int64) for y in labels], names
