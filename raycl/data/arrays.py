"""A data set in its one canonical form, whatever file it came from."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from raycl.data.images import Hashed, Images, Pictures
from raycl.data.scale import Scale, stored
from raycl.data.splits import Splits, listed
from raycl.errors import InputError

# The share of each class that a missing test split, or a validation split, takes from the training rows.
HELD_OUT = 0.1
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

    @classmethod
    def parted(cls, x: np.ndarray, y: np.ndarray, train: int) -> "Raw":
        """The first `train` rows for training, and any others for testing."""
        return cls(x, y) if train == len(y) else cls(x[:train], y[:train], x[train:], y[train:])

    @classmethod
    def of_labels(cls, y: np.ndarray, train: int) -> "Raw":
        """With a blank in place of each image, for those that are not decoded yet, or not held."""
        return cls.parted(np.zeros((len(y), 1), np.uint8), y, train)


@dataclass(frozen=True)
class Reading:
    """A data set as a reader finds it, with the choices that the reader made."""

    raw: Raw
    splits: Splits | None = None
    columns: tuple[str, ...] = ()  # of the inputs and the labels
    class_names: Sequence[str] = ()  # of the labels 0, 1, …
    pictures: Pictures | None = None  # if its inputs are image files
    images: Images | None = None  # those, once they are decoded
    left_out: tuple[str, ...] = ()  # besides other splits, and files
    files: frozenset[str] = field(default=frozenset(), repr=False)  # all that are in some split


@dataclass(frozen=True, kw_only=True)
class DataInfo:
    """What planning needs to know of a data set, and how it was read."""

    id: str  # an official name, or a digest of the contents
    shape: tuple[int, ...]
    classes: int
    train: int
    test: int
    unit_range: bool = True  # training inputs lie in [0, 1], once pixels are divided by 255
    test_cut: bool = False  # the file had no test split, so one was cut from its training rows
    origin: str = field(default="", compare=False)  # the path that it was read from
    side: int | None = field(default=None, compare=False)  # what its images were asked to be resized to
    readers: int = field(default=0, compare=False)  # the version of those that read it
    unchecked: bool = field(default=False, compare=False)  # earlier readers did, and the original is gone
    class_names: tuple[str, ...] = field(default=(), compare=False)
    splits: tuple[str, ...] = field(default=(), compare=False)  # the names of those that were used
    columns: tuple[str, ...] = field(default=(), compare=False)  # of the inputs and the labels
    scale: str = field(default="", compare=False)
    left_out: tuple[str, ...] = field(default=(), compare=False)
    stand_in: str = field(default="", compare=False)  # the split, such as val, that served as the test split
    repeated: int = field(default=0, compare=False)  # test rows that are also training rows
    # A digest of its image files, if a backbone may have to read them: they were resized, or are many.
    originals: str = ""
    file_bytes: int = field(default=0, compare=False)  # of those files
    square: int | None = field(default=None, compare=False)  # the side that they were resized to
    deep: tuple[Any, ...] = field(default=(), compare=False)  # the Scale of those with more than 8 bits
    too_large: str = field(default="", compare=False)  # why its pixels cannot be held

    @property
    def deep_scale(self) -> Scale | None:
        return Scale(*self.deep) if self.deep else None

    def __str__(self) -> str:
        shape = "x".join(map(str, self.shape))
        return f"{self.train:,} training and {self.test:,} test rows of {shape} in {self.classes} classes"

    @property
    def caveats(self) -> list[str]:
        """What a reader of scores on this data should know, a sentence each."""
        name = Path(self.origin).name or self.id
        cut = "The data has no test split, so a tenth of each class's training rows served as one."
        sentences = {
            cut: self.test_cut,
            f"In {name}, {self.stand_in} served as the test split.": self.stand_in,
            f"In {name}, {self.repeated:,} of {self.test:,} test rows are also training rows.": self.repeated,
            f"An earlier raycl may have misread {name}, and the original is gone.": self.unchecked,
        }
        return [sentence for sentence, holds in sentences.items() if holds]

    @property
    def summary(self) -> str:
        """What was read, in a line; and in a second, what was left out and the caveats."""
        clauses = [
            f"{self}" + f" ({listed(self.class_names)})" * bool(self.class_names),
            self.splits and f"from {' and '.join(self.splits)}",
            self.columns and "inputs from the column {} and labels from {}".format(*self.columns),
            self.scale,
            self.too_large and "too large to hold, so for features only, which are made from its files",
        ]
        notes = [f"Left out: {listed(self.left_out, 10)}."] * bool(self.left_out) + self.caveats
        return "; ".join(str(clause) for clause in clauses if clause) + f".\n{' '.join(notes)}".rstrip()


def canonical(raw: Raw, image_scale: str = "", class_names: Sequence[str] = ()) -> tuple[Arrays, DataInfo]:
    """Check a data set and put it in an order that depends on its contents alone."""
    return ordered(raw, image_scale, class_names)[:2]


def ordered(
    raw: Raw, image_scale: str, class_names: Sequence[str], hashed: Hashed | None = None
) -> tuple[Arrays, DataInfo, np.ndarray]:
    """As `canonical`, and each row's place in `raw`. Images have the same id whether held or `hashed`."""
    if (raw.x_test is None) != (raw.y_test is None):
        raise InputError("it has only one of x_test and y_test")
    splits = [_checked(raw.x_train, raw.y_train, "train")]
    if raw.x_test is not None and raw.y_test is not None:
        splits.append(_checked(raw.x_test, raw.y_test, "test"))
    if splits[0][0].shape[1:] != splits[-1][0].shape[1:]:
        shapes = [x.shape[1:] for x, _ in splits]
        raise InputError(f"training rows have shape {shapes[0]}, but test rows {shapes[1]}")
    labels, names = _numbered([y for _, y in splits], class_names)
    inputs, scale = stored([x for x, _ in splits], scaled=bool(image_scale))

    held = (hashlib.sha256(row.tobytes()) for x in inputs for row in x), inputs[0].shape[1:], inputs[0].dtype
    hashes, shape, dtype = (iter(hashed.hashes), hashed.shape, hashed.dtype) if hashed else held
    digest = hashlib.sha256(repr((shape, dtype.name)).encode())
    keys, orders = [], []
    for y in labels:
        keys.append(np.array([_row_key(next(hashes), label) for label in y.tolist()], "S16"))
        orders.append(np.argsort(keys[-1], kind="stable"))
        digest.update(keys[-1][orders[-1]].tobytes() + b"|")
    # Cutting row numbers, not rows, saves a copy of the data.
    train, test = orders if len(splits) == 2 else hold_out(orders[0], labels[0][orders[0]])[::2]
    arrays = Arrays(inputs[0][train], labels[0][train], inputs[-1][test], labels[-1][test])
    if untested := np.delete(np.array(names, object), arrays.y_test).tolist():
        cause = "no test rows" if len(splits) == 2 else "only one row, so none can be cut for testing"
        others = f" (nor can {len(untested) - 1:,} more classes be tested)" * (len(untested) > 1)
        raise InputError(f"the class {untested[0]!r} has {cause}{others}")
    info = DataInfo(
        id=digest.hexdigest()[:20],
        shape=shape,
        classes=len(names),
        train=len(arrays.y_train),
        test=len(arrays.y_test),
        unit_range=bool(inputs[0].dtype == np.uint8 or (inputs[0].min() >= 0 and inputs[0].max() <= 1)),
        test_cut=len(splits) == 1,
        repeated=int(np.isin(keys[-1][test], keys[0][train]).sum()),
        class_names=tuple(map(str, names)),
        scale=image_scale or scale,
    )
    return arrays, info, np.concatenate([train, test + len(labels[0]) * (len(splits) - 1)])


