"""A data set's images, a few rows at a time, so that memory does not grow with their number.

Rows are numbered through the training split and on through the test split.
"""

import contextlib
import itertools
import math
import zipfile
from collections.abc import Iterator, Sequence

import numpy as np

from raycl.data import catalog, originals
from raycl.data.arrays import DataInfo
from raycl.data.images import Encoded, Picture, read_again


def files(info: DataInfo, slices: Sequence[range]) -> Iterator[Encoded]:
    """The original files, of a data set that has `originals`."""
    return (Encoded(list(pictures), info.deep_scale) for pictures in _pictures(info, slices))


def pixels(info: DataInfo, slices: Sequence[range]) -> Iterator[np.ndarray]:
    """The stored pixels, or the same from the original files if none are stored. `slices` are in order."""
    if not _is_stored(info):
        if info.originals:
            for pictures in _pictures(info, slices):
                yield read_again(pictures, info.square, info.deep_scale, info.shape)
            return
        catalog.load(info)
    stored, at = _stored_rows(info), 0
    for rows in slices:
        yield np.stack(list(itertools.islice(stored, rows.start - at, rows.stop - at)))
        at = rows.stop


def packed(info: DataInfo) -> bytes:
    """What another machine keeps as `originals.index_file`, to make features without the files."""
    [everything] = files(info, [range(info.train + info.test)])
    return originals.packed(catalog.index(info), everything.pictures)


def _pictures(info: DataInfo, slices: Sequence[range]) -> Iterator[Iterator[Picture]]:
    wanted = itertools.chain.from_iterable(slices)
    with originals.located(info, catalog.index(info), wanted, catalog.origins(info)) as read:
        for rows in slices:
            yield map(read, rows)


def _is_stored(info: DataInfo) -> bool:
    with contextlib.suppress(*originals.DAMAGE), zipfile.ZipFile(catalog.array_file(info)) as zipped:
        return zipped.testzip() is None
    return False


def _stored_rows(info: DataInfo) -> Iterator[np.ndarray]:
    with zipfile.ZipFile(catalog.array_file(info)) as zipped:
        for name in ("x_train.npy", "x_test.npy"):
            with zipped.open(name) as member:
                np.lib.format.read_magic(member)
                (count, *shape), by_column, dtype = np.lib.format.read_array_header_1_0(member)
                if by_column:  # no row is in one piece
                    yield from np.frombuffer(member.read(), dtype).reshape((count, *shape), order="F")
                    continue
                for _ in range(count):
                    yield np.frombuffer(member.read(math.prod(shape) * dtype.itemsize), dtype).reshape(shape)
