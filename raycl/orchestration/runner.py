"""Filling a store: plan what is missing, run it, and write each row as it arrives."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import Protocol

from raycl.data import Source
from raycl.data.features import Shard, Shards
from raycl.errors import InputError, suggest
from raycl.grouping import groups
from raycl.orchestration import data
from raycl.record import Row
from raycl.report import progress, results
from raycl.spec import RunSpec
from raycl.store import Store, StoreError
from raycl.sweep import Plan, Sweep
from raycl.sweep.cost import cost

DEVICES = ("auto", "cpu", "cuda")
NO_RAY = "none"  # as an address: run in this process

Advance = Callable[[Mapping[str, float]], None]


class Backend(Protocol):
    def extract(self, shards: Shards, tick: Callable[[], None]) -> None: ...
    def run(self, specs: Sequence[RunSpec], finished: Callable[[Row], None], advance: Advance) -> None: ...


class Runner(ExitStack):
    """A context in which Ray starts at most once, and only when all else has been checked."""

    def __init__(self, store: Store, address: str | None, device: str, show_progress: bool) -> None:
        super().__init__()
        if device not in DEVICES:
            raise InputError(f"--device: unknown device {device!r}. {suggest(device, DEVICES)}")
        self.store, self.address, self.device, self.show_progress = store, address, device, show_progress
        self._store_is_open = False
        self._unsaved: list[Row] = []

    def complete(self, sweep: Sweep) -> None:
        """Run all that the store lacks of a sweep. Its tuning runs decide which other runs there are."""
        tried: set[str] = set()
        while specs := [spec for spec in self.plan(sweep).to_run if spec.id not in tried]:
            self.run(specs, sweep.name)
            tried |= {spec.id for spec in specs}

    def plan(self, sweep: Sweep) -> Plan:
        return results.plan(sweep, self.store.table())

    def run(self, specs: Sequence[RunSpec], title: str) -> None:
        backend = self._backend
        lacking = data.checked(spec.cell.source for spec in specs)
        if not self._store_is_open:
            self.store.prepare()
            self.callback(self._close_store)
            self._store_is_open = True
        data.extract(lacking, backend.extract, self.show_progress)
        costs = {spec.id: cost(spec.cell).total for spec in specs}
        with progress.meter(title, "runs", costs, self.show_progress) as meter:

            def finished(row: Row) -> None:
                self._save(row)
                meter.finish(row["run_id"])

            backend.run(specs, finished, meter.advance)

    def prepare(self, source: Source) -> None:
        """Have a source's data and features on this machine's disk."""
        if lacking := data.checked([source]):
            data.extract(lacking, self._backend.extract, self.show_progress)

    @cached_property
    def _backend(self) -> Backend:
        if self.address == NO_RAY:
            return InProcess(self.device)
        from raycl.orchestration.driver import Tuned

        return self.enter_context(Tuned(self.address, self.device))

    def _save(self, row: Row) -> None:
        """While the store cannot be written, rows wait here and the sweep goes on."""
        self._unsaved.append(row)
        try:
            self.store.add(self._unsaved)
            self._unsaved.clear()
        except StoreError as error:
            if len(self._unsaved) == 1:
                logging.getLogger("raycl").warning("%s. Results are held until it can be.", error)

    def _close_store(self) -> None:
        if self._unsaved:
            self.store.add(self._unsaved)
        self.store.compact()


class InProcess:
    """Runs packs here, without Ray: for a debugger, or a machine that lacks Ray."""

    def __init__(self, device: str) -> None:
        self.device = "cuda" if local_gpus(device) else "cpu"

    def extract(self, shards: Shards, tick: Callable[[], None]) -> None:
        from raycl.data.resnet50 import Extractor

        def here(weights: bytes, images: Iterable[Shard]) -> Iterator[Shard]:
            for shard in Extractor(weights, shards.features.size, self.device).each(images):
                yield shard
                tick()

        shards.fill(here)

    def run(self, specs: Sequence[RunSpec], finished: Callable[[Row], None], advance: Advance) -> None:
        from raycl.engine import run_pack

        for pack in groups(specs, lambda spec: spec.cell.source):
            for row in run_pack(pack, pack[0].cell.source.load(), device=self.device, progress=advance):
                finished(row)


def local_gpus(device: str) -> int:
    """How many of this machine's GPUs a `--device` uses."""
    if device == "cpu":
        return 0
    import torch

    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if device == "cuda" and not count:
        raise InputError("--device: cuda was asked for, but torch finds no GPU on this machine")
    return count
