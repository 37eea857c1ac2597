"""Files are only ever added whole, or removed once their rows are in another. So writers need no lock."""

import json
import logging
import os
import re
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from raycl.errors import InputError
from raycl.files import DEFAULT_STORE, atomic
from raycl.record import Row
from raycl.store.schema import FORMAT, SCHEMA

FULL_FILE = 10_000  # compaction leaves a file with this many rows alone
_OURS = re.compile(r"(run|merged)-[0-9a-f]{32}\.parquet")
_log = logging.getLogger("raycl")


class StoreError(InputError):
    """The store cannot be read or written."""


class Store:
    def __init__(self, uri: str | os.PathLike[str] = DEFAULT_STORE) -> None:
        self.name = str(uri)
        with self._doing("open"):
            if "://" in self.name:
                self.name = re.sub(
                    r"//.*@|\?.*", lambda m: "//" * m[0].startswith("//"), self.name
                )  # no keys
                self._fs, self._root = fs.FileSystem.from_uri(str(uri))
            else:
                self._fs, self._root = fs.LocalFileSystem(), Path(uri).expanduser().resolve().as_posix()
            self._check_format()

    @property
    def exists(self) -> bool:
        with self._doing("read"):
            return bool(self._fs.get_file_info(f"{self._root}/runs").type == fs.FileType.Directory)

    def prepare(self) -> None:
        """Create the store if need be, prove that it can be written, and set damaged files aside."""
        with self._doing("write to"):
            self._fs.create_dir(f"{self._root}/runs")
            self._put("raycl.json", json.dumps({"format": FORMAT}).encode())
            for name, table in self._read().items():
                if table is None:
                    self._fs.create_dir(f"{self._root}/damaged")
                    with suppress(FileNotFoundError):
                        self._fs.move(f"{self._root}/runs/{name}", f"{self._root}/damaged/{name}")

    def add(self, rows: Sequence[Row]) -> None:
        with self._doing("write to"):
            self._write("run", pa.Table.from_pylist(list(rows), SCHEMA))

    def table(self) -> pa.Table:
        """One row a run."""
        with self._doing("read"):
            table = _joined([table for table in self._read().values() if table is not None])
        return table.filter(_best(table))

    def compact(self) -> None:
        """Merge small files, and drop rows that a retry has replaced."""
        with self._doing("compact"):
            files = {name: table for name, table in self._read().items() if table is not None}
            best = _best(_joined(list(files.values())))
            ends = np.cumsum([len(table) for table in files.values()])
            kept = dict(zip(files, np.split(best, ends[:-1]), strict=False))
            merged = [name for name in files if len(files[name]) < FULL_FILE or not kept[name].all()]
            if len(merged) < 2 and best.all():
                return
            rows = _joined([files[name].filter(kept[name]) for name in merged])
            for start in range(0, len(rows), FULL_FILE):
                self._write("merged", rows.slice(start, FULL_FILE))
            for name in merged:
                with suppress(FileNotFoundError):
                    self._fs.delete_file(f"{self._root}/runs/{name}")

    def read_file(self, name: str) -> bytes | None:
        """A small file kept beside the runs, such as a search's history; or None if there is none."""
        path = f"{self._root}/{name}"
        with self._doing("read"), suppress(FileNotFoundError), self._fs.open_input_stream(path) as file:
            return bytes(file.read())
        return None

    def write_file(self, name: str, data: bytes) -> None:
        with self._doing("write to"):
            self._put(name, data)

    def _check_format(self) -> None:
        if self._fs.get_file_info(self._root).type == fs.FileType.File:
            raise StoreError(f"--store: {self.name} is a file, not a folder")
        with suppress(FileNotFoundError), self._fs.open_input_stream(f"{self._root}/raycl.json") as file:
            found = json.loads(file.read())["format"]
            if found > FORMAT:
                raise StoreError(
                    f"--store: {self.name} has format {found}, and this raycl reads up to {FORMAT}. "
                    "Upgrade raycl"
                )

    def _read(self) -> dict[str, pa.Table | None]:
        """Every file's rows, or None if it is damaged. Listing again finds what another writer has merged."""
        files: dict[str, pa.Table | None] = {}
        gone: set[str] = set()
        with ThreadPoolExecutor(16) as pool:
            while names := sorted(self._list() - files.keys() - gone):
                for name, data in zip(names, pool.map(self._get, names), strict=True):
                    if data is None:
                        gone.add(name)
                    else:
                        files[name] = self._parsed(name, data)
        return files

    def _list(self) -> set[str]:
        found = self._fs.get_file_info(fs.FileSelector(f"{self._root}/runs", allow_not_found=True))
        return {file.base_name for file in found if _OURS.fullmatch(file.base_name)}

    def _get(self, name: str) -> pa.Buffer | None:
        with suppress(FileNotFoundError), self._fs.open_input_stream(f"{self._root}/runs/{name}") as file:
            return file.read_buffer()
        return None

    def _parsed(self, name: str, data: pa.Buffer) -> pa.Table | None:
        try:
            return pq.ParquetFile(pa.BufferReader(data), page_checksum_verification=True).read(
                use_threads=False
            )
        except (pa.ArrowException, OSError):
            _log.warning(
                "%s/runs/%s is damaged. `raycl run` sets it aside and redoes its runs.", self.name, name
            )
            return None

    def _write(self, kind: str, table: pa.Table) -> None:
        buffer = pa.BufferOutputStream()
        pq.write_table(table, buffer, compression="zstd", write_page_checksum=True)
        self._put(f"runs/{kind}-{uuid.uuid4().hex}.parquet", buffer.getvalue().to_pybytes())

    def _put(self, name: str, data: bytes) -> None:
        path = f"{self._root}/{name}"
        # A bucket shows an object only once it is whole.
        opened = atomic(Path(path)) if self._fs.type_name == "local" else self._fs.open_output_stream(path)
        with opened as file:
            file.write(data)

    @contextmanager
    def _doing(self, verb: str) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowException, json.JSONDecodeError) as error:
            raise StoreError(f"--store: cannot {verb} {self.name}: {error}") from None


def _joined(tables: list[pa.Table]) -> pa.Table:
    return pa.concat_tables(tables).combine_chunks() if tables else SCHEMA.empty_table()


def _best(table: pa.Table) -> np.ndarray:
    """A mask of each run's row: its earliest result, or else its latest failure."""
    ids = table["run_id"].to_numpy()
    failed = table["status"].to_numpy() == "failed"
    time = table["finished_at"].to_numpy().astype(np.int64)
    order = np.lexsort((np.where(failed, -time, time), failed))
    best = np.zeros(len(table), bool)
    best[order[np.unique(ids[order].astype(str), return_index=True)[1]]] = True
    return best
