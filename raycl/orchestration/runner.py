"""Filling a store: plan what is missing, run it, and write each row as it arrives."""

from __future__ import annotations

import logging
import threading
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from typing import Self

from raycl.data import Source
from raycl.errors import InputError, suggest
from raycl.files import tidy_home
from raycl.orchestration import data
from raycl.orchestration.backend import Backend, InProcess
from raycl.record import Row
from raycl.report import progress, results
from raycl.spec import RunSpec
from raycl.store import Store, StoreError
from raycl.store.location import in_job
from raycl.store.outbox import Outbox
from raycl.sweep import Plan, Sweep
from raycl.sweep.cost import cost

DEVICES = ("auto", "cpu", "cuda")
NO_RAY = "none"  # as an address: run in this process
KEPT_IN = "Results are kept in "  # starts the line of a job's log that tells `raycl job fetch` where to look
# A process has one Ray and one torch, so threads that run sweeps take turns.
TURN = threading.RLock()

_log = logging.getLogger("raycl")


class Runner(ExitStack):
    """A context in which Ray starts at most once, and only when all else has been checked."""

    def __init__(self, store: Store, address: str | None, device: str, show_progress: bool) -> None:
        super().__init__()
        if device not in DEVICES:
            raise InputError(f"--device: unknown device {device!r}. {suggest(device, DEVICES)}")
        self.store, self.address, self.device, self.show_progress = store, address, device, show_progress
        self._store_is_open = False
        self._outbox = Outbox(store)
        self._outbox.flush(patience=0)  # what an earlier sweep had to hold back
        if in_job():
            _log.warning("%s%s", KEPT_IN, store.uri)

    def __enter__(self) -> Self:
        self.store.remove_drafts()
        tidy_home()
        self.enter_context(TURN)
        return self

    def complete(self, sweep: Sweep) -> None:
        """Run all that the store lacks of a sweep. Its tuning runs decide which other runs there are.

        A run that fails is tried once a call. One whose row is lost from the store meanwhile is run again.
        """
        tries: Counter[str] = Counter()
        while True:
            plan = self.plan(sweep)
            specs = [spec for spec in plan.to_run if tries[spec.id] < (1 if spec.id in plan.rows else 2)]
            if not specs:
                break
            self.run(specs, sweep.name)
            tries.update(spec.id for spec in specs)
        if lost := plan.having("missing"):
            raise StoreError(
                f"--store: {len(lost):,} runs were written to {self.store.name} twice, and are gone"
            )
        if not self._store_is_open and self.store.untidy:
            with suppress(StoreError):  # a finished sweep can be shown from a store that is read-only
                self.store.prepare()
                self.store.compact()

    def plan(self, sweep: Sweep) -> Plan:
        return results.plan(sweep, self.store.table())

    def run(self, specs: Sequence[RunSpec], title: str) -> None:
        backend = self._backend
        lacking = data.checked((spec.cell.source for spec in specs), self.show_progress)
        if not self._store_is_open:
            self.store.prepare()
            self.push(self._close_store)
            self._store_is_open = True
        data.extract(lacking, backend.extract, self.show_progress)
        costs = {spec.id: cost(spec.cell).total for spec in specs}
        with progress.meter(title, "runs", costs, self.show_progress) as meter:

            def finished(row: Row) -> None:
                self._outbox.put(row)
                meter.finish(row["run_id"])

            backend.run(specs, finished, meter.advance)
        self._outbox.flush()

    def prepare(self, source: Source) -> None:
        """Have a source's data and features on this machine's disk."""
        if lacking := data.checked([source], self.show_progress):
            data.extract(lacking, self._backend.extract, self.show_progress)

    @cached_property
    def _backend(self) -> Backend:
        if self.address == NO_RAY:
            return InProcess(self.device)
        from raycl.orchestration.driver import Tuned

        return self.enter_context(Tuned(self.address, self.device))

    def _close_store(self, stopped_by: type[BaseException] | None, *_: object) -> None:
        """A sweep that is being stopped may have only seconds, and what stopped it is the error to show."""
        try:
            if stopped_by is not StoreError:
                self._outbox.flush(patience=0)
                self.store.compact()
        except StoreError as error:
            _log.warning("%s", error)
