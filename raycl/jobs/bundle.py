"""The archive that a job runs in: raycl itself, an order, and the files that the order names.

A sweep file goes as it is. What its names and paths stood for on the laptop goes with it, so that the head
resolves the same runs without the laptop's folders.
"""

import hashlib
import io
import pickle
import shutil
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

import raycl
from raycl import plugins
from raycl.data import DataInfo, catalog
from raycl.errors import InputError
from raycl.files import atomic, home
from raycl.hashing import digest
from raycl.jobs.archive import packed, unpack
from raycl.report import results
from raycl.report.formatting import size
from raycl.searching.definition import Search, load_searches
from raycl.searching.history import History
from raycl.spec import RunSpec
from raycl.store import Store
from raycl.sweep import Selection, Sweep, load
from raycl.sweep.document import Value
from raycl.sweep.lookup import Lookup

LIMIT = 100 * 2**20  # of an upload to Ray's Jobs API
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
    own_data: list[DataInfo] = field(default_factory=list)
    # What each text in the sweep stood for.
    datasets: dict[str, tuple[DataInfo, ...]] = field(default_factory=dict)
    paths: dict[str, str] = field(default_factory=dict)
    weights: dict[str, str] = field(default_factory=dict)


@dataclass
class _Noted(Lookup):
    """The laptop's lookups, written into an order."""

    order: Order
    folders: dict[Path, str] = field(default_factory=dict)

    def parts(self, dataset: str, folder: Path) -> tuple[DataInfo, ...]:
        return self.order.datasets.setdefault(dataset, super().parts(dataset, folder))

    def path(self, value: Value, key: str) -> Path:
        self.order.paths[f"{key}: {value.raw}"] = self.place(found := super().path(value, key))
        return found

    def weights_id(self, file: Path) -> str:
        return self.order.weights.setdefault(self.place(file), super().weights_id(file))

    def place(self, file: Path) -> str:
        """A file's name in the archive. Files that were side by side stay so."""
        return f"{self.folders.setdefault(file.parent, f'files/{len(self.folders)}')}/{file.name}"


@dataclass
class _Repeated(Lookup):
    order: Order
    here: Path

    def parts(self, dataset: str, folder: Path) -> tuple[DataInfo, ...]:
        return self.order.datasets[dataset]

    def path(self, value: Value, key: str) -> Path:
        return self.here / self.order.paths[f"{key}: {value.raw}"]

    def weights_id(self, file: Path) -> str:
        return self.order.weights[file.relative_to(self.here).as_posix()]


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
        own = {part.id: part for source in sources for part in source.parts if part.origin}
        order.own_data = [own[key] for key in sorted(own)]

        self.files: Files = {order.sweep: self.sweep.file}
        for plugin in self.sweep.plugins:
            folder = Path(noted.place(plugin)).parent
            self.files |= {
                (folder / f.relative_to(plugin.parent)).as_posix(): f for f in plugins.files(plugin)
            }
        for weights in {source.features.file for source in sources if source.features} - {None}:
            self.files[noted.place(Path(str(weights)))] = Path(str(weights))
        for part in order.own_data if with_data else []:
            file = self.files[f"data/{part.id}.npz"] = catalog.array_file(part)
            if not file.exists() or file.stat().st_size < 10 * LIMIT:  # a larger one will hardly fit
                catalog.load(part)  # which mends a copy that is gone or damaged

    @property
    def id(self) -> str:
        """Equal for the same command, given again."""
        assert self.sweep.file
        return digest([repr(self.order), hashlib.sha256(self.sweep.file.read_bytes()).hexdigest()])

    @property
    def labels(self) -> dict[str, str]:
        """Each file as its owner knows it."""
        data = {f"data/{part.id}.npz": part.origin for part in self.order.own_data}
        return {name: data.get(name, str(file)) for name, file in self.files.items()}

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
    for part in order.own_data:
        _keep(part, here / "data" / f"{part.id}.npz")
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
        large = [name for name in sorted(sizes, key=lambda name: -sizes[name]) if sizes[name] > 2**20]
        raise InputError(
            "the upload is over Ray's limit of 100 MiB, because of "
            f"{', '.join(f'{name} ({size(sizes[name])})' for name in large[:10])}. "
            "Copy large data to the head, `raycl data import` it there, and submit with --no-data"
        )
    return buffer.getvalue()


def _opened(content: Path | bytes) -> IO[bytes]:
    return io.BytesIO(content) if isinstance(content, bytes) else content.open("rb")


def _cells(sweep: Sweep) -> str:
    return digest([entry.cell.id for entry in sweep.entries])


def _keep(part: DataInfo, sent: Path) -> None:
    """The cache names a data set by its contents, so this cannot replace anyone else's."""
    if sent.exists():
        try:
            with sent.open("rb") as source, atomic(catalog.array_file(part)) as target:
                shutil.copyfileobj(source, target)
        except OSError as error:
            raise InputError(f"the head cannot keep {part.origin} in {home()}: {error.strerror}") from None
    elif not catalog.array_file(part).exists():
        raise InputError(
            f"--no-data: the head lacks {part.origin}. Copy it there, and `raycl data import` it"
        )