def one_a_row(y: np.ndarray) -> np.ndarray:
    """Labels in a column, or one-hot, as a vector. Any others are left as they are."""
    if y.ndim == 2 and y.shape[1] == 1:
        return y[:, 0]
    if y.ndim == 2 and y.dtype.kind in "buif" and np.isin(y, (0, 1)).all() and (y.sum(1) == 1).all():
        return np.asarray(y.argmax(1))
    return y


def hold_out(x: np.ndarray, y: np.ndarray) -> Arrays:
    """Make a tenth of each class the test split. Rows in canonical order are as good as shuffled."""
    held = np.zeros(len(y), bool)
    by_class = np.argsort(y, kind="stable")
    for rows in np.split(by_class, np.flatnonzero(np.diff(y[by_class])) + 1):
        held[rows[: min(len(rows) - 1, max(1, round(HELD_OUT * len(rows))))]] = True
    return Arrays(x[~held], y[~held], x[held], y[held])


def _row_key(row_hash: Any, label: int) -> bytes:
    key = row_hash.copy()
    key.update(label.to_bytes(4, "little"))
    return bytes(key.digest()[:16])


def _checked(x: np.ndarray, y: np.ndarray, split: str) -> tuple[np.ndarray, np.ndarray]:
    if x.dtype.kind not in "buif" or not 2 <= x.ndim <= 4 or not x.size:
        raise InputError(f"x_{split} should be rows of numbers, but is {x.dtype} with shape {x.shape}")
    y = one_a_row(y)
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


def _numbered(labels: list[np.ndarray], names: Sequence[str]) -> tuple[list[np.ndarray], list[object]]:
    """Labels as their rank among the distinct training labels, and those, by name if they have one."""
    classes = np.unique(labels[0])
    named: dict[object, str] = dict(enumerate(names))
    if len(classes) < 2:
        raise InputError("it needs at least two classes")
    if len({y.dtype.kind in "US" for y in labels}) > 1:
        raise InputError("the labels of one split are text, and those of the other are numbers")
    if unseen := labels[-1][~np.isin(labels[-1], classes)][:1].tolist():
        raise InputError(f"the test label {named.get(unseen[0], unseen[0])!r} has no training rows")
    numbers = [np.searchsorted(classes, y).astype(np.int64) for y in labels]
    return numbers, [named.get(label, label) for label in classes.tolist()]
