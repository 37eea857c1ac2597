"""The recipe for the arrays that a run reads."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from raycl.data import catalog
from raycl.data.arrays import Arrays, DataInfo, hold_out
from raycl.data.backbones import Features
from raycl.data.features import Shards, scaled
from raycl.data.images import Use
from raycl.errors import InputError
from raycl.hashing import digest


@dataclass(frozen=True, eq=False)
class Source:
    """One data set, or several with their classes numbered in turn.

    Those that are joined `by_name` have the first one's classes. A label that is loaded is then its class's
    number, plus `classes` times its data set's.
    """

    parts: tuple[DataInfo, ...]
    # Scoring uses rows held out of the training split, and the test split is not in the arrays at all.
    validation: bool = False
    features: Features | None = None
    # For each data set, the first one's number for each of its classes.
    by_name: tuple[tuple[int, ...], ...] = ()
    # Each feature is scaled to [0, 1]. The backbone and the method decide this, so it is no part of the id.
    scaled: bool = False

    def __eq__(self, other: object) -> bool:
        """Runs whose sources are equal share their arrays."""
        return isinstance(other, Source) and (self.id, self.scaled) == (other.id, other.scaled)

    def __hash__(self) -> int:
        return hash(self.id)

    @cached_property
    def id(self) -> str:
        originals = [shards.data.originals for shards in self.shards if shards.full_size]
        return digest(
            [self.data, self.validation, self.features and self.features.recipe, *originals, *self.by_name]
        )

    @property
    def data(self) -> str:
        return "+".join(part.id for part in self.parts)

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.features.width,) if self.features else self.parts[0].shape

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    @property
    def classes(self) -> int:
        return self.parts[0].classes if self.by_name else sum(part.classes for part in self.parts)

    @property
    def unit_range(self) -> bool:
        return self.scaled if self.features else all(part.unit_range for part in self.parts)

    @property
    def part_classes(self) -> list[range]:
        ends = np.cumsum([part.classes for part in self.parts]).tolist()
        return [range(end - part.classes, end) for part, end in zip(self.parts, ends, strict=True)]

    @property
    def shards(self) -> list[Shards]:
        return [Shards(part, self.features) for part in self.parts] if self.features else []

    def load(self) -> Arrays:
        """Features must have been extracted."""
        parts = [shards.load() for shards in self.shards] or [catalog.load(part) for part in self.parts]
        arrays = parts[0] if len(parts) == 1 else self._joined(parts)
        if self.validation:
            arrays = hold_out(arrays.x_train, arrays.y_train)
        return scaled(arrays) if self.scaled else arrays

    def _joined(self, parts: list[Arrays]) -> Arrays:
        if len({part.x_train.dtype for part in parts}) > 1:
            if not self.unit_range:
                raise InputError(f"dataset: {self.data} joins pixels with numbers that are not from 0 to 1")
            parts = [_as_floats(part) for part in parts]
        shifted = []
        for number, (part, classes) in enumerate(zip(parts, self.part_classes, strict=True)):
            labels = np.array(classes)[list(self.by_name[number])] if self.by_name else np.array(classes)
            shifted.append(part._replace(y_train=labels[part.y_train], y_test=labels[part.y_test]))
        return Arrays(*map(np.concatenate, zip(*shifted, strict=True)))


def _as_floats(arrays: Arrays) -> Arrays:
    scale = np.float32(255 if arrays.x_train.dtype == np.uint8 else 1)
    return arrays._replace(x_train=arrays.x_train / scale, x_test=arrays.x_test / scale)


def matched_by_name(parts: tuple[DataInfo, ...]) -> tuple[tuple[int, ...], ...]:
    """Classes that have no names go by their numbers."""
    names = [part.class_names or tuple(map(str, range(part.classes))) for part in parts]
    for part, own in zip(parts, names, strict=True):
        if odd := sorted({*own} ^ {*names[0]}):
            both = " and ".join(Path(each.origin).name or each.id for each in (parts[0], part))
            unnamed = (
                ". Classes with no names, as in the official sets, are called 0, 1, …" * odd[0].isdecimal()
            )
            raise InputError(f"domains need the same classes, and only one of {both} has {odd[0]!r}{unnamed}")
    return tuple(tuple(map(names[0].index, own)) for own in names)


def find_parts(dataset: str, folder: Path, use: Use = "pixels") -> tuple[DataInfo, ...]:
    """The data sets in `NAME_OR_PATH` or `A+B`."""
    names = [dataset] if (folder / Path(dataset).expanduser()).exists() else dataset.split("+")
    parts = tuple(catalog.describe(name.strip(), folder, use) for name in names)
    if use == "pixels" and (large := [part for part in parts if part.too_large]):
        raise InputError(f"{large[0].origin}: {large[0].too_large}")
    if use == "pixels" and len({part.shape for part in parts}) > 1:
        raise InputError(f"its parts differ in shape: {' and '.join(str(part.shape) for part in parts)}")
    return parts
