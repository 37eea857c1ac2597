"""What a folder holds: its files, and the splits and classes that their names stand for."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from raycl.data.arrays import Raw
from raycl.data.images import Picture, read_images
from raycl.errors import InputError

# A photo that Pillow cannot decode, such as a .heic, must be refused and not passed over as a stray file.
_IMAGE = re.compile(r"\.(png|jpe?g|jfif|bmp|gif|p[pg]m|tiff?|webp|avif|heic)$", re.IGNORECASE)
_SPLITS = {
    "train": ("train", "training"),
    "test": ("test", "testing"),
    "validation": ("val", "valid", "validation", "dev"),
}
EXPECTED = "Expected CLASS/IMAGE, or train/CLASS/IMAGE with test/CLASS/IMAGE"


class File(NamedTuple):
    parts: tuple[str, ...]  # below the folder that was walked
    path: str


def walk(folder: str, parts: tuple[str, ...] = (), above: frozenset[str] = frozenset()) -> Iterator[File]:
    """The files under a folder, in order, through links. Hidden ones and tools' own folders are left out."""
    real = os.path.realpath(folder)
    if real in above:
        return
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name.startswith(".") or entry.name in ("__MACOSX", "__pycache__"):
            continue
        if entry.is_dir():
            yield from walk(entry.path, (*parts, entry.name), above | {real})
        else:
            yield File((*parts, entry.name), entry.path)


def split_named(name: str) -> str | None:
    """The split in a name such as `Train`, `val` or `test-00000-of-00002.parquet`."""
    words = re.findall("[a-z]+", name.lower())
    return next((split for word in words for split, names in _SPLITS.items() if word in names), None)


def split_of(file: File) -> str | None:
    """The split in a file's name, or else in its nearest folder's."""
    return next(filter(None, map(split_named, reversed(file.parts))), None)


def images_among(files: Sequence[File]) -> list[File]:
    """The images that are in a subfolder, below any folder that wraps them all, as unzipping leaves."""
    images = [file for file in files if len(file.parts) > 1 and _IMAGE.search(file.parts[-1])]
    if len({file.parts[0] for file in images}) == 1:
        return images_among([File(file.parts[1:], file.path) for file in images])
    return images


def read_class_folders(images: Sequence[File], side: int | None) -> Raw:
    train, test = _splits(images)
    files = [*train, *test]
    x = read_images(
        lambda: (Picture(f"the image {file.path}", file.path) for file in files), len(files), side
    )
    y = np.array([file.parts[0] for file in files])
    if all(name.isdecimal() and len(name) < 19 for name in set(y)):
        y = y.astype(np.int64)  # so that class 10 comes after class 9
    count = len(train)
    return Raw(x[:count], y[:count], x[count:], y[count:]) if test else Raw(x, y)


def _splits(images: Sequence[File]) -> tuple[Sequence[File], Sequence[File]]:
    """The training and test images, each with its class as its first part."""
    labelled: dict[str, list[File]] = {}
    for file in images:
        inside = labelled.setdefault(file.parts[0], [])
        if len(file.parts) > 2:
            inside.append(File(file.parts[1:], file.path))
    plain = {name.lower(): files for name, files in labelled.items()}
    # A folder called train, with images directly inside, is a class: there are trains among buses.
    if not (plain.get("train") or plain.keys() >= {"train", "test"} or all(map(split_named, labelled))):
        return images, []

    def folder(split: str) -> list[File]:
        names = [name for name, files in labelled.items() if files and split_named(name) == split]
        names = [name for name in names if name.lower() == split] or names
        if len(names) > 1:
            raise InputError(f"both {names[0]} and {names[1]} could be its {split} split. Keep one")
        return labelled[names[0]] if names else []

    if not folder("train"):
        raise InputError(f"it has no folder of training images in class folders. {EXPECTED}")
    return folder("train"), folder("test") or folder("validation")


def innermost(folder: Path, files: Sequence[File]) -> Path:
    """The deepest folder that holds all these files."""
    return folder / os.path.commonpath({"/".join(file.parts[:-1]) for file in files} or {""})
