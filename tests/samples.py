"""Small data sets, and the files that they are saved as."""

import io
import json
import struct
import zlib
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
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


def png16(samples):
    """A 16-bit PNG of 1 to 4 channels. Pillow writes only the first kind."""

    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    height, width, channels = samples.shape
    header = struct.pack(">IIBBBBB", width, height, 16, (0, 4, 2, 6)[channels - 1], 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in samples))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")


def structs(x):
    return [{"bytes": encoded(image), "path": None} for image in x]


def save_table(path, class_labels=(), **columns):
    """`class_labels` lists the columns that are a ClassLabel, or maps them to their classes' names."""
    named = class_labels if isinstance(class_labels, dict) else dict.fromkeys(class_labels, ("a", "b", "c"))
    features = {column: {"names": names, "_type": "ClassLabel"} for column, names in named.items()}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})} if features else None
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns, metadata=metadata), path, row_group_size=5)


def put(path, data=b""):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(data)


def save_folders(root, x, y, names="abcdefghijkl", encode=encoded):
    for row, (image, label) in enumerate(zip(x, y, strict=True)):
        put(f"{root}/{names[label]}/{row}.png", encode(image))
