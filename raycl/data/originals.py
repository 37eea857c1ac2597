"""The image files that a data set's rows came from. Each is known by its checksum, wherever it now lies."""

import contextlib
import dataclasses
import hashlib
import io
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, NamedTuple, NoReturn

import numpy as np

from raycl.data import readers
from raycl.data.arrays import Arrays, DataInfo, Reading
from raycl.data.images import Picture
from raycl.errors import InputError
from raycl.files import home

DAMAGE = (OSError, EOFError, zipfile.BadZipFile, KeyError, ValueError)  # what reading a bad .npz raises

Fetch = Callable[[], Picture]  # with the file's contents


class Index(NamedTuple):
    checksums: np.ndarray  # (rows, 16) bytes, in the data set's order: training rows, then test rows
    y_train: np.ndarray
    y_test: np.ndarray


def index_file(info: DataInfo) -> Path:
    return home() / "data" / f"{info.originals}.npz"


def indexed(reading: Reading, arrays: Arrays, info: DataInfo, rows: np.ndarray) -> tuple[DataInfo, Index]:
    """`rows` gives each row's place among the reading's pictures."""
    assert reading.pictures and reading.images
    found, size = bytearray(), 0
    for picture in reading.pictures():
        contents = _contents(picture)
        found += _checksum(contents)
        size += len(contents)
    checksums = np.frombuffer(found, np.uint8).reshape(-1, 16)[rows]
    images = reading.images
    info = dataclasses.replace(
        info,
        originals=hashlib.sha256(info.id.encode() + checksums.tobytes()).hexdigest()[:20],
        file_bytes=size,
        square=images.side,
        deep=dataclasses.astuple(images.scale) if images.scale else (),
        too_large=images.too_large,
    )
    return info, Index(checksums, arrays.y_train, arrays.y_test)


def saved(info: DataInfo) -> Index | None:
    with contextlib.suppress(*DAMAGE), zipfile.ZipFile(index_file(info)), np.load(index_file(info)) as file:
        return Index(*(file[key] for key in Index._fields))
    return None


def packed(index: Index, pictures: Iterable[Picture]) -> bytes:
    """An index's file with the images in it, for a machine that lacks them. Equal data gives equal bytes."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as zipped:
        for key, array in index._asdict().items():
            with zipped.open(zipfile.ZipInfo(f"{key}.npy"), "w") as member:
                np.save(member, array)
        for row, picture in enumerate(pictures):
            zipped.writestr(zipfile.ZipInfo(f"files/{row}"), picture.data)
    return buffer.getvalue()


@contextlib.contextmanager
def located(
    info: DataInfo, index: Index, rows: Iterable[int], origins: Iterable[DataInfo]
) -> Iterator[Callable[[int], Picture]]:
    """Finds some rows' files, and gives a function that reads one."""
    wanted = {index.checksums[row].tobytes() for row in rows}
    found: dict[bytes, Fetch] = {}
    with tempfile.TemporaryFile(dir=index_file(info).parent) as spool:
        for picture in _candidates(info, origins):
            if (checksum := _checksum(_contents(picture))) in wanted and checksum not in found:
                found[checksum] = _kept(picture, spool)
            if len(found) == len(wanted):
                break
        else:
            refuse(info)

        def read(row: int) -> Picture:
            checksum = index.checksums[row].tobytes()
            picture = found[checksum]()
            if _checksum(_contents(picture)) != checksum:
                raise InputError(
                    f"features: {picture.name} has changed since the sweep was read. Run it again"
                )
            return picture

        yield read


def refuse(info: DataInfo) -> NoReturn:
    raise InputError(
        f"features: they are made from the image files of {info.origin}, and some are gone or changed. "
        "Put them back, or import the data again"
    )


def _candidates(info: DataInfo, origins: Iterable[DataInfo]) -> Iterator[Picture]:
    with contextlib.suppress(*DAMAGE), zipfile.ZipFile(index_file(info)) as zipped:
        for name in zipped.namelist():
            if name.startswith("files/"):
                yield Picture(f"an image of {info.origin}", zipped.read(name))
    for known in origins:
        with contextlib.suppress(InputError):
            if pictures := readers.survey(Path(known.origin)).pictures:
                yield from pictures()


def _kept(picture: Picture, spool: IO[bytes]) -> Fetch:
    """A file is read where it lies. An image inside a file cannot be reached alone, so it is copied."""
    if isinstance(picture.data, str):
        return lambda: picture._replace(data=_contents(picture))
    name, start, size = picture.name, spool.tell(), spool.write(picture.data)

    def fetch() -> Picture:
        spool.seek(start)
        return Picture(name, spool.read(size))

    return fetch


def _contents(picture: Picture) -> bytes:
    try:
        return picture.data if isinstance(picture.data, bytes) else Path(picture.data).read_bytes()
    except OSError as error:
        raise InputError(f"{picture.name} cannot be read: {error.strerror}") from None


def _checksum(contents: bytes) -> bytes:
    return hashlib.sha256(contents).digest()[:16]
