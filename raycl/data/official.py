"""The data sets that are known by name, so that a machine without them can plan and report."""

import dataclasses
import math
import socket
from pathlib import Path

import numpy as np

from raycl.component import fold
from raycl.data.arrays import Arrays, DataInfo, Raw, canonical
from raycl.data.folders import innermost
from raycl.data.formats import svhn_files
from raycl.data.readers import files_of
from raycl.errors import InputError

OFFICIAL = {
    info.id: info
    for info in (
        DataInfo(id="digits", shape=(8, 8, 1), classes=10, train=1438, test=359),
        DataInfo(id="mnist", shape=(28, 28, 1), classes=10, train=60_000, test=10_000),
        DataInfo(id="cifar10", shape=(32, 32, 3), classes=10, train=50_000, test=10_000),
        DataInfo(id="cifar100", shape=(32, 32, 3), classes=100, train=50_000, test=10_000),
        DataInfo(id="svhn", shape=(32, 32, 3), classes=10, train=73_257, test=26_032),
    )
}

# Digests of the contents, in any order and any file format. SVHN is known by its files' checksums instead.
DIGESTS = {
    "digits": "65812d7499b4d410c464",
    "mnist": "c3aaff52f084b88663b1",
    "cifar10": "c74cad36211c09899ab6",
    "cifar100": "d185e58347011a423b6a",
}
DOWNLOAD_PATIENCE = 30.0  # seconds of silence from a server


def spelled(name: str) -> str:
    """A name in lower case, with `CIFAR-10` and `cifar_10` as `cifar10`."""
    return fold(name) if fold(name) in OFFICIAL else name.lower()


def fetch(name: str, folder: Path) -> Raw:
    """Download a data set into a folder. scikit-learn ships `digits`."""
    if name == "digits":
        from sklearn.datasets import load_digits

        digits = load_digits()
        x, y = np.rint(digits.images * 255 / 16).astype(np.uint8), digits.target
        test = np.arange(len(y)) % 5 == 4
        return Raw(x[~test], y[~test], x[test], y[test])

    from torchvision import datasets

    usual = socket.getdefaulttimeout()
    socket.setdefaulttimeout(DOWNLOAD_PATIENCE)  # torchvision sets none, and takes none
    try:
        if name == "svhn":
            splits = [datasets.SVHN(folder, split, download=True) for split in ("train", "test")]
            return Raw(*(array for split in splits for array in (split.data, split.labels)))
        splits = [getattr(datasets, name.upper())(folder, train, download=True) for train in (True, False)]
        return Raw(*(np.asarray(array) for split in splits for array in (split.data, split.targets)))
    except Exception as error:  # of the network, the disk, or any of the archives' formats
        cause = (str(error).strip() or repr(error)).splitlines()[-1]
        raise InputError(
            f"dataset: {name} could not be downloaded ({cause}). "
            f"With a copy on disk, run: raycl data import {name} PATH"
        ) from None
    finally:
        socket.setdefaulttimeout(usual)


def verified(name: str, raw: Raw, path: Path) -> tuple[Arrays, DataInfo]:
    """The canonical form of data that was given an official name, if it is that data."""
    expected = OFFICIAL[name]
    if raw.x_test is not None and raw.x_train.shape[1:] == raw.x_test.shape[1:] == (
        math.prod(expected.shape),
    ):
        shape = (-1, *expected.shape)
        raw = raw._replace(x_train=raw.x_train.reshape(shape), x_test=raw.x_test.reshape(shape))
    arrays, info = canonical(raw)
    if str(info) != str(expected):
        cause = f"it has {info}, and {name} has {expected}"
    elif name == "svhn" and not _is_svhn(path):
        cause = "svhn is known only by the checksums of train_32x32.mat and test_32x32.mat, which differ"
    elif name != "svhn" and info.id != DIGESTS[name]:
        cause = "some of its pixels or labels differ"
    else:
        return arrays, dataclasses.replace(info, id=name)
    raise InputError(f"it is not {name}: {cause}. Import it under a name of its own")


def _is_svhn(path: Path) -> bool:
    from torchvision.datasets import SVHN, utils

    folder = innermost(path, files_of(path)) if path.is_dir() else path
    checksums = [SVHN.split_list[split][2] for split in ("train", "test")]
    return all(map(utils.check_integrity, svhn_files(folder), checksums))
