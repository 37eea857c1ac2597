"""The data sets on this machine.

RAYCL_HOME/data/ID.npz            the canonical arrays; the zip format's checksums reveal damage
RAYCL_HOME/data/names/NAME.json   what an imported name stands for
RAYCL_HOME/data/paths/KEY.json    what a path held, by its files' sizes and times
"""

import contextlib
import dataclasses
import json
import os
import re
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from raycl.data import official, readers
from raycl.data.arrays import Arrays, DataInfo, Raw, canonical
from raycl.data.official import OFFICIAL
from raycl.errors import InputError, suggest
from raycl.files import atomic, home
from raycl.hashing import digest

_NAME = re.compile(r"\w[\w.-]{0,99}")
_READERS = 3  # raise it when a reader makes something else of the same files, so that they are read again
MAX_SIDE = 1024


def import_data(name: str, path: str | Path) -> DataInfo:
    """Keep a data set from disk under a name. Only the official data can take an official name."""
    name = official.spelled(name)
    if not _NAME.fullmatch(name):
        raise InputError(f"{name!r} cannot name a data set: use letters, digits, '.', '-' and '_'")
    file, side = _located(str(path), Path())
    if not file.exists():
        raise InputError(f"{file} does not exist")
    return _import(file, side, _folder() / "names" / f"{name}.json", name)


def describe(dataset: str, folder: Path) -> DataInfo:
    """What a name, or a path relative to `folder`, stands for. An official name needs no data."""
    name = official.spelled(dataset)
    if name in OFFICIAL:
        return OFFICIAL[name]
    if _NAME.fullmatch(name) and (entry := _folder() / "names" / f"{name}.json").exists():
        return _read_entry(entry)
    path, side = _located(dataset, folder)
    if not dataset or not path.exists():
        hint = suggest(name, {*OFFICIAL, *imported()})
        raise InputError(f"{dataset!r} is not the name of a data set, and {path} does not exist. {hint}")
    with _about(path):
        stamps = [_stamp(file.path) for file in readers.files_of(path)]
    entry = _folder() / "paths" / f"{digest([_READERS, str(path), side, stamps])}.json"
    return _read_entry(entry) if entry.exists() else _import(path, side, entry)


def imported() -> dict[str, DataInfo]:
    return {entry.stem: _read_entry(entry) for entry in sorted((_folder() / "names").glob("*.json"))}


def array_file(info: DataInfo) -> Path:
    return _folder() / f"{info.id}.npz"


def load(info: DataInfo) -> Arrays:
    """A data set's arrays. If they are absent or damaged, they are read from their origin or downloaded."""
    try:
        with zipfile.ZipFile(array_file(info)), np.load(array_file(info)) as file:
            return Arrays(*(file[key] for key in Arrays._fields))
    except (OSError, EOFError, zipfile.BadZipFile, KeyError, ValueError):
        pass
    known = info if info.origin else imported().get(info.id, info)
    origin = known.origin
    if origin:
        with contextlib.suppress(InputError):
            arrays, found = _canonical(readers.read(Path(origin), known.side), Path(origin), info.id)
            if found.id == info.id:
                _save(arrays, found)
                return arrays
    if info.id not in OFFICIAL:
        raise InputError(
            f"the cached copy of {origin} is gone or damaged, and the original is gone or changed. "
            "Import it again"
        )
    with tempfile.TemporaryDirectory() as downloads:
        arrays, found = _canonical(official.fetch(info.id, Path(downloads)), Path(downloads), info.id)
    _save(arrays, found, _folder() / "names" / f"{info.id}.json")
    return arrays


def _folder() -> Path:
    return home() / "data"


def _located(text: str, folder: Path) -> tuple[Path, int | None]:
    """`PATH`, or `PATH@SIDE` for its images as squares of that side."""
    path = folder / os.path.expanduser(text)  # noqa: PTH111 (pathlib's raises if the user is unknown)
    match = re.fullmatch(r"(.+)@(\d{1,9})", str(path))
    if not match or path.exists():
        return path.resolve(), None
    if not 1 <= int(match[2]) <= MAX_SIDE:
        raise InputError(f"{text}: the side after @ should be from 1 to {MAX_SIDE}")
    return Path(match[1]).resolve(), int(match[2])


def _stamp(file: str) -> tuple[str, int, int] | None:
    try:
        status = os.stat(file)  # noqa: PTH116 (a Path for each of many files doubles the time)
    except FileNotFoundError:  # a broken link, which matters only if a reader wants it
        return None
    return file, status.st_size, status.st_mtime_ns


@contextlib.contextmanager
def _about(path: Path) -> Iterator[None]:
    try:
        yield
    except (InputError, OSError) as error:
        raise InputError(f"{path}: {error}") from None


def _import(path: Path, side: int | None, entry: Path, name: str = "") -> DataInfo:
    with _about(path):
        arrays, info = _canonical(readers.read(path, side), path, name)
    info = dataclasses.replace(info, origin=str(path), side=side)
    _save(arrays, info, entry)
    return info


def _canonical(raw: Raw, path: Path, name: str) -> tuple[Arrays, DataInfo]:
    if name in OFFICIAL:
        return official.verified(name, raw, path)
    arrays, info = canonical(raw)
    # Official data is the same data, with the same runs, under any name.
    known = {content: name for name, content in official.DIGESTS.items()}
    return arrays, dataclasses.replace(info, id=known.get(info.id, info.id))


def _save(arrays: Arrays, info: DataInfo, entry: Path | None = None) -> None:
    try:
        with atomic(array_file(info)) as file:
            np.savez(file, allow_pickle=False, **arrays._asdict())
        if entry:
            with atomic(entry) as file:
                file.write(json.dumps(dataclasses.asdict(info)).encode())
    except OSError as error:
        raise InputError(f"cannot write to {_folder()}: {error.strerror}. RAYCL_HOME moves it") from None


def _read_entry(entry: Path) -> DataInfo:
    try:
        fields = json.loads(entry.read_bytes())
        return DataInfo(**fields | {"shape": tuple(fields["shape"])})
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{entry} cannot be read ({error}). Delete it, and import the data again") from None
