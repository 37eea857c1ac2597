"""A data set's features, as shards on disk.

RAYCL_HOME/features/KEY/recipe.json   the data, weights and preprocessing that KEY is a digest of
RAYCL_HOME/features/KEY/N.npz         the features of shard N: training images first, then test images
"""

import io
import json
import math
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from raycl.data import catalog, slices
from raycl.data.arrays import Arrays, DataInfo
from raycl.data.backbones import Features
from raycl.data.images import Encoded
from raycl.errors import InputError
from raycl.files import atomic, home
from raycl.hashing import digest

SHARD = 200  # images of 224 × 224: about a minute's work for a core, so that little is lost with it
SHARD_BYTES = 2**26  # larger images go fewer to a shard

ImageShard = tuple[int, np.ndarray | Encoded]  # its number, and its images
Shard = tuple[int, np.ndarray]  # its number, and their features
# Takes the weights' file and shards of images, and gives shards of features, in any order.
Extract = Callable[[bytes | None, Iterable[ImageShard]], Iterator[Shard]]


@dataclass(frozen=True, eq=False)
class Shards:
    """The features of one data set. The zip format's checksums reveal a damaged shard."""

    data: DataInfo
    features: Features

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Shards) and self.recipe == other.recipe

    def __hash__(self) -> int:
        return hash(self.data.id)

    @property
    def images(self) -> int:
        return self.data.train + self.data.test

    @property
    def full_size(self) -> bool:
        """Whether the backbone gets the image files as they are, where raycl has chosen to store squares."""
        return bool(self.data.square and not self.data.side and not self.features.as_in_paper)

    @cached_property
    def length(self) -> int:
        """Images a shard."""
        if self.features.as_in_paper and not self.data.too_large:
            return SHARD
        size = self.data.file_bytes / self.images if self.full_size else math.prod(self.data.shape)
        return max(1, int(min(SHARD, SHARD * (224 / self.features.size) ** 2, SHARD_BYTES / size)))

    @property
    def recipe(self) -> dict[str, str | int]:
        recipe = {"data": self.data.id, "images": self.images, **self.features.recipe}
        recipe |= {"originals": self.data.originals} if self.full_size else {}
        return recipe | ({} if self.length == SHARD else {"shard": self.length})

    @property
    def folder(self) -> Path:
        return home() / "features" / digest(self.recipe)

    @property
    def numbers(self) -> range:
        return range(math.ceil(self.images / self.length))

    def written(self) -> list[int]:
        there = {file.name for file in self.folder.glob("*.npz")}
        return [number for number in self.numbers if f"{number}.npz" in there]

    def missing(self) -> list[int]:
        """The shards that are absent or damaged."""
        return [number for number in self.numbers if self._read(number) is None]

    def fill(self, extract: Extract) -> None:
        """Compute what is missing. A second process that asks meanwhile waits, and finds nothing to do."""
        from filelock import FileLock

        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with FileLock(self.folder / ".lock"):
                if not (missing := self.missing()):
                    return
                with atomic(self.folder / "recipe.json") as file:
                    file.write(json.dumps(self.recipe).encode())
                for number in missing:
                    self._file(number).unlink(missing_ok=True)
                read = slices.files if self.full_size else slices.pixels
                images = read(self.data, [self._rows(number) for number in missing])
                shards: Iterator[ImageShard] = zip(missing, images, strict=True)
                for number, values in extract(self.features.read_weights(), shards):
                    with atomic(self._file(number)) as file:
                        np.savez(file, allow_pickle=False, **{f"{self.folder.name}-{number}": values})
        except OSError as error:
            raise InputError(
                f"features: cannot write to {self.folder}: {error.strerror}. "
                "Finished shards are kept, and RAYCL_HOME moves the cache"
            ) from None

    def load(self) -> Arrays:
        """The data set with features for inputs, unscaled."""
        x = np.empty((self.images, self.features.width), np.float32)
        for number in self.numbers:
            if (values := self._read(number)) is None:
                raise InputError(
                    f"features: {self._file(number)} is gone or damaged. Run again to rebuild it"
                )
            x[number * self.length :][: len(values)] = values
        y_train, y_test = catalog.labels(self.data)
        return Arrays(x[: self.data.train], y_train, x[self.data.train :], y_test)

    def _rows(self, number: int) -> range:
        return range(self.images)[number * self.length : (number + 1) * self.length]

    def _file(self, number: int) -> Path:
        return self.folder / f"{number}.npz"

    def _read(self, number: int) -> np.ndarray | None:
        try:
            with zipfile.ZipFile(self._file(number)) as file:
                return np.load(io.BytesIO(file.read(f"{self.folder.name}-{number}.npy")))
        except Exception:  # zipfile has many ways to say that a file is damaged
            return None


def scaled(arrays: Arrays) -> Arrays:
    """Each feature in [0, 1], by its range over the training rows, in place. A constant feature becomes 0."""
    low, high = arrays.x_train.min(0), arrays.x_train.max(0)
    for x in (arrays.x_train, arrays.x_test):
        x -= low
        x /= np.where(high > low, high - low, np.inf)
        x.clip(0, 1, out=x)
    return arrays


def cached() -> Iterator[tuple[dict[str, str | int], float, int]]:
    """For each set of features on this machine: its recipe, the share that is there, and its bytes."""
    for file in sorted((home() / "features").glob("*/recipe.json")):
        recipe, shards = json.loads(file.read_bytes()), list(file.parent.glob("*.npz"))
        count = math.ceil(recipe["images"] / recipe.get("shard", SHARD))
        yield recipe, len(shards) / count, sum(f.stat().st_size for f in shards)
