"""A file or folder to arrays, by whichever reader its names call for."""

import contextlib
import dataclasses
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from raycl.data import folders, formats, splits, tree
from raycl.data.arrays import Raw, Reading
from raycl.data.images import Use, read_images
from raycl.data.npz import read_npz
from raycl.data.tree import File
from raycl.errors import InputError

_DAMAGE = (OSError, EOFError, ValueError, zlib.error, zipfile.BadZipFile, tarfile.TarError)
# Files that no reader wants. A broken link with any other name may have led to data, or to a folder.
_STRAY = re.compile(r"\.(txt|md|csv|json|ya?ml|xml|html|pdf|py|ipynb|log|db|ini|zip)$", re.IGNORECASE)


class NoDataError(InputError):
    """A path is not a data set at all, as opposed to a bad one."""


def files_of(path: Path) -> list[File]:
    """Every file that reading a path may open."""
    if path.is_dir():
        return tree.walk(path)
    several = [path]
    if path.suffix.lower() == ".mat":
        several = formats.svhn_files(path)
    elif "-ubyte" in path.name:
        several = formats.idx_files(path.parent)
    return [File((file.name,), str(file)) for file in several]


def read(path: Path, side: int | None = None, use: Use = "pixels") -> Reading:
    """`side` makes encoded images squares of that size."""
    reading = survey(path)
    if not reading.pictures:
        if side:
            raise InputError(f"@{side} resizes image files, and this holds arrays")
        return reading
    raw = reading.raw
    y = raw.y_train if raw.y_test is None else np.concatenate([raw.y_train, raw.y_test])
    with _explained():
        images = read_images(reading.pictures, len(y), len(raw.y_train), side, use)
    if isinstance(images.pixels, np.ndarray):
        raw = Raw.parted(images.pixels, y, len(raw.y_train))
    return dataclasses.replace(reading, raw=raw, images=images)


def survey(path: Path) -> Reading:
    """As `read`, but no image file is decoded."""
    with _explained():
        return _read_folder(path) if path.is_dir() else _read_file(path)


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (PermissionError, FileNotFoundError) as error:
        raise InputError(f"{error.filename}: {error.strerror}") from None
    except _DAMAGE as error:
        cause = str(error).partition("\n")[0].rstrip(":")
        raise InputError(f"it is cut short, damaged or not what its name says ({cause})") from None
    except MemoryError:
        raise InputError("it does not fit in this machine's memory") from None


def _read_file(path: Path) -> Reading:
    name = path.name.lower()
    if name.endswith(".parquet"):
        from raycl.data.parquet import read_parquet

        return read_parquet(files_of(path))
    if name.endswith(".npz"):
        return read_npz(path)
    if name.endswith((".tar.gz", ".tgz", ".tar")):
        return Reading(formats.read_cifar_archive(path))
    if name.endswith(".mat"):
        return Reading(formats.read_svhn(path))
    if "-ubyte" in name:
        return Reading(formats.read_idx(path.parent))
    if name.endswith(".zip"):
        raise InputError("unpack it, and give the folder")
    if path.is_symlink():
        return _read_file(path.resolve())
    raise NoDataError("expected an .npz, a .parquet, a folder, or the files of MNIST, CIFAR or SVHN")


def _read_folder(folder: Path) -> Reading:
    everything = files_of(folder)
    for file in everything:
        if file.flaw == tree.BROKEN and not _STRAY.search(file.path):
            raise InputError(f"{file.name} is a link to {Path(file.path).readlink()}, which does not exist")
    files = [file for file in everything if not file.flaw]
    inner = folders.innermost(folder, files)
    if any(inner.glob("*idx3-ubyte*")):
        return Reading(formats.read_idx(inner))
    if any(file.exists() for file in formats.svhn_files(inner)):
        return Reading(formats.read_svhn(inner))
    images = folders.images_among(files)
    tables = [file for file in files if file.path.lower().endswith(".parquet")]
    # A repository of Parquet files may have figures, and class folders a table of notes.
    if images and not (any(splits.role(file.name) for file in tables) and _size(tables) > _size(images)):
        reading = folders.read_class_folders(images)
    elif tables:
        from raycl.data.parquet import read_parquet, shards

        shards.refuse_missing(tables)
        reading = read_parquet(tables)
    elif any((inner / name).is_file() for name in formats.CIFAR_BATCHES):
        return Reading(formats.read_cifar_folder(inner))
    else:
        raise NoDataError(
            f"it has no Parquet files, and no images in two or more classes. {folders.EXPECTED}"
        )
    return dataclasses.replace(reading, left_out=(*reading.left_out, *_unread(everything, reading)))


def _unread(files: list[File], reading: Reading) -> list[str]:
    flawed = [f"{file.name} ({file.flaw})" for file in files if file.flaw]
    others = [file.name for file in files if not file.flaw and file.path not in reading.files]
    if len(others) > 3:
        others = [f"{len(others):,} other files (from {others[0]} to {others[-1]})"]
    return others + flawed


def _size(files: list[File]) -> int:
    return sum(Path(file.path).stat().st_size for file in files)
