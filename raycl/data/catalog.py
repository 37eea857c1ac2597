"""The data sets on this machine.

RAYCL_HOME/data/ID.npz            the canonical arrays; the zip format's checksums reveal damage
RAYCL_HOME/data/names/NAME.json   what an imported name stands for
RAYCL_HOME/data/paths/KEY.json    what a path held, by its files' sizes and times
"""

import dataclasses
import json
import re
import tempfile
import zipfile
from pathlib import Path

import numpy as np

from raycl.data import official, readers
from raycl.data.arrays import Arrays, DataInfo, Raw, canonical
from raycl.data.official import OFFICIAL
from raycl.errors import InputError, suggest
from raycl.files import atomic, home
from raycl.spec import digest

_NAME = re.compile(r"\w[\w.-]{0,99}")


def import_data(name: str, path: str | Path) -> DataInfo:
    """Keep a data set from disk under a name. Only the official data can take an official name."""
    name = name.lower()
    if not _NAME.fullmatch(name):
        raise InputError(f"{name!r} cannot name a data set: use letters, digits, '.', '-' and '_'")
    return _import(Path(path).expanduser().resolve(), _folder() / "names" / f"{name}.json", name)


def describe(dataset: str, folder: Path) -> DataInfo:
    """What a name, or a path relative to `folder`, stands for. An official name needs no data."""
    name = dataset.lower()
    if name.replace("-", "") in OFFICIAL:
        return OFFICIAL[name.replace("-", "")]
    if _NAME.fullmatch(name) and (entry := _folder() / "names" / f"{name}.json").exists():
        return _read_entry(entry)
    path = (folder / Path(dataset).expanduser()).resolve()
    if not dataset or not path.exists():
        hint = suggest(name, {*OFFICIAL, *imported()})
        raise InputError(f"{dataset!r} is not the name of a data set, and {path} does not exist. {hint}")
    files = sorted(path.rglob("*")) if path.is_dir() else [path]
    key = digest(
        [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files if file.is_file()]
    )
    entry = _folder() / "paths" / f"{key}.json"
    return _read_entry(entry) if entry.exists() else _import(path, entry)


def imported() -> dict[str, DataInfo]:
    return {entry.stem: _read_entry(entry) for entry in sorted((_folder() / "names").glob("*.json"))}


def array_file(info: DataInfo) -> Path:
    return _folder() / f"{info.id}.npz"


def load(info: DataInfo) -> Arrays:
    """A data set's arrays. If they are absent or damaged, they are read from their origin or downloaded."""
    try:
        with zipfile.ZipFile(array_file(info)), np.load(array_file(info)) as file:
            return Arrays(*(file[key] for key in Arrays._fields))
    except (FileNotFoundError, zipfile.BadZipFile, KeyError, ValueError):
        pass
    origin = imported().get(info.id, info).origin
    if origin and Path(origin).exists():
        arrays, found = _canonical(readers.read(Path(origin)), Path(origin), info.id)
        if found.id == info.id:
            _save(arrays, found)
            return arrays
    if info.id not in OFFICIAL:
        raise InputError(
            f"the cached copy of {origin} is gone or damaged, as is the original. Import it again"
        )
    with tempfile.TemporaryDirectory() as downloads:
        arrays, found = _canonical(official.fetch(info.id, Path(downloads)), Path(downloads), info.id)
    _save(arrays, found, _folder() / "names" / f"{info.id}.json")
    return arrays


def _folder() -> Path:
    return home() / "data"


def _import(path: Path, entry: Path, name: str = "") -> DataInfo:
    if not path.exists():
        raise InputError(f"{path} does not exist")
    try:
        arrays, info = _canonical(readers.read(path), path, name)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    info = dataclasses.replace(info, origin=str(path))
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
    fields = json.loads(entry.read_bytes())
    return DataInfo(**fields | {"shape": tuple(fields["shape"])})
