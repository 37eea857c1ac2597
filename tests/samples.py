"""Small data sets, and the files that they are saved as."""

import io
from pathlib import Path

import numpy as np
from PIL import Image

from raycl.data import catalog
from raycl.data.arrays import Raw, canonical


def sample(shape=(32, 32, 3), classes=3, train=12, test=6):
    # RandomState's stream is frozen, so a digest of this can be pinned.
    x = np.random.RandomState(0).randint(0, 256, (train + test, *shape)).astype(np.uint8)
    y = np.arange(train + test) % classes
    return Raw(x[:train], y[:train], x[train:], y[train:])


def digest_of(raw):
    return canonical(raw)[1].id


def describe(path):
    return catalog.describe(str(path), Path())


def encoded(image, format="png", **options):
    buffer = io.BytesIO()
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(buffer, format, **options)
    return buffer.getvalue()


def put(path, data=b""):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(data)


def save_folders(root, x, y, names="abcdefghijkl"):
    for row, (image, label) in enumerate(zip(x, y, strict=True)):
        put(f"{root}/{names[label]}/{row}.png", encoded(image))
