"""A file or folder to arrays, by whichever reader its names call for."""

import tarfile
import zipfile
import zlib
from pathlib import Path

import numpy as np

from raycl.data import folders, formats
from raycl.data.arrays import MAX_BYTES, Raw, past_the_limit
from raycl.data.folders import File
from raycl.errors import InputError

_DAMAGE = (OSError, EOFError, ValueError, zlib.error, zipfile.BadZipFile, tarfile.TarError)


def files_of(path: Path) -> list[File]:
    """Every file that reading a path may open."""
    if path.is_dir():
        return list(folders.walk(str(path)))
    several = [path]
    if path.suffix.lower() == ".mat":
        several = formats.svhn_files(path)
    elif "-ubyte" in path.name:
        several = formats.idx_files(path.parent)
    return [File((file.name,), str(file)) for file in several]


def read(path: Path, side: int | None = None) -> Raw:
    """`side` makes encoded images squares of that size."""
    try:
        raw, encoded = _read_folder(path, side) if path.is_dir() else _read_file(path, side)
    except InputError:
        raise
    except (PermissionError, FileNotFoundError) as error:
        raise InputError(f"{error.filename}: {error.strerror}") from None
    except _DAMAGE as error:
        cause = str(error).partition("\n")[0].rstrip(":")
        raise InputError(f"it is cut short, damaged or not what its name says ({cause})") from None
    except MemoryError:
        raise InputError("it does not fit in this machine's memory") from None
    if side and not encoded:
        raise InputError(f"@{side} resizes image files, and this holds arrays")
    return raw


def _read_file(path: Path, side: int | None) -> tuple[Raw, bool]:
    name = path.name.lower()
    if name.endswith(".parquet"):
        from raycl.data.parquet import read_parquet

        return read_parquet(files_of(path), side)
    if name.endswith(".npz"):
        return _read_npz(path), False
    if name.endswith((".tar.gz", ".tgz", ".tar")):
        return formats.read_cifar_archive(path), False
    if name.endswith(".mat"):
        return formats.read_svhn(path), False
    if "-ubyte" in name:
        return formats.read_idx(path.parent), False
    if name.endswith(".zip"):
        raise InputError("unpack it, and give the folder")
    raise InputError("expected an .npz, a .parquet, a folder, or the files of MNIST, CIFAR or SVHN")


def _read_folder(folder: Path, side: int | None) -> tuple[Raw, bool]:
    files = files_of(folder)
    inner = folders.innermost(folder, files)
    if any(inner.glob("*idx3-ubyte*")):
        return formats.read_idx(inner), False
    if any(file.exists() for file in formats.svhn_files(inner)):
        return formats.read_svhn(inner), False
    images = folders.images_among(files)
    tables = [file for file in files if file.path.lower().endswith(".parquet")]
    # A repository of Parquet files may have figures, and class folders a table of notes.
    if images and not (tables and _size(tables) > _size(images) and any(map(folders.split_of, tables))):
        return folders.read_class_folders(images, side), True
    if tables:
        from raycl.data.parquet import read_parquet, refuse_missing_shards

        refuse_missing_shards(tables)
        return read_parquet(tables, side)
    if any((inner / name).is_file() for name in formats.CIFAR_BATCHES):
        return formats.read_cifar_folder(inner), False
    raise InputError(f"it has no Parquet files, and no images in two or more classes. {folders.EXPECTED}")


def _size(files: list[File]) -> int:
    return sum(Path(file.path).stat().st_size for file in files)


def _read_npz(path: Path) -> Raw:
    with zipfile.ZipFile(path) as archive, np.load(path) as file:
        keys = {key.lower(): key for key in file if key.lower() in Raw._fields}
        if missing := [key for key in Raw._fields[:2] if key not in keys]:
            raise InputError(f"it has no {missing[0]}; it holds {', '.join(file) or 'nothing'}")
        size = sum(item.file_size for item in archive.infolist() if item.filename[:-4] in keys.values())
        if size > MAX_BYTES:
            raise InputError(past_the_limit("its arrays", size))
        arrays = {}
        for field, key in keys.items():
            try:
                arrays[field] = np.asarray(file[key])
            except ValueError as error:
                if "allow_pickle" not in str(error):
                    raise
                raise InputError(
                    f"{key} holds pickled objects, which could run code. "
                    "Save plain arrays: rows of one shape, and text labels with .astype(str)"
                ) from None
        return Raw(**arrays)
