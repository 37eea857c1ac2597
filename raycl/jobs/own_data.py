"""A user's own data sets, on their way to a cluster's head."""

import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from raycl.data import DataInfo, Source, catalog, originals, slices
from raycl.errors import InputError
from raycl.files import atomic, home
from raycl.report.formatting import size

LIMIT = 100 * 2**20  # of an upload to Ray's Jobs API


class Parcel(NamedTuple):
    data: DataInfo
    as_files: bool  # its image files go, and not its arrays

    @property
    def cached(self) -> Path:
        return originals.index_file(self.data) if self.as_files else catalog.array_file(self.data)

    @property
    def name(self) -> str:
        return f"data/{self.cached.name}"

    def contents(self) -> Path | bytes:
        if self.as_files:
            if self.data.file_bytes > 2 * LIMIT:  # images hardly compress
                raise over_the_limit({self.data.origin: self.data.file_bytes})
            return slices.packed(self.data)
        if (
            not self.cached.exists() or self.cached.stat().st_size < 10 * LIMIT
        ):  # a larger one will hardly fit
            catalog.load(self.data)  # which mends a copy that is gone or damaged
        return self.cached

    def keep(self, sent: Path) -> None:
        """On the head. The cache names a data set by its contents, so this cannot replace anyone else's."""
        origin = self.data.origin
        if sent.exists():
            try:
                with sent.open("rb") as source, atomic(self.cached) as target:
                    shutil.copyfileobj(source, target)
            except OSError as error:
                raise InputError(f"the head cannot keep {origin} in {home()}: {error.strerror}") from None
        elif not self.cached.exists():
            raise InputError(f"--no-data: the head lacks {origin}. Copy it there, and `raycl data import` it")


def parcels(sources: Iterable[Source]) -> list[Parcel]:
    found = []
    for source in sources:
        found += [Parcel(s.data, s.full_size or bool(s.data.too_large)) for s in source.shards]
        found += [Parcel(part, False) for part in source.parts if not source.features]
    named = {parcel.name: parcel for parcel in found if parcel.data.origin}
    return [named[name] for name in sorted(named)]


def over_the_limit(sizes: Mapping[str, int]) -> InputError:
    large = [name for name in sorted(sizes, key=lambda name: -sizes[name]) if sizes[name] > 2**20]
    return InputError(
        "the upload is over Ray's limit of 100 MiB, because of "
        f"{', '.join(f'{name} ({size(sizes[name])})' for name in large[:10])}. "
        "Copy large data to the head, `raycl data import` it there, and submit with --no-data"
    )
