"""Files and folders to arrays."""

import gzip
import io
import pickle
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from raycl.data.arrays import Raw
from raycl.errors import InputError

IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".ppm", ".pgm", ".tif", ".tiff", ".webp"}
CIFAR_BATCHES = {"train": "train", "test": "test", "test_batch": "test"} | {
    f"data_batch_{number}": "train" for number in range(1, 6)
}
_DAMAGE = (
    OSError,
    EOFError,
    ValueError,
    zlib.error,
    zipfile.BadZipFile,
    tarfile.TarError,
    pickle.PickleError,
)


def read(path: Path) -> Raw:
    """Read an .npz, a CIFAR archive, or a folder of MNIST's, CIFAR's or SVHN's files or of class folders."""
    try:
        if path.is_dir():
            return _read_folder(path)
        if path.suffix.lower() == ".npz":
            return _read_npz(path)
        if path.name.lower().endswith((".tar.gz", ".tgz", ".tar")):
            return _read_cifar(_archive_members(path))
        if path.suffix.lower() == ".mat" or "-ubyte" in path.name:  # one file of several
            return _read_folder(path.parent)
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(f"it is cut short, damaged or not what its name says ({error})") from None
    raise InputError("expected an .npz, a CIFAR archive, SVHN's .mat files, MNIST's idx files or a folder")


def svhn_files(path: Path) -> list[Path]:
    folder = path if path.is_dir() else path.parent
    return [folder / f"{split}_32x32.mat" for split in ("train", "test")]


def _read_folder(folder: Path) -> Raw:
    if any(folder.glob("*idx3-ubyte*")):
        names = ("train-images", "train-labels", "t10k-images", "t10k-labels")
        return Raw(*(_read_idx(folder, name) for name in names))
    if any(file.exists() for file in svhn_files(folder)):
        return Raw(*(array for file in svhn_files(folder) for array in _read_mat(file)))
    if batches := [folder / name for name in CIFAR_BATCHES if (folder / name).is_file()]:
        return _read_cifar((file.name, file.read_bytes()) for file in batches)
    return _read_class_folders(folder)


def _read_npz(path: Path) -> Raw:
    with zipfile.ZipFile(path), np.load(path) as file:
        if missing := [key for key in Raw._fields[:2] if key not in file]:
            raise InputError(f"it has no {missing[0]}; it holds {', '.join(file) or 'nothing'}")
        try:
            return Raw(**{key: file[key] for key in Raw._fields if key in file})
        except ValueError as error:
            if "allow_pickle" not in str(error):
                raise
            raise InputError("it holds pickled objects, which could run code. Save plain arrays") from None


def _read_idx(folder: Path, name: str) -> np.ndarray:
    file = next((file for file in sorted(folder.glob(f"{name}*ubyte*")) if file.is_file()), None)
    if file is None:
        raise InputError(f"the {name} idx file is missing")
    data = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
    if len(data) < 4 or data[:3] != b"\0\0\x08":
        raise InputError(f"{file.name} is not an idx file of bytes")
    shape = np.frombuffer(data, ">u4", count=data[3], offset=4)
    return np.frombuffer(data, np.uint8, offset=4 + 4 * len(shape)).reshape(shape)


def _read_mat(file: Path) -> tuple[np.ndarray, np.ndarray]:
    from scipy.io.matlab import MatReadError, loadmat

    if not file.exists():
        raise InputError(f"{file.name} is missing")
    try:
        arrays = loadmat(file)
        return arrays["X"].transpose(3, 0, 1, 2), arrays["y"].ravel() % 10  # SVHN calls the digit 0 "10"
    except (MatReadError, KeyError, IndexError) as error:
        raise InputError(f"{file.name} is cut short or not in SVHN's format ({error})") from None


def _archive_members(path: Path) -> Iterator[tuple[str, bytes]]:
    with tarfile.open(path) as archive:
        for member in archive:
            name = member.name.rpartition("/")[2]
            if name in CIFAR_BATCHES and (file := archive.extractfile(member)):
                yield name, file.read()


class _ArraysOnly(pickle.Unpickler):
    """CIFAR's batches are pickles. This one can build arrays and nothing else."""

    def find_class(self, module: str, name: str) -> Any:
        allowed = {"ndarray": np.ndarray, "dtype": np.dtype, "_reconstruct": np.empty(0).__reduce__()[0]}
        if not module.startswith("numpy") or name not in allowed:
            raise InputError(f"a batch holds a pickled {module}.{name}, which CIFAR's do not")
        return allowed[name]


def _read_cifar(batches: Iterator[tuple[str, bytes]]) -> Raw:
    found: dict[str, list[tuple[np.ndarray, Any]]] = {"train": [], "test": []}
    for name, data in batches:
        batch = _ArraysOnly(io.BytesIO(data), encoding="latin1").load()
        if not isinstance(batch, dict) or "data" not in batch:
            raise InputError(f"{name} is not a CIFAR batch")
        labels = batch.get("fine_labels", batch.get("labels", []))
        found[CIFAR_BATCHES[name]].append((batch["data"].reshape(-1, 3, 32, 32), labels))
    if not all(found.values()):
        raise InputError("it lacks the training or test batches of CIFAR's Python version")
    return Raw(*(np.concatenate(column) for split in found.values() for column in zip(*split, strict=True)))


def _read_class_folders(root: Path) -> Raw:
    """`CLASS/*.png`, or `train/CLASS/*.png` with or without `test/CLASS/*.png`."""
    splits = [root / name for name in ("train", "test") if (root / name).is_dir()]
    if root / "train" not in splits:
        splits = [root]
    files = [
        [
            file
            for file in sorted(split.glob("*/**/*"))
            if file.suffix.lower() in IMAGE_SUFFIXES
            and not any(part.startswith((".", "__")) for part in file.parts[len(split.parts) :])
        ]
        for split in splits
    ]
    if not all(files):
        raise InputError(
            "no images were found. Expected CLASS/IMAGE or train/CLASS/IMAGE and test/CLASS/IMAGE"
        )
    images = _read_images([file for split in files for file in split])
    labels = np.array([f.parts[len(s.parts)] for s, found in zip(splits, files, strict=True) for f in found])
    if all(name.isdecimal() for name in set(labels)):
        labels = labels.astype(np.int64)  # so that class 10 comes after class 9
    train = len(files[0])
    return (
        Raw(images, labels)
        if len(splits) == 1
        else Raw(images[:train], labels[:train], images[train:], labels[train:])
    )


def _read_images(files: list[Path]) -> np.ndarray:
    from PIL import Image

    def pixels(file: Path) -> np.ndarray:
        try:
            with Image.open(file) as image:
                if image.mode.startswith("I;16"):  # Pillow's conversion would clip these at 255
                    return (np.asarray(image) >> 8).astype(np.uint8)[..., None]
                return np.atleast_3d(image.convert("L" if image.mode in ("1", "L", "LA") else "RGB"))
        except (OSError, Image.DecompressionBombError) as error:
            raise InputError(f"the image {file} cannot be read ({error})") from None

    with ThreadPoolExecutor(4) as pool:
        images = list(pool.map(pixels, files))
    size = images[0].shape[:2]
    for file, image in zip(files, images, strict=True):
        if image.shape[:2] != size:
            raise InputError(f"images differ in size: {files[0]} is {size}, and {file} is {image.shape[:2]}")
    shape = (*size, max(image.shape[2] for image in images))
    return np.stack([np.broadcast_to(image, shape) for image in images])
