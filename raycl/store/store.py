"""Files are only ever added whole, or removed once their rows are in a newer one. So writers need no lock."""

import json
import logging
import os
import random
import re
import time
import uuid
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import fs

from raycl.errors import InputError
from raycl.files import DEFAULT_STORE, atomic, remove_abandoned
from raycl.record import Row
from raycl.store import location, rows
from raycl.store.schema import FORMAT

FULL_FILE = 10_000  # compaction leaves a file with this many rows alone
MARKER = "raycl.json"
_RUN_FILE = re.compile(r"(run|merged)-[0-9a-f]{32}\.parquet")
_log = logging.getLogger("raycl")

_Version = tuple[str, int, int]  # a file's name, size and time


class StoreError(InputError):
    """The store cannot be read or written."""


class Store:
    def __init__(self, uri: str | os.PathLike[str] = DEFAULT_STORE) -> None:
        self._given = str(uri)
        self.name = location.public(self._given)
        self._damaged: set[str] = set()
        # Files never change, so each is read once. Its size and time would show damage since.
        self._seen: dict[_Version, pa.Table | None] = {}
        if not self._given.strip():
            raise StoreError("--store: it is empty. Give a folder, or a URI such as s3://bucket/results")
        with self._doing("open"):
            self._fs, self._root = location.opened(self._given)
            self.is_bucket = location.is_bucket(self._given)
            # Means the same from any folder, and holds no keys.
            self.uri = self.name if self.is_bucket else self._root
            self.name = self.uri if location.in_job() else self.name
            self._check_format()

    @property
    def exists(self) -> bool:
        with self._doing("read"):
            return any(entry.base_name in (MARKER, "runs") for entry in self._entries(self._root))

    @classmethod
    def existing(cls, uri: str | os.PathLike[str]) -> "Store":
        """For a reader, to whom a mistyped place would otherwise look like an empty store."""
        if not (store := cls(uri)).exists:
            raise InputError(f"--store: there is no store at {store.name}")
        return store

    @property
    def untidy(self) -> bool:
        """Whether the last read found damage, or the files of a writer that was stopped."""
        tables = [table for table in self._seen.values() if table is not None]
        return bool(self._damaged or _to_merge(tables))

    def prepare(self) -> None:
        """Create the store if need be, prove that it can be written, and set damaged files aside."""
        with self._doing("write to"):
            self._check_bucket()
            self._make_folder("runs")
            self._read()
            self._set_aside()
            self._put(MARKER, json.dumps({"format": FORMAT}).encode())

    def remove_drafts(self) -> None:
        """Those of writers that were killed. A bucket has none."""
        if not self.is_bucket:
            remove_abandoned(*(Path(self._root, folder) for folder in ("", "runs", "searches")))

    def add(self, new: Sequence[Row]) -> list[str]:
        """Returns the files that hold them."""
        with self._doing("write to"):
            return self._write("run", rows.table_of(new))

    def absorb(self, other: pa.Table) -> int:
        """Add those of another store's rows that this one has nothing as good as. Returns their number."""
        held = self.table()
        new = other.filter(rows.best(rows.joined([held, other]))[len(held) :])
        with self._doing("write to"):
            self._write("merged", new)
        return len(new)

    def table(self) -> pa.Table:
        """One row a run."""
        with self._doing("read"):
            table = rows.joined(list(self._read().values()))
        best = rows.best(table)
        return (table if best.all() else table.filter(best)).combine_chunks()

    def compact(self) -> None:
        """Merge small files, and drop rows that a retry has replaced or another writer has doubled."""
        with self._doing("compact"):
            for attempt in range(4):  # two that compact at once each write the rows, so look again
                files = self._read()
                self._set_aside()
                if not (numbers := _to_merge(list(files.values()))):
                    return
                if attempt:
                    time.sleep(random.random())
                    if self._read().keys() != files.keys():
                        continue
                names = list(files)
                self._replace({names[number]: files[names[number]] for number in numbers}, self)

    def merge(self, names: Sequence[str]) -> None:
        """Make one file of some, without reading the others."""
        with self._doing("compact"):
            self._replace({n: t for n, t in self._each(names) if t is not None}, self)

    def move_to(self, other: "Store") -> None:
        with self._doing("read"):
            self._replace(self._read(), other)

    def read_file(self, name: str) -> bytes | None:
        """A small file kept beside the runs, such as a search's history; or None if there is none."""
        with self._doing("read"):
            return self._get(name)

    def write_file(self, name: str, data: bytes) -> None:
        with self._doing("write to"):
            self._put(name, data)

    def file_names(self, folder: str) -> list[str]:
        with self._doing("read"):
            return sorted(f"{folder}/{file.base_name}" for file in self._list(folder))

    def _check_format(self) -> None:
        if not self.is_bucket and self._fs.get_file_info(self._root).type == fs.FileType.File:
            raise StoreError(f"--store: {self.name} is a file, not a folder")
        marker = self._get(MARKER)
        try:
            found = FORMAT if marker is None else int(json.loads(marker)["format"])
        except (ValueError, KeyError, TypeError):
            found = FORMAT  # each file's columns are checked too, so it is safe to go on
            self._note_damage(MARKER)
        if found > FORMAT:
            raise StoreError(
                f"--store: {self.name} has format {found}, and this raycl reads up to {FORMAT}. Upgrade raycl"
            )

    def _check_bucket(self) -> None:
        """Some servers would create a mistyped bucket on the first write."""
        with suppress(OSError):  # keys that are limited to a prefix may not ask
            bucket = self._root.partition("/")[0]
            if self.is_bucket and self._fs.get_file_info(bucket).type == fs.FileType.NotFound:
                raise StoreError(f"--store: cannot write to {self.name}: there is no bucket {bucket}")

    def _read(self) -> dict[str, pa.Table]:
        """Every sound file's rows. Another writer may merge some meanwhile, so it lists until none has."""
        before: set[_Version] | None = None
        for _ in range(100):
            files = (file for file in self._list("runs") if _RUN_FILE.fullmatch(file.base_name))
            listed = {(f"runs/{file.base_name}", file.size, file.mtime_ns) for file in files}
            self._seen = {version: self._seen[version] for version in listed & self._seen.keys()}
            unread = {version[0]: version for version in listed - self._seen.keys()}
            if before == self._seen.keys() and not any(name.startswith("runs/merged") for name in unread):
                return {name: table for (name, *_), table in self._seen.items() if table is not None}
            self._seen |= {unread[name]: table for name, table in self._each(unread)}
            before = listed
        raise OSError("its files keep changing")

    def _list(self, folder: str) -> list[fs.FileInfo]:
        return [entry for entry in self._entries(f"{self._root}/{folder}") if entry.is_file]

    def _entries(self, path: str) -> list[fs.FileInfo]:
        return list(self._fs.get_file_info(fs.FileSelector(path, allow_not_found=True)))

    def _make_folder(self, name: str) -> None:
        """A bucket needs no folders. Arrow would ask for the whole bucket, which keys may not allow."""
        if not self.is_bucket:
            self._fs.create_dir(f"{self._root}/{name}")

    def _each(self, names: Iterable[str]) -> Iterator[tuple[str, pa.Table | None]]:
        """The rows of those files that are still there, or None for one that is damaged."""
        names = list(names)
        with ThreadPoolExecutor(16 if self.is_bucket else 1) as pool:
            for name, data in zip(names, pool.map(self._get, names), strict=True):
                if data is not None:
                    yield name, self._parsed(name, data)

    def _parsed(self, name: str, data: bytes) -> pa.Table | None:
        try:
            table = rows.decoded(data)
        except (pa.ArrowException, OSError, ValueError):
            self._note_damage(name)
            return None
        if not rows.fits(table):
            raise StoreError(
                f"--store: {self.name}/{name} has other columns than format {FORMAT}. "
                "Upgrade raycl, or move that file away"
            )
        return table

    def _note_damage(self, name: str) -> None:
        if name not in self._damaged:
            self._damaged.add(name)
            _log.warning(
                "%s in %s is damaged. `raycl run` sets it aside in damaged/ and redoes the runs it held.",
                name,
                self.name,
            )

    def _set_aside(self) -> None:
        while self._damaged:
            name = self._damaged.pop()
            self._make_folder("damaged")
            with self._unless_gone(name):
                self._fs.move(f"{self._root}/{name}", f"{self._root}/damaged/{Path(name).name}")

    def _replace(self, files: dict[str, pa.Table], target: "Store") -> None:
        """Every run in the files that go is first in a new file, whatever other writers are doing."""
        table = rows.joined(list(files.values()))
        with target._doing("write to"):
            target._write("merged", table.filter(rows.best(table)))
        for name in files:
            with self._unless_gone(name):
                self._fs.delete_file(f"{self._root}/{name}")

    def _write(self, kind: str, table: pa.Table) -> list[str]:
        names = []
        for start in range(0, len(table), FULL_FILE):
            names.append(f"runs/{kind}-{uuid.uuid4().hex}.parquet")
            self._put(names[-1], rows.encoded(table.slice(start, FULL_FILE)))
        return names

    def _get(self, name: str) -> bytes | None:
        with self._unless_gone(name), self._fs.open_input_stream(f"{self._root}/{name}") as file:
            return bytes(file.read())
        return None

    def _put(self, name: str, data: bytes) -> None:
        path = f"{self._root}/{name}"
        # A bucket shows an object only once it is whole.
        with self._fs.open_output_stream(path) if self.is_bucket else atomic(Path(path)) as file:
            file.write(data)

    @contextmanager
    def _unless_gone(self, name: str) -> Iterator[None]:
        """Another writer may merge a file away at any moment.

        A bucket may say so with a plain OSError: in mid-read, or to keys that are limited to a prefix.
        """
        try:
            yield
        except FileNotFoundError:
            pass
        except OSError:
            folder, _, base = f"{self._root}/{name}".rpartition("/")
            if not self.is_bucket or any(entry.base_name == base for entry in self._entries(folder)):
                raise

    @contextmanager
    def _doing(self, verb: str) -> Iterator[None]:
        try:
            yield
        except (OSError, UnicodeError, pa.ArrowException) as error:
            cause = location.scrubbed(str(error), self._given)
            raise StoreError(f"--store: cannot {verb} {self.name}: {cause}") from None


def _to_merge(tables: list[pa.Table]) -> list[int]:
    """The small files, all that share a run, and those that lack a column which another has.

    Dropping a row because another file has it would lose it, if a second writer made the opposite choice.
    pandas and DuckDB take a folder's columns from its first file, so all files should have the same.
    """
    sizes = [len(table) for table in tables]
    files = np.repeat(np.arange(len(tables)), sizes)
    sharing = set(files[rows.repeated(rows.joined(tables))].tolist())
    columns = {name for table in tables for name in table.column_names}
    needed = sharing | {number for number, table in enumerate(tables) if table.num_columns < len(columns)}
    numbers = [number for number, size in enumerate(sizes) if size < FULL_FILE or number in needed]
    return numbers if needed or len(numbers) > 1 else []
