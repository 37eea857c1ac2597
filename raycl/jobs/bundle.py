"""The archive that a job runs in: raycl itself, an order, and the files that the order names.

A sweep file goes as it is. What its names and paths stood for on the laptop goes with it, so that the head
resolves the same runs without the laptop's folders.
"""

import hashlib
import io
import pickle
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

import raycl
from raycl import plugins
from raycl.data import Backbone, DataInfo
from raycl.data.backbones import Features
from raycl.data.images import Use
from raycl.errors import InputError
from raycl.hashing import digest
from raycl.jobs.archive import packed, unpack
from raycl.jobs.own_data import LIMIT, Parcel, over_the_limit, parcels
from raycl.report import results
from raycl.searching.definition import Search, load_searches
from raycl.searching.history import History
from raycl.spec import RunSpec
from raycl.store import Store
from raycl.sweep import Selection, Sweep, load
from raycl.sweep.document import Value
from raycl.sweep.lookup import Lookup

ORDER, KNOWN = "order.pickle", "known.zip"

Files = dict[str, Path | bytes]  # by their names in the archive


@dataclass
class Order:
    """What a job is to do."""

    search: bool
    selection: Selection
    device: str
    samples: int | None
    sweep: str = ""
    store: str = ""
    cells: str = ""  # a digest of their ids
    own_data: list[Parcel] = field(default_factory=list)
    # What each text in the sweep stood for.
    datasets: dict[str, tuple[DataInfo, ...]] = field(default_factory=dict)
    paths: dict[str, str] = field(default_factory=dict)
    features: dict[str, Features] = field(default_factory=dict)


@dataclass
class _Noted(Lookup):
    """The laptop's lookups, written into an order."""

    order: Order
    folders: dict[Path, str] = field(default_factory=dict)

    def parts(self, dataset: str, folder: Path, use: Use) -> tuple[DataInfo, ...]:
        return self.order.datasets.setdefault(dataset, super().parts(dataset, folder, use))

    def path(self, value: Value, key: str) -> Path:
        self.order.paths[f"{key}: {value.raw}"] = self.place(found := super().path(value, key))
        return found

    def features(self, backbone: Backbone, file: Path | None, size: int | None) -> Features:
        key = _key(backbone, self.place(file) if file else None, size)
        return self.order.features.setdefault(key, super().features(backbone, file, size))

    def place(self, file: Path) -> str:
        """A file's name in the archive. Files that were side by side stay so."""
        return f"{self.folders.setdefault(file.parent, f'files/{len(self.folders)}')}/{file.name}"


@dataclass
class _Repeated(Lookup):
    order: Order
    here: Path

    def parts(self, dataset: str, folder: Path, use: Use) -> tuple[DataInfo, ...]:
        return self.order.datasets[dataset]

    def path(self, value: Value, key: str) -> Path:
        return self.here / self.order.paths[f"{key}: {value.raw}"]

    def features(self, backbone: Backbone, file: Path | None, size: int | None) -> Features:
        return self.order.features[_key(backbone, file and file.relative_to(self.here).as_posix(), size)]


def _key(backbone: Backbone, file: object, size: int | None) -> str:
    return repr((backbone.name, backbone, file, size))


