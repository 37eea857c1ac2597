"""ResNet50 features: their recipe, and their shards on disk.

RAYCL_HOME/features/KEY/recipe.json   the data, weights and size that KEY is a digest of
RAYCL_HOME/features/KEY/N.npz         the features of shard N: training images first, then test images
"""

import io
import json
import math
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from raycl.data import catalog, hub
from raycl.data.arrays import Arrays, DataInfo
from raycl.errors import InputError
from raycl.files import atomic, home
from raycl.hashing import digest
from raycl.revisions.built_in import revised

WIDTH = 2048
SHARD = 200  # images: under a minute's work for a core, so that little is lost with it
REVISION = 1  # of the preprocessing

IMAGENET = "imagenet"
# How the SHA-256 starts for files that hold the original weights: the hub's, and torchvision's.
IMAGENET_FILES = hub.SHA256, "0676ba61"

Shard = tuple[int, np.ndarray]  # its number, and its images or their features
# Takes the weights' file and shards of images, and gives shards of features, in any order.
Extract = Callable[[bytes, Iterable[Shard]], Iterator[Shard]]


@dataclass(frozen=True)
class Features:
    weights: str  # IMAGENET, or a digest of the user's file
    size: int  # images are resized to size × size
    file: str | None = field(default=None, compare=False)

    @property
    def recipe(self) -> dict[str, str | int]:
        revision = revised(REVISION, frozenset({"raycl.data.resnet50"}))
        return {"network": "resnet50", "weights": self.weights, "resize": self.size, "revision": revision}

    def weights_file(self) -> Path:
        """The user's file, or else the hub's, downloaded if need be."""
        if not self.file:
            return hub.resnet50_weights()
        if weights_id(Path(self.file)) != self.weights:  # its features would be kept under the old one's key
            raise InputError(f"weights: {self.file} has changed since the sweep was read. Run it again")
        return Path(self.file)


def weights_id(file: Path) -> str:
    found = hub.sha256(file)
    return IMAGENET if found.startswith(IMAGENET_FILES) else found[:20]


@dataclass(frozen=True)
class Shards:
    """The features of one data set. The zip format's checksums reveal a damaged shard."""

    data: DataInfo
    features: Features

    @property
    def recipe(self) -> dict[str, str | int]:
        return {"data": self.data.id, "images": self.data.train + self.data.test, **self.features.recipe}

    @property
    def folder(self) -> Path:
        return home() / "features" / digest(self.recipe)

    @property
    def numbers(self) -> range:
        return range(math.ceil((self.data.train + self.data.test) / SHARD))

    def written(self) -> list[int]:
        return [number for number in self.numbers if self._file(number).exists()]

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
                arrays = catalog.load(self.data)
                images = np.concatenate([arrays.x_train, arrays.x_test])
                for number in missing:
                    self._file(number).unlink(missing_ok=True)
                shards = ((number, images[number * SHARD : (number + 1) * SHARD]) for number in missing)
                for number, values in extract(self.features.weights_file().read_bytes(), shards):
                    with atomic(self._file(number)) as file:
                        np.savez(file, allow_pickle=False, **{f"{self.folder.name}-{number}": values})
        except OSError as error:
            raise InputError(
                f"features: cannot write to {self.folder}: {error.strerror}. "
                "Finished shards are kept, and RAYCL_HOME moves the cache"
            ) from None

    def load(self) -> Arrays:
        """The data set with features for inputs, unscaled."""
        x = np.empty((self.data.train + self.data.test, WIDTH), np.float32)
        for number in self.numbers:
            if (values := self._read(number)) is None:
                raise InputError(
                    f"features: {self._file(number)} is gone or damaged. Run again to rebuild it"
                )
            x[number * SHARD : (number + 1) * SHARD] = values
        return catalog.load(self.data)._replace(x_train=x[: self.data.train], x_test=x[self.data.train :])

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
        yield recipe, len(shards) / math.ceil(recipe["images"] / SHARD), sum(f.stat().st_size for f in shards)
