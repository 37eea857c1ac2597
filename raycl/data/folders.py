"""Folders of images: which are splits, and which are classes."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from raycl.data import splits
from raycl.data.arrays import Raw, Reading
from raycl.data.images import Picture
from raycl.data.splits import FOR_TESTING, Splits, listed, role
from raycl.data.tree import File, refuse_aliases
from raycl.errors import InputError

# A photo that Pillow cannot decode, such as a .heic, must be refused and not passed over as a stray file.
_IMAGE = re.compile(r"\.(png|jpe?g|jfif|bmp|gif|p[pg]m|tiff?|webp|avif|heic)$", re.IGNORECASE)
EXPECTED = "Expected CLASS/IMAGE, or train/CLASS/IMAGE with test/CLASS/IMAGE"
_FEW = 3  # folders: as many as a data set usually has splits

Folders = dict[str, list[File]]  # the images in each, by their paths within it


def images_among(files: Iterable[File]) -> list[File]:
    """The images that are in a subfolder, below any folder that wraps them all, as unzipping leaves."""
    images = [file for file in files if len(file.parts) > 1 and _IMAGE.search(file.parts[-1])]
    return images_among(file.below() for file in images) if len(_tops(images)) == 1 else images


def innermost(folder: Path, files: Sequence[File]) -> Path:
    """The deepest folder that holds all these files."""
    return folder / os.path.commonpath({"/".join(file.parts[:-1]) for file in files if not file.flaw} or {""})


def read_class_folders(images: Sequence[File]) -> Reading:
    parts, chosen, accounted = _split(images)
    for part in parts:
        refuse_aliases(part)
    files, count = [file for part in parts for file in part], len(parts[0])
    y = np.array([file.parts[0] for file in files])
    if all(_are_numbers(_tops(part)) for part in parts):
        y = y.astype(np.int64)  # so that class 10 comes after class 9
    return Reading(
        Raw.of_labels(y, count),
        splits=chosen,
        pictures=lambda: (Picture(f"the image {file.path}", file.path) for file in files),
        files=frozenset(file.path for file in (*files, *accounted)),
    )


def _split(images: Sequence[File]) -> tuple[list[Sequence[File]], Splits | None, list[File]]:
    """The training and any test images, with classes as first parts; the splits; other splits' images."""
    folders = _grouped(images)
    if not _are_splits(folders):
        if not _are_classes_of_splits(folders):
            _refuse_doubtful_classes(images, folders)
            return [images], None, []
        folders = _grouped(File((f.parts[1], f.parts[0], f.parts[2]), f.path) for f in images)
    labelled = {name: images_among(files) for name, files in folders.items()}
    classes = {name for split, files in labelled.items() if role(split) == "train" for name in _tops(files)}
    for name, files in folders.items():  # a split's only folder is a class if training has it, else a wrapper
        labelled[name] = labelled[name] or [f.below(len(f.parts) - 2) for f in files if _in(f, classes)]
    try:
        chosen = splits.choose(folders, lambda name: bool(labelled[name]), "folders")
    except InputError as error:
        raise InputError(f"{error}. {EXPECTED}") from None
    others = [file for name in chosen.others for file in folders[name]]
    return [labelled[name] for name in chosen.used], chosen, others


def _are_splits(folders: Folders) -> bool:
    named = [name for name in folders if role(name)]

    def subfolders(*roles: str) -> set[str]:
        return {sub for name in named if role(name) in roles for sub in _tops(images_among(folders[name]))}

    # A name alone does not make a split: there are trains among buses, and tests among words.
    return (
        bool(subfolders("train") & subfolders(*FOR_TESTING))
        or len(named) == len(folders)
        or (splits.has_pair(named) and 2 * len(named) > len(folders))
    )


def _are_classes_of_splits(folders: Folders) -> bool:
    """CLASS/SPLIT/IMAGE."""
    return all(
        all(len(file.parts) == 2 for file in files)
        and splits.has_pair(_tops(files))
        and all(map(role, _tops(files)))
        for files in folders.values()
    )


def _refuse_doubtful_classes(images: Sequence[File], folders: Folders) -> None:
    """Folders that look like splits, or that hold some, are not taken for classes."""
    children: dict[tuple[str, ...], set[str]] = {}
    for path in dict.fromkeys(file.parts[:-1] for file in images):
        for depth in range(1, len(path)):
            children.setdefault(path[:depth], set()).add(path[depth])
    if holders := ["/".join(path) for path, names in children.items() if splits.has_pair(names)]:
        raise InputError(
            f"it has splits in {listed(holders)}, among the folders {listed(list(folders))}. "
            "Give the one folder that holds the data set's splits"
        )
    if splits.is_plain_train(Path(images[0].path).parents[len(images[0].parts) - 1].name):
        return
    named = [name for name in folders if role(name)]
    nested = {
        name: _tops(inside)
        for name, files in folders.items()
        if 2 * len(inside := images_among(files)) > len(files)
    }
    everywhere = [sub for subs in nested.values() for sub in subs]
    names, counts = np.unique(everywhere, return_counts=True)
    shared = names[counts > 1].tolist()
    if both := [name for name in named if name in nested]:
        cause = f"{both[0]} is named like a split and holds the folders {listed(sorted(nested[both[0]]))}"
    elif len(shared) > 1 and (len(nested) <= max(_FEW, len(shared)) or any(map(role, shared))):
        cause = f"several of them hold the folders {listed(shared)}"
    elif splits.has_pair(named) and 2 * len(named) == len(folders):
        cause = "half of them are named like splits"
    else:
        return
    raise InputError(
        f"its folders {listed(list(folders))} could be classes or splits: {cause}. "
        "Name splits train and test, or put classes in a folder called train"
    )


def _grouped(images: Iterable[File]) -> Folders:
    folders: Folders = {}
    for file in images:
        folders.setdefault(file.parts[0], []).append(file.below())
    return folders


def _tops(files: Iterable[File]) -> set[str]:
    return {file.parts[0] for file in files}


def _in(file: File, classes: set[str]) -> bool:
    return len(file.parts) > 1 and file.parts[-2] in classes


def _are_numbers(names: set[str]) -> bool:
    """01 beside 1 are two classes, which they would not be as numbers."""
    return len({int(name) for name in names if name.isdecimal() and len(name) < 19}) == len(names)
