"""Part of a store as one archive, to carry between a laptop and a cluster."""

import io
import re
import zipfile
from collections.abc import Iterable

import pyarrow as pa

from raycl.store import rows
from raycl.store.store import Store

RUNS = "runs.parquet"
_HISTORY = re.compile(r"searches/\w+\.json")


def packed(store: Store, runs: pa.Table, histories: Iterable[str]) -> bytes:
    files = {RUNS: rows.encoded(runs)} | {name: store.read_file(name) for name in histories}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in files.items():
            if data is not None:
                archive.writestr(zipfile.ZipInfo(name), data)
    return buffer.getvalue()


def unpack(data: bytes, store: Store) -> int:
    """Merge an archive into a store. Returns the number of rows that were new to it."""
    store.prepare()
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        count = store.absorb(rows.decoded(archive.read(RUNS)))
        for name in filter(_HISTORY.fullmatch, archive.namelist()):
            # A history only grows, so the longer of two is the later.
            if len(history := archive.read(name)) >= len(store.read_file(name) or b""):
                store.write_file(name, history)
    store.compact()
    return count
