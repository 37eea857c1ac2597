"""An .npz whose arrays are named as Keras names them (x_train), or as MedMNIST does (train_images)."""

import zipfile
from pathlib import Path

import numpy as np

from raycl.data import splits
from raycl.data.arrays import Raw, Reading
from raycl.data.limits import MAX_BYTES, past_the_limit
from raycl.data.splits import listed
from raycl.errors import InputError

# An array's name is one of these words and its split's name, in either order.
WORDS = {"x": ("x", "images", "inputs", "features", "data"), "y": ("y", "labels", "targets")}


def read_npz(path: Path) -> Reading:
    with zipfile.ZipFile(path) as archive, np.load(path) as file:
        found = _by_split(list(file))

        def labelled(split: str) -> bool:
            if splits.role(split) == "test" and len(found[split]) == 1:
                raise InputError(f"it has only one of x_{split} and y_{split}")
            return len(found[split]) == 2

        for column in WORDS:
            if not any(column in found[split] for split in found if splits.role(split) == "train"):
                raise InputError(f"it has no {column}_train; it holds {listed(list(file), 20) or 'nothing'}")
        chosen = splits.choose(found, labelled, "arrays' splits")
        keys = [_only(found[split][column], column) for split in chosen.used for column in WORDS]
        size = sum(item.file_size for item in archive.infolist() if item.filename[:-4] in keys)
        if size > MAX_BYTES:
            raise InputError(past_the_limit("its arrays", size))
        return Reading(
            Raw(*(_array(file, key) for key in keys)),
            splits=chosen._replace(others=()),
            left_out=tuple(key for key in file if key not in keys),
        )


def _by_split(keys: list[str]) -> dict[str, dict[str, list[str]]]:
    """For each split, the arrays that could be its x and its y."""
    found: dict[str, dict[str, list[str]]] = {}
    for key in keys:
        words = splits.words(key)
        for column in ("y", "x"):  # data_labels holds labels
            if word := next((word for word in WORDS[column] if word in words), None):
                words.remove(word)
                found.setdefault("_".join(words), {}).setdefault(column, []).append(key)
                break
    if found.keys() == {""}:
        return {"train": found[""]}
    return {split: columns for split, columns in found.items() if split}


def _only(keys: list[str], column: str) -> str:
    keys = [key for key in keys if column in splits.words(key)] or keys
    if len(keys) > 1:
        raise InputError(f"both {keys[0]} and {keys[1]} could be the {column} of one split. Keep one")
    return keys[0]


def _array(file: np.lib.npyio.NpzFile, key: str) -> np.ndarray:
    try:
        return np.asarray(file[key])
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise
        raise InputError(
            f"{key} holds pickled objects, which could run code. "
            "Save plain arrays: rows of one shape, and text labels with .astype(str)"
        ) from None