class Submission:
    """The laptop's side: a checked sweep, and all that must go with it."""

    def __init__(self, source: str, order: Order, store: Store, with_data: bool) -> None:
        self.order, self._store = order, store
        noted = _Noted(order)
        selection = replace(order.selection, lookup=noted)
        self._searches = load_searches(source, selection) if order.search else []
        self.sweep = self._searches[0].sweep if order.search else load(source, selection)
        assert self.sweep.file
        sources = {entry.cell.source for entry in self.sweep.entries}
        order.sweep, order.cells = noted.place(self.sweep.file), _cells(self.sweep)
        # A bucket is reached from the cluster. A folder has a twin there, which lets a second job resume.
        order.store = store.uri if store.is_bucket else f"raycl-twins/{digest(store.uri)}"
        order.own_data = parcels(sources)

        self.files: Files = {order.sweep: self.sweep.file}
        for plugin in self.sweep.plugins:
            folder = Path(noted.place(plugin)).parent
            self.files |= {
                (folder / f.relative_to(plugin.parent)).as_posix(): f for f in plugins.files(plugin)
            }
        for weights in {source.features.file for source in sources if source.features} - {None}:
            self.files[noted.place(Path(str(weights)))] = Path(str(weights))
        self.files |= {parcel.name: parcel.contents() for parcel in order.own_data if with_data}

    @property
    def id(self) -> str:
        """Equal for the same command, given again."""
        assert self.sweep.file
        return digest([repr(self.order), hashlib.sha256(self.sweep.file.read_bytes()).hexdigest()])

    @property
    def labels(self) -> dict[str, str]:
        """Each file as its owner knows it."""
        data = {parcel.name: parcel.data.origin for parcel in self.order.own_data}
        return {name: data.get(name) or str(file) for name, file in self.files.items()}

    def archive(self) -> bytes:
        known = {} if self._store.is_bucket else {KNOWN: self._known()}
        labels = self.labels | {KNOWN: "the runs that the store already has"}
        return archive({ORDER: pickle.dumps(self.order), **known, **self.files}, labels)

    def _known(self) -> bytes:
        """The store's rows and histories that belong to this sweep."""
        stored = self._store.table()
        specs = [spec for search in self._searches for spec in self._runs_of(search)]
        ids = pa.array([spec.id for spec in specs or results.plan(self.sweep, stored).specs], pa.string())
        rows = stored.filter(pc.is_in(stored["run_id"], ids))
        return packed(self._store, rows, map(History.path, self._searches))

    def _runs_of(self, search: Search) -> list[RunSpec]:
        tried = History.read(self._store, search, None, {}).halving.tried
        tested = [search.entry.cell, *(search.on_test(candidate.point) for candidate in tried)]
        scored = [spec for candidate in tried for spec in candidate.runs(search.sweep.seeds)]
        return scored + [RunSpec(cell, seed) for cell in tested for seed in search.fresh_seeds]


def received() -> Order:
    """The head's side, in the job's working folder. The order's sweep loads here as it did on the laptop."""
    here = Path.cwd()
    order: Order = pickle.loads((here / ORDER).read_bytes())
    for parcel in order.own_data:
        parcel.keep(here / parcel.name)
    order.selection = replace(order.selection, lookup=_Repeated(order, here))
    if _cells(load(order.sweep, order.selection)) != order.cells:
        raise InputError(
            "plugins: their runs have other ids on the cluster, so the results could not be used. "
            "A plug-in must not depend on its own path, the environment or the time"
        )
    if (here / KNOWN).exists():
        unpack((here / KNOWN).read_bytes(), Store(order.store))
    return order


def archive(files: Mapping[str, Path | bytes], labels: Mapping[str, str] = {}) -> bytes:
    """raycl and some files, as a zip that depends on their contents alone: Ray keeps one that it has seen."""
    package = Path(raycl.__file__).parent
    own = (file for file in sorted(package.rglob("*")) if file.is_file() and "__pycache__" not in file.parts)
    code = {file.relative_to(package.parent).as_posix(): file for file in own}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as zipped:
        for name, content in {**code, **files}.items():
            entry = zipfile.ZipInfo(name)
            entry.compress_type, entry.external_attr = zipfile.ZIP_DEFLATED, 0o644 << 16
            with _opened(content) as source, zipped.open(entry, "w", force_zip64=True) as target:
                while buffer.tell() <= LIMIT and (chunk := source.read(2**20)):
                    target.write(chunk)
    if buffer.tell() > LIMIT:
        sizes = {
            labels.get(name, name): len(content) if isinstance(content, bytes) else content.stat().st_size
            for name, content in files.items()
        }
        raise over_the_limit(sizes)
    return buffer.getvalue()


def _opened(content: Path | bytes) -> IO[bytes]:
    return io.BytesIO(content) if isinstance(content, bytes) else content.open("rb")


def _cells(sweep: Sweep) -> str:
    return digest([entry.cell.id for entry in sweep.entries])
