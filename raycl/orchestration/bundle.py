"""The archive that a job runs in: raycl itself, an order, and the files that the order names.

A sweep file goes as it is. What its names and paths stood for on the laptop goes with it, so that the head
resolves the same runs without the laptop's folders.
"""

import hashlib
import io
import pickle
import shutil
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any
from unittest.mock import patch

import pyarrow as pa
import pyarrow.compute as pc

import raycl
from raycl import plugins
from raycl.data import DataInfo, catalog
from raycl.errors import InputError
from raycl.files import atomic, home
from raycl.orchestration.search import History
from raycl.report import results
from raycl.report.text import size
from raycl.spec import RunSpec, digest
from raycl.store import Store, transfer
from raycl.sweep import Selection, Sweep, load, resolve
from raycl.sweep.document import Value
from raycl.sweep.searches import Search, load_searches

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


class Submission:
    """The laptop's side: a checked sweep, and all that must go with it."""

    def __init__(self, source: str, order: Order, store: Store, with_data: bool) -> None:
        self.order, self._store = order, store
        self._folders: dict[Path, str] = {}
        with self._noting_lookups():
            self._searches = load_searches(source, order.selection) if order.search else []
            self.sweep = self._searches[0].sweep if order.search else load(source, order.selection)
        assert self.sweep.file
        sources = {entry.cell.source for entry in self.sweep.entries}
        order.sweep, order.cells = self._place(self.sweep.file), _cells(self.sweep)
        # A bucket is reached from the cluster. A folder has a twin there, which lets a second job resume.
        order.store = store.uri if store.is_bucket else f"raycl-twins/{digest(store.uri)}"
        own = {part.id: part for source in sources for part in source.parts if part.origin}
        order.own_data = [own[key] for key in sorted(own)]

        self.files: Files = {order.sweep: self.sweep.file}
        for plugin in self.sweep.plugins:
            folder = Path(self._place(plugin)).parent
            self.files |= {
                (folder / f.relative_to(plugin.parent)).as_posix(): f for f in plugins.files(plugin)
            }
        for weights in {source.features.file for source in sources if source.features} - {None}:
            self.files[self._place(Path(str(weights)))] = Path(str(weights))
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
        return transfer.packed(self._store, rows, map(History.path, self._searches))

    def _runs_of(self, search: Search) -> list[RunSpec]:
        tried = History.read(self._store, search, None, {}).halving.tried
        tested = [search.entry.cell, *(search.on_test(candidate.point) for candidate in tried)]
        scored = [spec for candidate in tried for spec in candidate.runs(search.sweep.seeds)]
        return scored + [RunSpec(cell, seed) for cell in tested for seed in search.fresh_seeds]

    def _place(self, file: Path) -> str:
        """Files that were side by side stay so."""
        return f"{self._folders.setdefault(file.parent, f'files/{len(self._folders)}')}/{file.name}"

    @contextmanager
    def _noting_lookups(self) -> Iterator[None]:
        order, find_parts, path_of, weights_id = (
            self.order,
            resolve.find_parts,
            Value.path,
            resolve.weights_id,
        )

        def parts(text: str, folder: Path) -> tuple[DataInfo, ...]:
            return order.datasets.setdefault(text, find_parts(text, folder))

        def path(value: Value, key: str) -> Path:
            order.paths[f"{key}: {value.raw}"] = self._place(found := path_of(value, key))
            return found

        def weights(file: Path) -> str:
            return order.weights.setdefault(self._place(file), weights_id(file))

        with patch.multiple(resolve, find_parts=parts, weights_id=weights), patch.object(Value, "path", path):
            yield


@contextmanager
def received() -> Iterator[Order]:
    """The head's side, in the job's working folder: sweeps load here as they did on the laptop."""
    here = Path.cwd()
    order: Order = pickle.loads((here / ORDER).read_bytes())
    for part in order.own_data:
        _keep(part, here / "data" / f"{part.id}.npz")
    lookups: dict[str, Any] = {
        "find_parts": lambda text, _: order.datasets[text],
        "weights_id": lambda file: order.weights[file.relative_to(here).as_posix()],
    }
    with (
        patch.multiple(resolve, **lookups),
        patch.object(Value, "path", lambda value, key: here / order.paths[f"{key}: {value.raw}"]),
    ):
        if _cells(load(order.sweep, order.selection)) != order.cells:
            raise InputError(
                "plugins: their runs have other ids on the cluster, so the results could not be used. "
                "A plug-in must not depend on its own path, the environment or the time"
            )
        if (here / KNOWN).exists():
            transfer.unpack((here / KNOWN).read_bytes(), Store(order.store))
        yield order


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
