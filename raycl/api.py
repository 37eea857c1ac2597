"""raycl from Python. The options are those of the command line."""

import os
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from raycl.errors import InputError
from raycl.files import DEFAULT_STORE
from raycl.orchestration.runner import TURN, Runner
from raycl.report.cells import typed
from raycl.report.results import of_plan, of_store, plan
from raycl.store import Store
from raycl.sweep import Selection, Sweep, load
from raycl.sweep.document import SweepLike

_LOADING = threading.RLock()  # a plug-in changes `sys.path` and `sys.modules` while it loads


def run(
    sweep: SweepLike,
    *,
    store: str | os.PathLike[str] = DEFAULT_STORE,
    address: str | None = None,
    seeds: int | Sequence[int] | None = None,
    where: Mapping[str, Any] | None = None,
    set: Mapping[str, Any] | None = None,
    device: str = "auto",
    progress: bool = True,
) -> pa.Table:
    """Run what the store lacks of a sweep, and return the sweep's results, one row a run.

    `sweep` is a file, the name of a shipped sweep, or a mapping shaped like a sweep file. With no `address`,
    this uses the Ray that is already up, or starts one for the call. A run that raises has a row whose
    status is "failed". Bad input raises `InputError` before anything starts. Calls from several threads run
    one after another.
    """
    with TURN:  # from the start, because loading a sweep may replace the plug-ins of one that is running
        loaded = _loaded(sweep, Selection(seeds, where or {}, set or {}))
        with Runner(Store(store), address, device, progress) as runner:
            runner.complete(loaded)
        stored = runner.store.table()
        return of_plan(plan(loaded, stored), stored)


def results(
    sweep: SweepLike | None = None,
    *,
    store: str | os.PathLike[str] = DEFAULT_STORE,
    seeds: int | Sequence[int] | None = None,
    where: Mapping[str, Any] | None = None,
    set: Mapping[str, Any] | None = None,
) -> pa.Table:
    """The stored runs of a sweep, or of the whole store: one row a run, with each setting as a column."""
    if sweep is None and (seeds is not None or where or set):
        raise InputError("--seeds, --where and --set select from a sweep: name one")
    loaded = None if sweep is None else _loaded(sweep, Selection(seeds, where or {}, set or {}))
    stored = Store.existing(store).table()
    return of_store(stored) if loaded is None else of_plan(plan(loaded, stored), stored)


def write_report(
    sweep: SweepLike,
    *,
    store: str | os.PathLike[str] = DEFAULT_STORE,
    out: str | os.PathLike[str] | None = None,
    seeds: int | Sequence[int] | None = None,
    where: Mapping[str, Any] | None = None,
    set: Mapping[str, Any] | None = None,
    baseline: Mapping[str, Any] | None = None,
    columns: str | None = None,
    spread: str = "ci95",
    scores: str | Sequence[str] | None = None,
) -> Path:
    """Write a sweep's tables, paired tests and figures, and return the path of the page that holds them all.

    `columns` is a setting whose values go across the table of results. `spread` is "ci95" or "sd".
    `scores` are those that tables show, such as ["accuracy", "task_il"].
    """
    from raycl.report.formats import folder  # matplotlib and SciPy are slow to import
    from raycl.report.sweep import assembly

    loaded = _loaded(sweep, Selection(seeds, where or {}, set or {}))
    against = {key: typed(value) for key, value in (baseline or {}).items()}
    built = assembly.build(loaded, Store.existing(store).table(), against, columns, spread, scores)
    return folder.write(built, out or folder.default_folder(loaded.name))


def _loaded(sweep: SweepLike, selection: Selection) -> Sweep:
    with _LOADING:
        return load(sweep, selection)
