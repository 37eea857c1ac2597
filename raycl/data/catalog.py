"""The data sets on this machine.

RAYCL_HOME/data/ID.npz            the canonical arrays; the zip format's checksums reveal damage
RAYCL_HOME/data/ORIGINALS.npz     which image file each row is, if originals.py needs to know
RAYCL_HOME/data/names/NAME.json   what an imported name stands for
RAYCL_HOME/data/paths/KEY.json    what a path held, by its files' sizes and times
"""

import contextlib
import dataclasses
import json
import logging
import os
import re
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from raycl.data import official, originals, readers, scale
from raycl.data.arrays import Arrays, DataInfo, Reading, ordered
from raycl.data.images import Hashed, Use
from raycl.data.official import OFFICIAL
from raycl.data.originals import DAMAGE
from raycl.data.tree import File
from raycl.errors import InputError, suggest
from raycl.files import atomic, home
from raycl.hashing import digest

_NAME = re.compile(r"\w[\w.-]{0,99}")
# Raise it when a reader makes something else of the same files, so that paths and names are read again.
_READERS = 4
_ENTRIES = 2  # raise it when an entry gains a field that only reading its path again can fill
MAX_SIDE = 1024

_log = logging.getLogger("raycl")


class _Found(NamedTuple):
    info: DataInfo
    arrays: Arrays | None = None
    files: originals.Index | None = None


def import_data(name: str, path: str | Path) -> DataInfo:
    """Keep a data set from disk under a name. Only the official data can take an official name."""
    name = official.spelled(name)
    if not _NAME.fullmatch(name):
        raise InputError(f"{name!r} cannot name a data set: use letters, digits, '.', '-' and '_'")
    file, side = _located(str(path), Path())
    if not file.exists():
        raise InputError(f"{file} does not exist")
    return _import(file, side, _folder() / "names" / f"{name}.json", "either", name)


def describe(dataset: str, folder: Path, use: Use = "pixels") -> DataInfo:
    """What a name, or a path relative to `folder`, stands for. An official name needs no data."""
    name = official.spelled(dataset)
    if name in OFFICIAL:
        beside = folder / dataset
        if beside.is_dir() and imported().get(name, OFFICIAL[name]).origin != str(beside.resolve()):
            _log.warning(
                "%s is the official data set. For the folder of that name, write ./%s", name, dataset
            )
        return OFFICIAL[name]
    path, side = _located(dataset, folder)
    if _NAME.fullmatch(name) and (entry := _folder() / "names" / f"{name}.json").exists():
        info = _up_to_date(entry)
        if path.exists():
            _refuse_a_rival(dataset, info, path)
        return info
    if not dataset or not path.exists():
        hint = suggest(name, {*OFFICIAL, *imported()})
        raise InputError(f"{dataset!r} is not the name of a data set, and {path} does not exist. {hint}")
    return _at(path, side, use)


def imported() -> dict[str, DataInfo]:
    return {entry.stem: _read_entry(entry) for entry in sorted((_folder() / "names").glob("*.json"))}


def array_file(info: DataInfo) -> Path:
    return _folder() / f"{info.id}.npz"


def load(info: DataInfo) -> Arrays:
    """A data set's arrays. If they are absent or damaged, they are read from their origin or downloaded."""
    if info.too_large:
        raise InputError(f"{info.origin}: {info.too_large}")
    with contextlib.suppress(*DAMAGE), zipfile.ZipFile(array_file(info)), np.load(array_file(info)) as file:
        return Arrays(*(file[key] for key in Arrays._fields))
    found = _read_again(info, "pixels")
    if not found:
        with tempfile.TemporaryDirectory() as downloads:
            found = _canonical(Reading(official.fetch(info.id, Path(downloads))), Path(downloads), info.id)
        _save(found, _folder() / "names" / f"{info.id}.json")
    assert found.arrays
    return found.arrays


def labels(info: DataInfo) -> tuple[np.ndarray, np.ndarray]:
    """Of the training and the test rows, if possible without reading their inputs."""
    with contextlib.suppress(*DAMAGE), zipfile.ZipFile(array_file(info)), np.load(array_file(info)) as file:
        return file["y_train"], file["y_test"]
    found = index(info) if info.originals else load(info)
    return found.y_train, found.y_test


def index(info: DataInfo) -> originals.Index:
    """Of a data set that has `originals`. If it is absent or damaged, they are read again."""
    if not originals.saved(info):
        _read_again(info, "features")
    return originals.saved(info) or originals.refuse(info)


def origins(info: DataInfo) -> Iterator[DataInfo]:
    """The data set, and then any import of it: a cluster's head has it elsewhere than the laptop."""
    if info.origin:
        yield info
    yield from (
        other
        for other in imported().values()
        if other.id == info.id and other.origin not in ("", info.origin)
    )


def _read_again(info: DataInfo, use: Use) -> _Found | None:
    """None for official data that has to be downloaded."""
    for known in origins(info):
        with contextlib.suppress(InputError):
            path = Path(known.origin)
            found = _canonical(readers.read(path, known.side, use), path, info.id, known.side)
            if found.info.id == info.id:
                _save(found)
                return found
    if info.id not in OFFICIAL:
        raise InputError(
            f"the cached copy of {info.origin} is gone or damaged, and the original is gone or changed. "
            "Import it again"
        )
    return None


def _folder() -> Path:
    return home() / "data"


