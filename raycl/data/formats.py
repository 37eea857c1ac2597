"""The formats that the official data sets come in: MNIST's idx, SVHN's .mat and CIFAR's pickles."""

import codecs
import gzip
import io
import math
import pickle
import tarfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from raycl.data.arrays import Raw
from raycl.errors import InputError

CIFAR_BATCHES = {"train": "train", "test": "test", "test_batch": "test"} | {
    f"data_batch_{number}": "train" for number in range(1, 6)
}


def idx_files(folder: Path) -> list[Path]:
    files = []
    for name in ("train-images", "train-labels", "t10k-images", "t10k-labels"):
        found = [file for file in sorted(folder.glob(f"{name}*ubyte*")) if file.is_file()]
        if not found:
            raise InputError(f"the {name} idx file is missing")
        files.append(found[0])
    return files


def read_idx(folder: Path) -> Raw:
    return Raw(*map(_read_idx, idx_files(folder)))


def _read_idx(file: Path) -> np.ndarray:
    try:
        data = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{file.name} is cut short or damaged ({error})") from None
    if len(data) < 4 or data[:3] != b"\0\0\x08":
        raise InputError(f"{file.name} is not an idx file of bytes")
    start = 4 + 4 * data[3]
    shape = [int.from_bytes(data[at : at + 4]) for at in range(4, start, 4)]
    if len(data) != (expected := start + math.prod(shape)):
        raise InputError(f"{file.name} is cut short or damaged: it has {len(data):,} bytes of {expected:,}")
    return np.frombuffer(data, np.uint8, offset=start).reshape(shape)


def svhn_files(path: Path) -> list[Path]:
    folder = path if path.is_dir() else path.parent
    return [folder / f"{split}_32x32.mat" for split in ("train", "test")]


def read_svhn(path: Path) -> Raw:
    x_train, y_train, x_test, y_test = (array for file in svhn_files(path) for array in _read_mat(file))
    if y_train.min(initial=1) > 0 and y_train.max(initial=1) == 10:  # SVHN calls the digit 0 "10"
        y_train, y_test = (np.where(y == 10, 0, y) for y in (y_train, y_test))
    return Raw(x_train, y_train, x_test, y_test)


def _read_mat(file: Path) -> tuple[np.ndarray, np.ndarray]:
    from scipy.io.matlab import loadmat

    if not file.exists():
        raise InputError(f"{file.name} is missing. SVHN's format is train_32x32.mat beside test_32x32.mat")
    try:
        arrays = loadmat(file)
        return arrays["X"].transpose(3, 0, 1, 2), arrays["y"].ravel()
    except Exception as error:  # SciPy raises whatever its parser runs into
        raise InputError(f"{file.name} is cut short or not in SVHN's format ({error!r})") from None


def read_cifar_archive(path: Path) -> Raw:
    return _read_cifar(_members(path))


def read_cifar_folder(folder: Path) -> Raw:
    files = (folder / name for name in CIFAR_BATCHES)
    return _read_cifar((file.name, file.read_bytes()) for file in files if file.is_file())


def _members(path: Path) -> Iterator[tuple[str, bytes]]:
    with tarfile.open(path) as archive:
        for member in archive:
            name = member.name.rpartition("/")[2]
            if name in CIFAR_BATCHES and (file := archive.extractfile(member)):
                yield name, file.read()
        # gzip checks its checksum at its very end, and tarfile stops short of that.
        while archive.fileobj and archive.fileobj.read(2**20):
            pass


class _ArraysOnly(pickle.Unpickler):
    """CIFAR's batches are pickles. This one can build arrays and nothing else."""

    def find_class(self, module: str, name: str) -> Any:
        allowed = {
            ("numpy", "ndarray"): np.ndarray,
            ("numpy", "dtype"): np.dtype,
            ("numpy", "_reconstruct"): np.empty(0).__reduce__()[0],
            # A mirror that saved the batches again with Python 3 has these.
            ("numpy", "_frombuffer"): np.empty(0).__reduce_ex__(5)[0],
            ("_codecs", "encode"): codecs.encode,
        }
        if (key := (module.partition(".")[0], name)) not in allowed:
            raise pickle.UnpicklingError(f"it holds a pickled {module}.{name}")
        return allowed[key]


def _read_cifar(batches: Iterable[tuple[str, bytes]]) -> Raw:
    found: dict[str, list[tuple[np.ndarray, np.ndarray]]] = {"train": [], "test": []}
    names = []
    for name, data in batches:
        names.append(name)
        try:
            pickled = _ArraysOnly(io.BytesIO(data), encoding="latin1").load()
            batch = {key.decode() if isinstance(key, bytes) else key: item for key, item in pickled.items()}
            labels = np.asarray(batch["fine_labels" if "fine_labels" in batch else "labels"])
            found[CIFAR_BATCHES[name]].append((batch["data"].reshape(len(labels), 3, 32, 32), labels))
        except Exception as error:  # a damaged pickle can raise anything
            raise InputError(f"{name} is cut short or not a CIFAR batch ({error!r})") from None
    if not names:
        raise InputError("it lacks the batches of CIFAR's Python version. Unpack any other archive first")
    expected = {name for name in CIFAR_BATCHES if ("batch" in name) == ("batch" in names[0])}
    if missing := sorted(expected - set(names)):
        raise InputError(f"it lacks {', '.join(missing)} of the batches of CIFAR's Python version")
    if len(names) > len(expected):
        raise InputError(f"it holds the batches of more than one data set: {', '.join(sorted(names))}")
    return Raw(*(np.concatenate(column) for split in found.values() for column in zip(*split, strict=True)))