def _at(path: Path, side: int | None, use: Use = "either") -> DataInfo:
    with _about(path):
        stamps = [_stamp(file) for file in readers.files_of(path)]
    entry = _folder() / "paths" / f"{digest([_READERS, _ENTRIES, str(path), side, stamps])}.json"
    return _read_entry(entry) if entry.exists() else _import(path, side, entry, use)


def _refuse_a_rival(name: str, info: DataInfo, path: Path) -> None:
    """A name and a path that are written alike must hold the same data."""
    try:
        if _at(path, info.side, "features").id == info.id:
            return
        found = "holds other data"
    except readers.NoDataError:
        return
    except InputError as error:
        found = f"is refused ({error})"
    raise InputError(
        f"{name!r} is both a name, imported from {info.origin}, and the path {path}, which {found}. "
        f"Write ./{name} for the path, or import the data that you mean under another name"
    )


def _up_to_date(entry: Path) -> DataInfo:
    """A name that earlier readers imported holds only if today's make the same of its original."""
    info = _read_entry(entry)
    if info.readers == _READERS or info.id in OFFICIAL:
        return info
    origin = Path(info.origin)
    again = f"raycl data import {entry.stem} {origin}" + f"@{info.side}" * bool(info.side)
    earlier = f"{entry.stem} was imported by an earlier raycl, which misread some data"
    if not origin.exists():
        if not _is_well_scaled(load(info)):
            raise InputError(f"{earlier}, and its scale looks wrong. With the original back, run: {again}")
        return dataclasses.replace(info, unchecked=True)
    try:
        found = _at(origin, info.side)
    except InputError as error:
        raise InputError(f"{earlier}, and its original is now refused: {error}") from None
    if found.id != info.id:
        raise InputError(f"{earlier}, and its original now reads otherwise. Run: {again}")
    _save(_Found(found), entry)
    return found


def _is_well_scaled(arrays: Arrays) -> bool:
    return np.array_equal(scale.stored([arrays.x_train], scaled=False)[0][0], arrays.x_train)


def _located(text: str, folder: Path) -> tuple[Path, int | None]:
    """`PATH`, or `PATH@SIDE` for its images as squares of that side."""
    path = folder / os.path.expanduser(text)  # noqa: PTH111 (pathlib's raises if the user is unknown)
    match = re.fullmatch(r"(.+)@(\d{1,9})", str(path))
    if not match or path.exists():
        return _resolved(path), None
    if not 1 <= int(match[2]) <= MAX_SIDE:
        raise InputError(f"{text}: the side after @ should be from 1 to {MAX_SIDE}")
    return _resolved(Path(match[1])), int(match[2])


def _resolved(path: Path) -> Path:
    """A link to a file keeps its name, which tells its format: Hugging Face's cache links to bare hashes."""
    return path.resolve() if path.is_dir() else Path(os.path.realpath(path.parent), path.name)


def _stamp(file: File) -> tuple[str | int, ...]:
    """The inode and the time of change show a file that was replaced by one of its size and date."""
    try:
        status = None if file.flaw else os.stat(file.path)  # noqa: PTH116 (a Path for each doubles the time)
    except FileNotFoundError:  # which the reader will say
        status = None
    if status is None:
        return file.path, file.flaw
    return file.path, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


@contextlib.contextmanager
def _about(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise type(error)(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"{path}: {error}") from None


def _import(path: Path, side: int | None, entry: Path, use: Use, name: str = "") -> DataInfo:
    with _about(path):
        found = _canonical(readers.read(path, side, use), path, name, side)
    info = dataclasses.replace(found.info, origin=str(path), side=side, readers=_READERS)
    _save(found._replace(info=info), entry)
    return info


def _canonical(reading: Reading, path: Path, name: str, side: int | None = None) -> _Found:
    images, index = reading.images, None
    hashed = images.pixels if images and isinstance(images.pixels, Hashed) else None
    if name in OFFICIAL:
        arrays, info = official.verified(name, reading.raw, path)
    else:
        image_scale = str(images.scale or scale.EIGHT_BITS) if images else ""
        arrays, info, rows = ordered(reading.raw, image_scale, reading.class_names, hashed)
        if images and (hashed or images.side != side):
            info, index = originals.indexed(reading, arrays, info, rows)
    # Official data is the same data, with the same runs, under any name.
    known = {content: name for name, content in official.DIGESTS.items()}
    splits = reading.splits
    info = dataclasses.replace(
        info,
        id=known.get(info.id, info.id),
        splits=tuple(splits.used if splits else ()),
        columns=reading.columns,
        stand_in=splits.stand_in if splits else "",
        left_out=(*(splits.others if splits else ()), *reading.left_out),
    )
    return _Found(info, None if hashed else arrays, index)


def _save(found: _Found, entry: Path | None = None) -> None:
    try:
        for arrays, path in ((found.arrays, array_file), (found.files, originals.index_file)):
            if arrays:
                with atomic(path(found.info)) as file:
                    np.savez(file, allow_pickle=False, **arrays._asdict())
        if entry:
            with atomic(entry) as file:
                file.write(json.dumps(dataclasses.asdict(found.info)).encode())
    except OSError as error:
        raise InputError(f"cannot write to {_folder()}: {error.strerror}. RAYCL_HOME moves it") from None


def _read_entry(entry: Path) -> DataInfo:
    try:
        fields = json.loads(entry.read_bytes())
        return DataInfo(**fields | {key: tuple(v) for key, v in fields.items() if isinstance(v, list)})
    except (OSError, ValueError, AttributeError, TypeError) as error:
        raise InputError(f"{entry} cannot be read ({error}). Delete it, and import the data again") from None
